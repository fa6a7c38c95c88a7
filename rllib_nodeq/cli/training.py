"""`nodeq train`, `nodeq imitate` and `nodeq tune`."""

from pathlib import Path
from typing import Annotated

import typer

from rllib_nodeq.cli import arguments as args
from rllib_nodeq.errors import NodeQError


def train(
    env: args.Env,
    steps: args.Steps = None,
    seed: args.Seed = None,
    seeds: args.Seeds = None,
    data: Annotated[Path | None, typer.Option(help="Logs to learn from first.")] = None,
    out: args.Out = None,
    resume: args.Resume = False,
    start_from: args.From = None,
    model: args.Model = None,
    env_config: args.EnvConfig = None,
    settings: args.Settings = None,
    num_env_runners: args.EnvRunners = None,
    num_learners: args.Learners = None,
    address: args.Address = None,
    trust: args.Trust = None,
) -> None:
    """Train a policy. Ctrl-C saves, and --resume goes on."""
    from rllib_nodeq.cli import launch

    given = launch.given_settings(
        settings,
        total_steps=steps,
        seed=seed,
        model=model,
        data=data and str(data.absolute()),
        num_env_runners=num_env_runners,
        num_learners=num_learners,
    )
    several = None if seeds is None else args.parse_seeds(seeds)
    if several and "seed" in given:
        raise NodeQError("Give either --seed or --seeds.")
    folder = launch.named_folder(out, resume)
    start = launch.starting_policy(start_from, resume, trust)
    config = launch.configure(
        env, env_config, given, folder if resume else None, trust or (), start=start
    )
    launch.train_with_progress(config, folder, resume, address, trust or (), several, start)


def imitate(
    env: args.Env,
    steps: Annotated[int | None, typer.Option(help="Maps to learn from, repeats included.")] = None,
    seed: args.Seed = None,
    out: args.Out = None,
    resume: args.Resume = False,
    start_from: args.From = None,
    model: args.Model = None,
    demonstrations: Annotated[
        Path | None,
        typer.Option(help="An .npz file, or drawn paths.  [default: the environment's expert]"),
    ] = None,
    env_config: args.EnvConfig = None,
    settings: args.Settings = None,
    num_learners: args.Learners = None,
    address: args.Address = None,
    trust: args.Trust = None,
) -> None:
    """Train a planning model on demonstrations."""
    from rllib_nodeq.cli import launch

    file = demonstrations and str(demonstrations.absolute())
    given = launch.given_settings(
        settings,
        total_steps=steps,
        seed=seed,
        model=model,
        demonstrations=file,
        num_learners=num_learners,
    )
    folder = launch.named_folder(out, resume)
    start = launch.starting_policy(start_from, resume, trust)
    config = launch.configure(
        env, env_config, given, folder if resume else None, trust or (), imitating=True, start=start
    )
    launch.train_with_progress(config, folder, resume, address, trust or (), start=start)


def tune(
    env: args.Env,
    steps: args.Steps = None,
    trials: Annotated[int, typer.Option(min=1, help="How many settings to try.")] = 8,
    seed: args.Seed = None,
    out: args.Out = None,
    resume: args.Resume = False,
    env_config: args.EnvConfig = None,
    settings: args.Settings = None,
    address: args.Address = None,
    trust: args.Trust = None,
) -> None:
    """Search hyperparameters, rank the trials and export the best policy.

    --steps is each trial's budget. What --set names is not searched.
    """
    from rllib_nodeq.cli import display, launch

    given = launch.given_settings(settings, total_steps=steps, seed=seed)
    folder = launch.named_folder(out, resume)
    config = launch.configure(env, env_config, given, folder if resume else None, trust or ())
    from rllib_nodeq.experiments.search import search
    from rllib_nodeq.storage.locations import shown

    if "model" in config.settings():
        raise NodeQError("nodeq tune searches NodeQ's settings; this is a planning model.")
    with launch.launched(config, address, resume, tunes=True):
        folder = folder or launch.new_folder(env)
        display.note(f"Searching in {shown(folder)}; TensorBoard shows the trials as they run.")
        ranking = search(config, folder, trials=trials, fixed=given, resume=resume)
    rows = [
        {"rank": rank, "return": trial.score, "steps": trial.steps, **trial.settings}
        for rank, trial in enumerate(ranking, start=1)
    ]
    display.table(rows)
    display.note(f"The best policy is in {shown(folder)}.")
