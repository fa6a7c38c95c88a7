"""Fitting a checkpoint's networks into an algorithm that was built from a config alone."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium as gym
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rllib_nodeq.algorithms.base import PROGRESS
from rllib_nodeq.algorithms.checkpoints import Checkpoint
from rllib_nodeq.algorithms.nodeq.module import NodeQModule
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.migration.networks import stated_options
from rllib_nodeq.nn.node.architecture import RUNTIME_SETTINGS
from rllib_nodeq.options import plain
from rllib_nodeq.policies.q_policy import blueprint
from rllib_nodeq.spaces import space_from_json
from rllib_nodeq.storage.trust import CLASS_SETTINGS, require_settings

# Whether another class, or other arguments, fit the weights shows when they are loaded.
_MAY_CHANGE = {*RUNTIME_SETTINGS, *CLASS_SETTINGS, *(f"{name}_config" for name in CLASS_SETTINGS)}
_MAY_CHANGE |= {"training_resolution", "memory_length"}


def spaces_of(stored: Mapping[str, Any]) -> tuple[gym.Space, gym.Space]:
    """Return the observation and action space in a network's blueprint."""
    return space_from_json(stored["observation_space"]), space_from_json(stored["action_space"])


def specs_to_build(
    config: Any, modules: Any, checkpoint: Checkpoint, trust: Collection[str]
) -> dict[str, RLModuleSpec]:
    """Return a spec for each stored network that `modules` lacks, or has in another form.

    Stored settings hold, automatic ones included, unless `config` has since been given others.
    """
    earlier, networks = checkpoint.config["values"], checkpoint.state[PROGRESS]["networks"]
    given = {name: value for name, value in config.model_config.items() if value is not None}
    changed = {name: value for name, value in given.items() if _plain(value) != earlier.get(name)}
    if untrained := sorted(set(modules.keys()) - networks.keys()):
        raise NodeQError(f"The checkpoint has the policies {list(networks)}, and not {untrained}.")
    specs = {}
    for name, stored in networks.items():
        stated = stated_options(stored)
        for key in sorted(changed.keys() - _MAY_CHANGE):
            if _plain(changed[key]) != (old := stated.get(key)):
                raise NodeQError(
                    f"The checkpoint was trained with {key} {old!r}, not {changed[key]!r}."
                )
        options = stated | changed
        if name in modules:
            built = _plain(blueprint(modules[name].network))
            if built["action_space"] != stored["action_space"]:
                raise NodeQError("The checkpoint was trained with another action space.")
            if _plain(options).items() <= built["options"].items():
                continue
            own = modules[name].network.options
            # A class that is in use already is the user's own choice.
            in_use = [k for k in CLASS_SETTINGS if _plain(options[k]) == built["options"][k]]
            options |= {k: getattr(own, k) for k in in_use}
            spaces, module_class = (
                (modules[name].observation_space, modules[name].action_space),
                type(modules[name]),
            )
        else:
            in_use, spaces, module_class = [], spaces_of(stored), NodeQModule
        same = [
            k for k in in_use if _plain(options[f"{k}_config"]) == built["options"][f"{k}_config"]
        ]
        require_settings({k: v for k, v in _plain(options).items() if k not in same}, trust)
        specs[name] = RLModuleSpec(
            module_class, *spaces, model_config=options | {"roster": stored.get("roster")}
        )
    return specs


def require_same_discount(config: Any, checkpoint: Checkpoint) -> None:
    """Raise if the discount has changed since a replay of format 1 was folded with it."""
    if (folded := checkpoint.state[PROGRESS]["folded"]) is None:
        return
    options, task = config.options, config.description
    horizons = [each.horizon(task) for each in (options.model_copy(update=folded), options)]
    old, new = (
        (each.default_gamma if each.gamma is None else each.gamma, bool(each.by_duration))
        for each in horizons
    )
    if old != new:
        raise NodeQError(
            "This run began in format 1, whose replay is folded with (gamma, discount_by_duration) "
            f"= {old}. It cannot go on with {new}."
        )


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=plain))
