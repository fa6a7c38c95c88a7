"""`nodeq plan`. It never starts Ray."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_nodeq.cli import arguments as args
from rllib_nodeq.cli.imports import heavy_imports
from rllib_nodeq.cli.inspection import load
from rllib_nodeq.errors import NodeQError

if TYPE_CHECKING:
    from nodeq_envs.planning.files import Map
    from nodeq_envs.planning.files.scenarios import Problem
    from nodeq_envs.planning.grid import Cell

MapFile = Annotated[
    Path, typer.Argument(metavar="MAP", help="A Moving AI .map, a ROS map's YAML, or an image.")
]
Point = Annotated[
    str | None, typer.Option(metavar="X,Y", help="Column and row from 0,0, or see --metres.")
]
Metres = Annotated[
    bool, typer.Option("--metres", "--meters", help="Points and paths are in the map's frame.")
]
Radius = Annotated[float, typer.Option(help="The robot's, in metres. Paths keep it off walls.")]
Resolution = Annotated[float | None, typer.Option(help="Metres to a cell, if the map states none.")]
Terrain = Annotated[
    str | None, typer.Option(metavar="A=1,B=3", help="The cost of each kind of ground in a .map.")
]


def plan(
    folder: args.Folder,
    map_file: MapFile,
    scen: Annotated[Path | None, typer.Option(help="A Moving AI .scen file of problems.")] = None,
    start: Point = None,
    goal: Point = None,
    metres: Metres = False,
    radius: Radius = 0.0,
    resolution: Resolution = None,
    terrain: Terrain = None,
    settings: args.Settings = None,
    as_json: args.AsJson = False,
) -> None:
    """Find paths on a map with a trained planning model."""
    if (start is None, goal is None) != (scen is not None,) * 2:
        raise NodeQError("Give either --scen, or both --start and --goal.")
    from nodeq_envs.planning.files import MapError, load_map, load_photograph
    from nodeq_envs.planning.files.scenarios import DIALECTS, Problem, Scenario, read_scenario

    with heavy_imports():
        from rllib_nodeq.cli import display
        from rllib_nodeq.planning.grid import routes
        from rllib_nodeq.planning.grid.grid_policy import GridPolicy

    policy = load(folder, settings)
    if not isinstance(policy, GridPolicy):
        raise NodeQError(f"{folder} holds no grid planner. Train one with `nodeq imitate`.")
    sizes = policy.planner.task
    if sizes.scale > 1 and (scen or radius or terrain):
        raise NodeQError("The policy reads pictures, so it takes no --scen, --radius or --terrain.")
    try:
        if sizes.scale > 1:
            drawn = load_photograph(map_file, sizes.channels, sizes.scale, resolution)
        else:
            drawn = load_map(map_file, _costs(terrain), resolution)
        if metres:
            drawn.require_frame()
        world = drawn.for_radius(radius) if radius else drawn
        if scen is None:
            ends = {"--start": str(start), "--goal": str(goal)}
            first, last = (_free_cell(*end, drawn, world, metres) for end in ends.items())
            scenario = Scenario([Problem(first, last)], list(DIALECTS))
        else:
            scenario = read_scenario(scen, drawn)
    except MapError as error:
        raise NodeQError(str(error)) from None
    problems, rules, source = scenario.problems, scenario.rules, str(scen)
    if radius:  # A cut corner would graze the wall, and stated lengths are those of a point.
        rules = [each for each in DIALECTS if not each.corner_cutting]
        source = "a robot with a radius"
        problems = [problem._replace(length=None) for problem in problems]

    routes.require_training(policy, world, rules, source)
    for note in (*world.notes, *scenario.notes):
        display.note(note)
    found = routes.find_routes(policy, world, problems)
    results: dict[str, Any] = {"rules": str(policy.task.rules)}
    results |= routes.summarize_routes(found, world, metres)
    if as_json:
        print(json.dumps(results))
        return
    statuses, [length, *_], [path, *_] = map(results.pop, ("statuses", "lengths", "paths"))
    display.report(results | ({"length": length} if path and not scen else {}))
    for problem, status in zip(problems, statuses, strict=True):
        if status != "solved":
            print(_miss(problem, status, drawn, world))
    if path and not scen:
        print(" ".join(f"{x},{y}" for x, y in path))


def _costs(text: str | None) -> dict[str, float]:
    try:
        pairs = [part.split("=") for part in text.split(",")] if text else []
        return {kind.strip(): float(cost) for kind, cost in pairs}
    except ValueError:
        raise NodeQError(f"--terrain takes costs such as A=1,B=2.5,T=inf, not {text!r}.") from None


def _free_cell(option: str, text: str, drawn: "Map", world: "Map", metres: bool) -> "Cell":
    """Return the cell that an option names. `world` is the `drawn` map, as the robot meets it."""
    try:
        x, y = map(float if metres else int, text.split(","))
        cell = drawn.cell_at(x, y) if metres else (int(y) // drawn.scale, int(x) // drawn.scale)
    except (ValueError, OverflowError):
        example = "1.5,-2" if metres else "3,4, or metres with --metres"
        raise NodeQError(f"{option} takes X,Y, such as {example}, not {text!r}.") from None
    if fault := _fault(cell, drawn, world):
        raise NodeQError(f"{option} ({x}, {y}) is {fault}.")
    return cell


def _fault(cell: "Cell", drawn: "Map", world: "Map") -> str | None:
    if cell not in drawn:
        return "outside the {1} x {0} map".format(*(n * drawn.scale for n in drawn.weights.shape))
    if drawn.blocked[cell]:
        return "on a wall"
    return "too near a wall or the map's edge for the radius" if world.blocked[cell] else None


def _miss(problem: "Problem", status: str, drawn: "Map", world: "Map") -> str:
    """Say why a problem was not solved."""
    reason = "The policy found no path." if status == "failed" else "The goal is unreachable."
    for end, (y, x) in (("goal", problem.goal), ("start", problem.start)):
        if fault := _fault((y, x), drawn, world):
            reason = f"The {end} ({x}, {y}) is {fault}."
    return f"{problem.place}: {reason}" if problem.place else reason
