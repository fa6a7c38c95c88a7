"""`nodeq evaluate` and `nodeq plot`. Neither starts Ray."""

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_nodeq.cli import arguments as args
from rllib_nodeq.cli.imports import heavy_imports
from rllib_nodeq.errors import NodeQError

if TYPE_CHECKING:
    from rllib_nodeq.planning.policy import PlanningPolicy
    from rllib_nodeq.policy import Policy

EpisodeSeed = Annotated[int, typer.Option(min=0, help="Fixes the episodes.")]


def evaluate(
    folder: args.Folder,
    episodes: Annotated[int, typer.Option(min=1, help="How many to play.")] = 1000,
    seed: EpisodeSeed = 0,
    env: args.EnvOverride = None,
    env_config: args.EnvConfig = None,
    settings: args.Settings = None,
    as_json: args.AsJson = False,
) -> None:
    """Score a policy on fresh episodes. --set changes its solver or resolution."""
    arguments = args.parse_env_config(env_config)
    # An environment that prints must not spoil the results.
    with contextlib.redirect_stdout(sys.stderr):
        policy = load(folder, settings)
        from rllib_nodeq import evaluation
        from rllib_nodeq.cli import display

        results = evaluation.evaluate(policy, episodes, seed, env, arguments)
    if as_json:
        print(json.dumps(results))
    else:
        display.report(results)


def plot(
    folder: args.Folder,
    seed: EpisodeSeed = 0,
    out: Annotated[
        Path | None, typer.Option(help="Where to draw.  [default: FOLDER/plots]")
    ] = None,
    env: args.EnvOverride = None,
    env_config: args.EnvConfig = None,
) -> None:
    """Draw the learning curve, what the policy has learned, and an episode."""
    arguments, policy = args.parse_env_config(env_config), load(folder, None)
    from rllib_nodeq.plots import plot_run

    run = folder if folder.is_dir() else folder.parent
    for path in plot_run(policy, run, out or run / "plots", seed, env, arguments):
        print(path)


def load(folder: Path, settings: list[str] | None) -> "Policy | PlanningPolicy":
    """Load the policy that a command names."""
    if not folder.exists():
        raise NodeQError(f"{folder} does not exist.")
    with heavy_imports():
        import torch

        from rllib_nodeq.policy import load_policy

    torch.set_num_threads(1)  # Threads slow small batches down.
    return load_policy(folder, **args.parse_settings(settings))
