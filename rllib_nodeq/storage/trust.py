"""Deciding whether code that a file names may run.

A file is data, and may come from anyone. It may name this package's own encoders and registered
environments. Any other name, with its arguments, runs only if this user has used it before or names
it now. What they have used is remembered as digests in `~/.rllib-nodeq/trusted`.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import tree

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import plain

#: The settings that name a class. Each has its arguments in `{name}_config`.
CLASS_SETTINGS = ("encoder", "field")
# Settings whose text is checked with another's, or is only ever a name or a file to read.
_NEVER_RUN = {"env", "env_config", *(f"{name}_config" for name in CLASS_SETTINGS), "demonstrations"}
_NEVER_RUN |= {"policies", "policies_to_train", "parameter_map", "pictures", "data", "data_columns"}
_OWN_CLASSES = re.compile(r"linear|mlp|rllib_nodeq(\.planning\.encoders)?[:.](VIN|CNN)Encoder")
_REGISTERED_ID = re.compile(r"([\w-]+/)?[\w.-]+")
# The arguments through which a bundled environment imports a function.
_CODE_ARGUMENTS = {"embedder"}


def remember(name: str | type | None, arguments: Mapping[str, Any]) -> None:
    """Note that this user has chosen to run `name` with `arguments`."""
    # Without a home to write to, or with arguments that no file can hold, there is nothing to note.
    with contextlib.suppress(OSError, RuntimeError, TypeError, NodeQError):
        if name is not None and not (entry := _entry(name, arguments)).exists():
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.touch()


def remember_settings(settings: Mapping[str, Any]) -> None:
    """Note all code that this user's own `settings` name."""
    for name, arguments in _named_code(settings):
        remember(name, arguments)


def require_settings(settings: Mapping[str, Any], trust: Collection[str]) -> None:
    """Raise unless all code that stored `settings` name may run."""
    for name, arguments in _named_code(settings):
        require(name, arguments, trust)


def _named_code(settings: Mapping[str, Any]) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Yield each class with its arguments, and each other text that RLlib might import or open."""
    for key, value in settings.items():
        if key in CLASS_SETTINGS:
            if value is not None and not _OWN_CLASSES.fullmatch(
                value if isinstance(value, str) else plain(value)
            ):
                yield value, settings.get(f"{key}_config", {})
        elif key not in _NEVER_RUN:
            texts = (each for each in tree.flatten(value) if isinstance(each, str))
            yield from ((text, {}) for text in texts if not re.fullmatch(r"[\w-]*", text))


def require_environment(name: str, arguments: Mapping[str, Any], trust: Collection[str]) -> None:
    """Raise unless an environment that a file names may be built."""
    if _REGISTERED_ID.fullmatch(name):
        require_arguments(name, arguments, trust)
    else:
        require(name, arguments, trust)


def require_arguments(env: str, arguments: Mapping[str, Any], trust: Collection[str]) -> None:
    """Raise if the stored `arguments` of a trusted environment name a function that may not run."""
    for key in _CODE_ARGUMENTS & arguments.keys():
        if arguments[key] is not None and not _entry(env, arguments).exists():
            require(str(arguments[key]), {}, trust)


def require(name: str, arguments: Mapping[str, Any], trust: Collection[str]) -> None:
    """Raise unless this user has run `name` with `arguments` before, or names it now."""
    named = [*([trust] if isinstance(trust, str) else trust)]
    if name in (*named, *os.environ.get("NODEQ_TRUST", "").split(",")):
        return
    if not _entry(name, arguments).exists():
        raise NodeQError(
            f"The file would run {name!r} with {dict(arguments)}, which you have not used here. "
            "If you trust it, name it with --trust, or with trust=[...] in Python."
        )


def _entry(name: str | type, arguments: Mapping[str, Any]) -> Path:
    call = json.loads(json.dumps([name, dict(arguments)], default=plain))
    digest = hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()
    return Path.home() / ".rllib-nodeq" / "trusted" / digest
