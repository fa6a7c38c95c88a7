"""The command line of a script in `tuned_examples/`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer

from rllib_nodeq import cli
from rllib_nodeq.cli import arguments as args
from rllib_nodeq.cli import display, launch
from rllib_nodeq.policies.evaluation import evaluate
from rllib_nodeq.policies.loading import load_policy


def run_example(config: Any, target: Mapping[str, float], first: Mapping[str, Any] = {}) -> None:
    """Train `config` up to its `total_steps`, then evaluate; exit with 1 if below `target`.

    `first` holds configs to train beforehand, by folder. A folder that exists is resumed.
    """

    def example(
        steps: args.Steps = None,
        seed: args.Seed = 0,
        out: args.Out = None,
        resume: args.Resume = False,
        env_config: args.EnvConfig = None,
        settings: args.Settings = None,
        num_env_runners: args.EnvRunners = None,
        num_learners: args.Learners = None,
        address: args.Address = None,
    ) -> None:
        """Train this example, and check the final policy against its target."""
        flags = {"num_env_runners": num_env_runners, "num_learners": num_learners}
        config.set(**launch.given_settings(settings, total_steps=steps, seed=seed, **flags))
        config.environment(env_config=args.parse_env_config(env_config))
        folder = launch.named_folder(out, resume)
        for path, earlier in first.items():
            launch.train_with_progress(earlier, Path(path), Path(path).exists(), address)
        trained = launch.train_with_progress(config, folder, resume, address)
        results = evaluate(load_policy(trained))
        display.report(results)
        for measure, least in target.items():
            if results[measure] < least:
                display.note(f"Missed the target: {measure} is below {least}.")
                raise typer.Exit(1)

    cli.run([example])
