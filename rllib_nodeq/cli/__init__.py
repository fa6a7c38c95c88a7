"""The `nodeq` command. Heavy imports wait inside the commands, so that `--help` is quick."""

import sys
from collections.abc import Callable
from pathlib import Path

import typer

from rllib_nodeq.cli.inspection import compare, evaluate, export, plot
from rllib_nodeq.cli.logs import fit, record
from rllib_nodeq.cli.planning import plan
from rllib_nodeq.cli.training import imitate, train, tune
from rllib_nodeq.errors import FAILURES, NodeQError


def main() -> None:
    """Run the command line."""
    run([train, imitate, record, fit, evaluate, plan, plot, compare, export, tune])


def run(commands: list[Callable[..., None]], arguments: list[str] | None = None) -> None:
    """Parse `arguments` and run one of `commands`, reporting bad input in one line."""
    app = typer.Typer(
        help="Neural-ODE Q-networks and Value Iteration Networks, on Ray RLlib.",
        no_args_is_help=len(commands) > 1,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in commands:
        app.command()(command)
    # Users' environments, encoders and fields are found in the current folder.
    sys.path.insert(0, str(Path.cwd()))
    try:
        app(arguments)
    except FAILURES as error:
        sys.exit(f"Error: {_told(error)}")
    except NodeQError as error:
        sys.exit(f"Error: {' '.join(_told(error).split())}")


def _told(error: Exception) -> str:
    return "\n".join([str(error).rstrip(), *getattr(error, "__notes__", ())])
