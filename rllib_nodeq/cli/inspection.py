"""`nodeq evaluate`, `plot`, `compare` and `export`. None of them starts Ray."""

import contextlib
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
_READING = ("data_columns", "actions_in_input_normalized")


def evaluate(
    folder: args.Folder,
    episodes: Annotated[int, typer.Option(min=1, help="How many to play.")] = 1000,
    max_steps: Annotated[int | None, typer.Option(min=1, help="Cut episodes off here.")] = None,
    seed: EpisodeSeed = 0,
    env: args.EnvOverride = None,
    env_config: args.EnvConfig = None,
    data: Annotated[Path | None, typer.Option(help="Estimate from these logs instead.")] = None,
    settings: args.Settings = None,
    trust: args.Trust = None,
    as_json: args.AsJson = False,
) -> None:
    """Score a policy on fresh episodes. --set changes its solver or resolution."""
    from rllib_nodeq.cli import display

    arguments = args.parse_env_config(env_config)
    with display.results_apart() as results_file:
        if data is not None:
            if env or env_config:
                raise NodeQError("--data needs no environment: leave out --env and --env-config.")
            results = _estimate(folder, data, seed, max_steps, settings or [], trust)
        else:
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


def _estimate(
    folder: str,
    data: Path,
    seed: int,
    max_steps: int | None,
    settings: list[str],
    trust: Collection[str] | None,
) -> dict[str, Any]:
    """Logs are read as those of the run's training were, unless --set says otherwise."""
    from rllib_nodeq.experiments.run_folder import RunFolder

    of_logs = [each for each in settings if each.partition("=")[0] in _READING]
    policy = load(folder, [each for each in settings if each not in of_logs], trust)
    from rllib_nodeq.data.logs import ReadingOptions
    from rllib_nodeq.policies.estimation import estimate

    stored: dict[str, Any] = {}
    with contextlib.suppress(NodeQError):  # A policy need not lie in a run folder.
        stored = RunFolder(folder).read_config()["settings"]
    reading = ReadingOptions.among(stored | args.parse_settings(of_logs))
    return estimate(policy, data, seed, max_steps, **dict(reading))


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
    from rllib_nodeq.plots.run import plot_run
    from rllib_nodeq.storage.locations import published, shown, within

    run = Path(folder).parent if Path(folder).is_file() else folder
    target = out or within(run, "plots")
    with published(target) as local:
        for path in plot_run(policy, run, local, seed, env, arguments):
            print(shown(within(target, path.name)))


def compare(
    folders: Annotated[
        list[str], typer.Argument(help="Runs, Tune trials, or folders of them: paths or URIs.")
    ],
    metric: Annotated[
        str | None, typer.Option(help="A column of progress.csv.  [default: the greedy return]")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="Also score each final policy on fresh episodes.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Where to draw.")] = Path("comparison.png"),
    trust: args.Trust = None,
    as_json: args.AsJson = False,
) -> None:
    """Draw learning curves with 95% intervals over seeds, and print a table."""
    from rllib_nodeq.cli import display
    from rllib_nodeq.experiments import comparison
    from rllib_nodeq.plots.curves import comparison_figure, save

    def score(run: Any) -> float:
        from rllib_nodeq.policies import evaluation

        return evaluation.evaluate(load(str(run), None, trust), episodes or 1)["return_mean"]

    with display.results_apart() as results_file:
        metric, groups = comparison.compare(folders, metric)
        save(comparison_figure(groups, metric), out)
        rows = [group.summary(score if episodes else None) for group in groups]
        if as_json:
            print(json.dumps(_json_numbers({"metric": metric, "rows": rows})), file=results_file)
        else:
            display.table([display.with_intervals(row) for row in rows], results_file)
            display.note(f"Of {metric}, with 95% intervals. The curves are in {out}.")


def export(
    folder: args.Folder,
    onnx: Annotated[str, typer.Option(metavar="FILE", help="The file to write.")],
    agent: Annotated[
        str | None, typer.Option(help="An agent or a policy id.  [default: all]")
    ] = None,
    mask_size: Annotated[
        int | None,
        typer.Option(min=1, help="The length of a mask in info.  [default: by the action space]"),
    ] = None,
    settings: args.Settings = None,
    trust: args.Trust = None,
) -> None:
    """Write a policy as one ONNX file. --set changes its solver or resolution."""
    from rllib_nodeq.cli import display

    policy = load(folder, settings, trust)
    from rllib_nodeq.policies.onnx_file import export_onnx

    # An environment may name its agents by numbers.
    agents = {str(each): each for each in getattr(policy, "agents", ())}
    display.table(
        export_onnx(policy, onnx, agent=agents.get(agent or "", agent), mask_size=mask_size)
    )
    display.note(f"Saved in {onnx}")


def load(folder: str, settings: list[str] | None, trust: Collection[str] | None = None) -> "Policy":
    """Load the policy that a command names."""
    if "://" not in folder and not Path(folder).exists():
        raise NodeQError(f"{folder} does not exist.")
    with heavy_imports():
        import torch

        from rllib_nodeq.policies.loading import load_policy

    torch.set_num_threads(1)  # Threads slow small batches down.
    return load_policy(folder, trust=trust or (), **args.parse_settings(settings))
