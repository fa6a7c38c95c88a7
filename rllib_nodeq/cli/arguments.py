"""Options that several commands share, and the parsing of their values."""

import json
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
Out = Annotated[
    str | None, typer.Option(help="The folder or URI of results.  [default: a new one in runs/]")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with what is in --out.")]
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
