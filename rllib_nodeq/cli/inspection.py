"""`nodeq evaluate` and `nodeq plot`. Neither starts Ray."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_nodeq.cli import arguments as args
from rllib_nodeq.cli.imports import heavy_imports
from rllib_nodeq.errors import NodeQError

if TYPE_CHECKING:
    from rllib_nodeq.policies.interface import Policy

EpisodeSeed = Annotated[int, typer.Option(min=0, help="Fixes the episodes.")]


def evaluate(
    folder: args.Folder,
    episodes: Annotated[int, typer.Option(min=1, help="How many to play.")] = 1000,
    max_steps: Annotated[int | None, typer.Option(min=1, help="Cut episodes off here.")] = None,
    seed: EpisodeSeed = 0,
    env: args.EnvOverride = None,
    env_config: args.EnvConfig = None,
    settings: args.Settings = None,
    trust: args.Trust = None,
    as_json: args.AsJson = False,
) -> None:
    """Score a policy on fresh episodes. --set changes its solver or resolution."""
    from rllib_nodeq.cli import display

    arguments = args.parse_env_config(env_config)
    with display.results_apart() as results_file:
        policy = load(folder, settings, trust)
        from rllib_nodeq.policies import evaluation

        with display.progress(episodes, patience=True) as show:
            on_step = display.of_evaluation(show, episodes, max_steps)
            results = evaluation.evaluate(
                policy, episodes, seed, env, arguments, max_steps, on_step
            )
        if as_json:
            print(json.dumps(_json_numbers(results)), file=results_file)
        else:
            display.report(results, results_file)


def _json_numbers(results: dict[str, Any]) -> dict[str, Any]:
    """JSON has neither NaN nor infinity."""
    return json.loads(json.dumps(results), parse_constant=lambda _: None)


def plot(
    folder: args.Folder,
    seed: EpisodeSeed = 0,
    out: Annotated[str | None, typer.Option(help="Where to draw.  [default: FOLDER/plots]")] = None,
    env: args.EnvOverride = None,
    env_config: args.EnvConfig = None,
    trust: args.Trust = None,
) -> None:
    """Draw the learning curve, what the policy has learned, and an episode."""
    arguments, policy = args.parse_env_config(env_config), load(folder, None, trust)
    from rllib_nodeq.plots import plot_run
    from rllib_nodeq.storage.locations import published, shown, within

    run = Path(folder).parent if Path(folder).is_file() else folder
    target = out or within(run, "plots")
    with published(target) as local:
        for path in plot_run(policy, run, local, seed, env, arguments):
            print(shown(within(target, path.name)))


def load(folder: str, settings: list[str] | None, trust: Collection[str] | None = None) -> "Policy":
    """Load the policy that a command names."""
    if "://" not in folder and not Path(folder).exists():
        raise NodeQError(f"{folder} does not exist.")
    with heavy_imports():
        import torch

        from rllib_nodeq.policies.loading import load_policy

    torch.set_num_threads(1)  # Threads slow small batches down.
    return load_policy(folder, trust=trust or (), **args.parse_settings(settings))
