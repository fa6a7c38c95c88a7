"""Options that several commands share, and the parsing of their values."""

import json
import re
from typing import Annotated, Any

import typer

from rllib_nodeq.errors import NodeQError

Env = Annotated[
    str, typer.Argument(help="A Gymnasium id, module:Id, module:callable or file.py:callable.")
]
EnvOverride = Annotated[
    str | None, typer.Option("--env", help="Another environment than that of training.")
]
Folder = Annotated[str, typer.Argument(help="A run, a Tune trial or a policy: a path or a URI.")]
Steps = Annotated[int | None, typer.Option(help="Environment steps in all.  [default: 100000]")]
Seed = Annotated[int | None, typer.Option(help="Makes the run repeatable.  [default: 0]")]
Seeds = Annotated[
    str | None,
    typer.Option(metavar="0-4", help="Train these seeds in parallel, each in OUT/seed_N."),
]
Out = Annotated[
    str | None, typer.Option(help="The folder or URI of results.  [default: a new one in runs/]")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with what is in --out.")]
From = Annotated[
    str | None, typer.Option("--from", metavar="RUN", help="Start from this policy's weights.")
]
EnvConfig = Annotated[
    str | None, typer.Option(metavar="JSON", help="The environment's keyword arguments.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting; repeatable.")
]
EnvRunners = Annotated[int | None, typer.Option(help="Remote env runners.  [default: 0]")]
Learners = Annotated[int | None, typer.Option(help="Remote learners.  [default: 0]")]
Model = Annotated[
    str | None,
    typer.Option(
        help="nodeq; for planning, vin, vin-paper, vin-hierarchical, cnn, fcn or reactive.  "
        "[default: vin on a planning task, otherwise nodeq]"
    ),
]
Trust = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A module:name that a file made elsewhere may run."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster to join.  [default: embedded]")]

_MOST_SEEDS = 1000
_PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}


def parse_env_config(text: str | None) -> dict[str, Any]:
    """Read `--env-config`."""
    try:
        config = json.loads(text or "{}")
    except ValueError as error:
        raise NodeQError(f"--env-config is not valid JSON: {error}.") from None
    if not isinstance(config, dict):
        raise NodeQError("--env-config must be a JSON object, such as '{\"n\": 6}'.")
    return config


def parse_seeds(text: str) -> list[int]:
    """Read `--seeds`: numbers and inclusive ranges, separated by commas."""
    seeds: list[int] = []
    for item in text.split(","):
        match = re.fullmatch(r"\s*([0-9]+)\s*(?:-\s*([0-9]+)\s*)?", item)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not 0 <= last - first < _MOST_SEEDS:
            raise NodeQError(
                f"--seeds takes up to {_MOST_SEEDS:,} seeds, such as 0-4 or 1,3,7-9, not {text!r}."
            )
        seeds += range(first, last + 1)
    return seeds


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Read `--set KEY=VALUE`: a value is JSON if it can be, and otherwise text."""
    settings = {}
    for pair in pairs or []:
        name, equals, text = pair.partition("=")
        if not equals:
            raise NodeQError(f"--set takes KEY=VALUE, not {pair!r}.")
        try:
            settings[name] = json.loads(text)
        except ValueError:
            settings[name] = _PYTHON_CONSTANTS.get(text, text)
    return settings
