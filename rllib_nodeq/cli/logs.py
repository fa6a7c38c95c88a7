"""`nodeq record` and `nodeq fit`."""

import pkgutil
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_nodeq.cli import arguments as args
from rllib_nodeq.cli.inspection import EpisodeSeed, load
from rllib_nodeq.errors import NodeQError


def record(
    env: args.Env,
    policy: Annotated[
        str, typer.Option(help="A run, or a module:callable from an observation to an action.")
    ],
    steps: Annotated[int, typer.Option(min=1, help="Environment steps in all.")],
    out: Annotated[Path, typer.Option(help="A new folder.")],
    seed: EpisodeSeed = 0,
    env_config: args.EnvConfig = None,
    trust: args.Trust = None,
) -> None:
    """Write a policy's episodes, or your own controller's, as a Minari data set."""
    from rllib_nodeq.cli import display

    arguments = args.parse_env_config(env_config)
    is_code = ":" in policy and "://" not in policy and not Path(policy).exists()
    player = _controller(policy) if is_code else load(policy, None, trust)
    from rllib_nodeq.policies import recording

    display.report(recording.record(player, env, steps, out, seed, arguments))
    display.note(f"Saved in {out}")


def _controller(name: str) -> Any:
    try:
        controller = pkgutil.resolve_name(name.replace(".py:", ":"))
    except (ImportError, AttributeError, ValueError) as error:
        raise NodeQError(f"Cannot load the controller {name!r}: {error}.") from None
    if not callable(controller):
        raise NodeQError(f"{name} must be a function from an observation to an action.")
    return controller


def fit(
    data: Annotated[
        Path, typer.Argument(help="A Minari data set, RLlib's episodes, or CSV or Parquet tables.")
    ],
    env: Annotated[str | None, typer.Option(help="Gives the spaces, and is never stepped.")] = None,
    steps: Annotated[int | None, typer.Option(help="Gradient steps.  [default: 4000]")] = None,
    seed: args.Seed = None,
    out: args.Out = None,
    resume: args.Resume = False,
    env_config: args.EnvConfig = None,
    settings: args.Settings = None,
    num_learners: args.Learners = None,
    address: args.Address = None,
    trust: args.Trust = None,
) -> None:
    """Learn a policy from logs, with no simulator."""
    from rllib_nodeq.cli import display, launch
    from rllib_nodeq.experiments.run_folder import RunFolder

    given = launch.given_settings(settings, total_steps=steps, seed=seed, num_learners=num_learners)
    folder = launch.named_folder(out, resume)
    if folder and resume and RunFolder(folder).read_config()["settings"].get("online", True):
        raise NodeQError(f"{out} is no fit. Resume it with the command that began it.")
    given |= {"data": str(data.absolute()), "online": False}
    config = launch.configure(env, env_config, given, folder if resume else None, trust or ())
    found = f"Found {config.logged_decisions:,} decisions."
    if env is None:
        [(seen, done)] = config.description.spaces.values()
        found += f"\nObservations: {seen}\nActions: {done}"
    display.note(found)
    launch.train_with_progress(config, folder, resume, address, trust or ())
