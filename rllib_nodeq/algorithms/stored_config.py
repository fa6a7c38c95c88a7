"""A config as plain data, and back. Code is stored by name at most, and runs only if trusted."""

import pkgutil
from collections.abc import Collection, Mapping
from typing import Any

from ray.rllib.policy.policy import PolicySpec

from rllib_nodeq.algorithms.config import BaseConfig
from rllib_nodeq.algorithms.environment import is_class_path
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import is_plain
from rllib_nodeq.storage import trust as trusting
from rllib_nodeq.storage.trust import CLASS_SETTINGS

# These follow from the rest, or from the stored networks.
_DERIVED = {"algo_class", "_is_frozen", "_per_module_overrides", "_model_config"}
_DERIVED |= {"simple_optimizer", "_is_atari", "_prior_exploration_config"}


def store_config(config: BaseConfig) -> dict[str, Any]:
    """Return `values` as they are, the import paths of `code`, and what must be `asked` for."""
    network = {name: value for name, value in config.model_config.items() if value is not None}
    training = {name: getattr(config, name) for name in config.training_options.model_fields}
    attributes = {k: v for k, v in config.changed().items() if k not in _DERIVED}
    if "policies" in attributes:
        attributes["policies"] = list(config.policies)
    stored: dict[str, Any] = {"values": {}, "code": {}, "asked": []}
    for name, value in {"env": config.env, **attributes, **training, **network}.items():
        value = sorted(value) if isinstance(value, set) else value
        if is_plain(value):
            stored["values"][name] = value
        elif path := _import_path(value):
            stored["code"][name] = path
            trusting.remember(path, config.env_config if name == "env" else {})
        else:
            stored["asked"].append(name.lstrip("_"))
    if isinstance(config.env, str):
        trusting.remember(config.env, config.env_config)
    trusting.remember_settings(stored["values"] | network)
    return stored


def _import_path(value: Any) -> str | None:
    path = f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', '<>')}"
    try:
        return path if pkgutil.resolve_name(path) is value else None
    except (ImportError, AttributeError, ValueError):
        return None


def restore_config[Config: BaseConfig](
    config: Config, stored: Mapping[str, Any], given: Mapping[str, Any], trust: Collection[str]
) -> Config:
    """Fill a new `config` from `store_config`'s result, and then from what is `given` anew."""
    if missing := [name for name in stored["asked"] if name not in given]:
        arguments = ", ".join(f"{name}=..." for name in missing)
        raise NodeQError(
            f"A checkpoint holds no code, so give this again: from_checkpoint(path, {arguments})."
        )
    values, code = (
        {name: each for name, each in stored[kind].items() if name.lstrip("_") not in given}
        for kind in ("values", "code")
    )
    arguments = values.get("env_config", {})
    for name, path in code.items():
        if name not in CLASS_SETTINGS:
            trusting.require(path, arguments if name == "env" else {}, trust)
    trusting.require_settings(values | {k: code[k] for k in CLASS_SETTINGS if k in code}, trust)
    if values.get("env") is not None:
        require = trusting.require if is_class_path(values["env"]) else trusting.require_environment
        require(values["env"], arguments, trust)
    values |= {name: pkgutil.resolve_name(path) for name, path in code.items()}
    if "policies" in values:
        values["policies"] = {name: PolicySpec() for name in values["policies"]}
    private = {name for name in given if f"_{name}" in vars(config) and name != "model_config"}
    return config.update_from_dict(
        values | {f"_{name}" if name in private else name: each for name, each in given.items()}
    )
