"""Starting a new run from a trained policy."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID

from rllib_nodeq.algorithms.environment import portable_name
from rllib_nodeq.algorithms.nodeq import NodeQConfig
from rllib_nodeq.algorithms.nodeq.assignment import Assignment
from rllib_nodeq.data.value_scale import ValueScale
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.policies.q_policy import QPolicy
from rllib_nodeq.policies.transfer import load_fitting, transfer

# The policy's scales count as this many steps. Were they replaced by those of the first few,
# its weights would at once mean something else.
_WEIGHT_OF_SCALES = 10_000
# The default schedule, without its first stage of finding any reward at all.
_EPSILON = [(0.0, 0.25), (1.0, 0.05)]


def adapted(config: Any, policy: Any) -> Any:
    """Return a copy of `config` that takes from `policy` the network's settings that it lacks."""
    if isinstance(config, NodeQConfig) != isinstance(policy, QPolicy):
        raise NodeQError(
            "NodeQ and a planning model cannot start from each other. To put a planner inside "
            'NodeQ, set encoder_config={"planner": RUN}.'
        )
    config = config.copy(copy_frozen=False)
    inherited = _shared(config, policy) if isinstance(policy, QPolicy) else dict(policy.options)
    given = config.model_config
    for name in ("field", "encoder"):
        if given.get(name, inherited.get(name)) != inherited.get(name):
            inherited.pop(f"{name}_config", None)
    config.set(**{name: value for name, value in inherited.items() if name not in given})
    if isinstance(policy, QPolicy) and config.epsilon is None and not config.data:
        config.set(epsilon=[(share * config.total_steps, value) for share, value in _EPSILON])
    return config


def _shared(config: Any, policy: QPolicy) -> dict[str, Any]:
    """Return the settings that all of the policy's networks have, less those of other spaces."""
    networks, task = list(policy.networks.values()), config.description
    first, *others = (dict(each.options) for each in networks)
    shared = {k: v for k, v in first.items() if all(each[k] == v for each in others)}
    seen, done = zip(*task.spaces.values(), strict=True)
    holds = {
        "pictures": all(each.observation_space in seen for each in networks),
        "parameter_map": all(each.action_space in done for each in networks),
        "action_structure": all(each.action_space in done for each in networks),
        "share_alike": not first["share_alike"],  # Otherwise wherever it still applies.
        "team": task.is_multi_agent and first["team"] != "independent",
        "agent_ids": task.is_multi_agent and first["agent_ids"],
    }
    if not holds["parameter_map"] and first["parameter_map"] == "in_order":
        holds["parameter_map"] = "parameter_map" not in task.metadata
    return {name: value for name, value in shared.items() if holds.get(name, True)}


def start_from(algo: Any, policy: Any) -> list[str]:
    """Give an untrained algorithm the weights of `policy` that fit. Return what did not."""
    start = _start_networks if isinstance(policy, QPolicy) else _start_planner
    return start(algo, policy)


def _start_planner(algo: Any, policy: Any) -> list[str]:
    planner, state = algo.greedy_policy().planner, algo.learner_group.get_weights()
    notes = load_fitting(planner, policy.planner.state_dict(), needed=planner)
    own = state[DEFAULT_MODULE_ID]
    for prefix in ("planner.", "target_planner."):
        own |= {k: v.numpy() for k, v in planner.state_dict(prefix=prefix).items() if k in own}
    algo.set_weights(state)
    return notes


def _start_networks(algo: Any, policy: QPolicy) -> list[str]:
    agents, modules = Assignment(algo.config).agents, copy.deepcopy(algo.env_runner.module)
    # Rewards may have other units in another task, so there their scale is measured afresh.
    env = algo.config.env and portable_name(algo.config)
    is_same_task = bool(env) and policy.task[:2] == (env, algo.config.env_config)
    notes, started = [], {}
    for name, module in modules.items():
        if (source := _predecessor(policy, name, agents)) is None:
            notes.append(f"{name}: No agent of it is known to the policy, so it starts afresh.")
            module.begin_run()
            continue
        found = transfer(policy.networks[source], module.network)
        notes += [f"{name}: {note}" if len(modules) > 1 else note for note in found]
        started[name] = {k: v.numpy() for k, v in module.network.normalizer.state_dict().items()}
    if not started:
        raise NodeQError(f"The policy plays {list(policy.agents)}, and none of them is here.")
    algo.set_weights(modules.get_state(inference_only=True))
    algo.call_learners([functools.partial(_adopt_scales, started, is_same_task)])
    algo.has_starting_weights = True
    return notes


def _predecessor(policy: QPolicy, name: str, agents: Mapping[Any, str]) -> str | None:
    """Return the id of the network that has played the agents of the policy `name`."""
    earlier = [policy.agents.get(agent) for agent, own in agents.items() if own == name]
    only = list(policy.networks) if len(policy.networks) == 1 else []
    return next((each for each in (*earlier, name, *only) if each in policy.networks), None)


def _adopt_scales(scales: Mapping[str, Any], with_values: bool, learner: Any) -> None:
    """Make each normaliser's scales the statistics so far, from which new steps will move them."""
    for name, known in scales.items():
        experience = learner.learning[name].experience
        state = experience.get_state()
        for block in state["moments"]:
            if (gain := known.get(f"{block}_gain")) is not None:
                deviation = 1 / np.where(gain > 0, gain.astype(float), np.inf)
                state["moments"][block] = {
                    "count": np.where(gain > 0, _WEIGHT_OF_SCALES, 0),
                    "origin": known.get(f"{block}_origin", np.zeros(len(gain), np.int64)),
                    "mean": known[f"{block}_mean"],
                    "variance": deviation**2,
                    "inherited": deviation * _WEIGHT_OF_SCALES,
                }
        if with_values:
            scale, is_bent = float(known["value_scale"]), bool(known["is_bent"])
            state["values"] |= ValueScale.inherited(scale, is_bent, _WEIGHT_OF_SCALES)
        experience.set_state(state)
