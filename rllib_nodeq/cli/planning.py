"""`nodeq plan`. It never starts Ray."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_nodeq.cli import arguments as args
from rllib_nodeq.cli.imports import heavy_imports
from rllib_nodeq.cli.inspection import load
from rllib_nodeq.errors import NodeQError

Point = Annotated[str | None, typer.Option(metavar="X,Y", help="Column and row, from 0,0.")]


def plan(
    folder: args.Folder,
    map_file: Annotated[Path, typer.Argument(metavar="MAP", help="A Moving AI .map, or a PNG.")],
    scen: Annotated[Path | None, typer.Option(help="A Moving AI .scen file of problems.")] = None,
    start: Point = None,
    goal: Point = None,
    settings: args.Settings = None,
    as_json: args.AsJson = False,
) -> None:
    """Find paths on a map with a trained planning model."""
    if (start is None, goal is None) != (scen is not None,) * 2:
        raise NodeQError("Give either --scen, or both --start and --goal.")
    from nodeq_envs.planning import files

    try:
        blocked = files.read_map(map_file)
        if scen is None:
            ends = {"--start": start, "--goal": goal}
            first, last = (files.free_cell(blocked, *_point(k, v), k) for k, v in ends.items())
            problems = [files.Problem(first, last)]
        else:
            problems = files.read_scenario(scen, map_file, blocked)
    except files.MapError as error:
        raise NodeQError(str(error)) from None

    with heavy_imports():
        from rllib_nodeq.cli import display
        from rllib_nodeq.planning.grid.policy import GridPolicy
        from rllib_nodeq.planning.grid.routes import find_routes, summarize_routes

    policy = load(folder, settings)
    if not isinstance(policy, GridPolicy):
        raise NodeQError(f"{folder} holds no grid planner. Train one with `nodeq imitate`.")
    if scen is not None:
        policy.require_rules(files.SCENARIO_RULES, "a Moving AI scenario")
    routes = find_routes(policy, blocked, problems)
    results: dict[str, Any] = {"rules": str(policy.task.rules), **summarize_routes(routes)}
    if as_json:
        print(json.dumps(results))
        return
    [status, *_], [path, *_] = results.pop("statuses"), results.pop("paths")
    display.report(results)
    if scen is None:
        misses = {"unreachable": "The goal is unreachable.", "failed": "The policy found no path."}
        print(misses.get(status) or " ".join(f"{x},{y}" for x, y in path))


def _point(option: str, text: str | None) -> tuple[int, int]:
    try:
        x, y = map(int, str(text).split(","))
    except ValueError:
        raise NodeQError(f"{option} takes X,Y, such as 3,4, not {text!r}.") from None
    return x, y
