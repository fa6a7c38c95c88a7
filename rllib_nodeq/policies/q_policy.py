"""The policy of one or more NODE Q-networks."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from rllib_nodeq.data.discounting import Discounting, RewardTiming
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.migration.networks import stated_options, upgrade_options, upgrade_weights
from rllib_nodeq.nn import NetworkOptions, NodeQNetwork
from rllib_nodeq.nn.node.architecture import RUNTIME_SETTINGS
from rllib_nodeq.options import refuse_unknown
from rllib_nodeq.policies.alternatives import q_of_alternatives
from rllib_nodeq.policies.interface import Info, Policy
from rllib_nodeq.policies.policy_file import StoredPolicy, write_policy
from rllib_nodeq.rollouts.actors import GreedyActor
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.episode import Seat
from rllib_nodeq.spaces import space_from_json, space_to_json
from rllib_nodeq.spaces.sharing import Roster
from rllib_nodeq.spaces.tree import leaves
from rllib_nodeq.storage import trust as trusting
from rllib_nodeq.storage.locations import Location


class Task(NamedTuple):
    """What a policy was trained on. `env` is None if the environment has no importable name."""

    env: str | None
    env_config: dict[str, Any]
    gamma: float
    discount_by_duration: bool = False
    reward_timing: RewardTiming = "end"


class QPolicy(Policy):
    """Takes the action with the highest Q.

    Attributes:
        networks: The networks, by policy id.
        agents: Each agent's policy id.
    """

    def __init__(
        self, networks: Mapping[str, NodeQNetwork], agents: Mapping[Any, str], task: Task
    ) -> None:
        self.networks = {name: network.eval() for name, network in networks.items()}
        self.agents, self.task = dict(agents), task
        self._actors = {name: GreedyActor(network) for name, network in networks.items()}

    @property
    def discounting(self) -> Discounting:
        """How the task counts later rewards."""
        return Discounting(*self.task[2:])

    def policy_id(self, agent: Any = None) -> str:
        """Return the id of the network for `agent`, which may also be a policy id."""
        if len(self.networks) == 1:
            return next(iter(self.networks))
        name = self.agents.get(agent, agent)
        if name not in self.networks:
            raise NodeQError(f"agent must be one of {list(self.agents)}, not {agent!r}.")
        return name

    def seat(self, agent: Any, copy: int = 0) -> Seat:
        """Return a seat in which this policy plays `agent`."""
        name = self.policy_id(agent)
        number = 0
        if self.networks[name].identity is not None:
            if agent not in self.agents:
                raise NodeQError(f"agent must be one of {list(self.agents)}, not {agent!r}.")
            number = list(self.agents).index(agent)
        return Seat(name, self._actors[name], number, copy)

    def act_batch(
        self, observations: Sequence[Any], agent: Any = None, infos: Sequence[Info] | None = None
    ) -> list[Any]:
        """Return the best action for each observation, from one forward pass."""
        seats = [self._forgetful_seat(agent) for _ in observations]
        for seat, observation, info in zip(
            seats, observations, infos or [None] * len(seats), strict=True
        ):
            seat.actor.observe(seat, observation, info)
        return seats[0].actor.decide(seats) if seats else []

    def _forgetful_seat(self, agent: Any) -> Seat:
        if self.networks[self.policy_id(agent)].memory is not None:
            raise NodeQError(
                "This policy has memory. Call `policy.start()` for each episode, and `act` on that."
            )
        return self.seat(agent)

    def q_values(
        self,
        observation: Any,
        choice: int,
        parameters: Any = (),
        agent: Any = None,
        *,
        part: int | None = None,
        info: Info = None,
    ) -> np.ndarray:
        """Return [n] Q, in units of reward, of one choice with [n, d] parameters.

        Args:
            observation: One observation.
            choice: The index of the choice, from 0.
            parameters: In the environment's units. Omit them if the choice has none.
            agent: Whose Q, in a multi-agent run.
            part: Which part of an action of several. The others take their best values.
            info: May hold the mask.
        """
        network = self.networks[self.policy_id(agent)]
        seat = self._forgetful_seat(agent)
        actions = network.codec.of(seat.number).actions
        part = 0 if part is None and len(actions.parts) == 1 else part
        if part is None or not 0 <= part < len(actions.parts):
            raise NodeQError(f"part must be from 0 to {len(actions.parts) - 1}, not {part}.")
        if not 0 <= choice < (choices := actions.exists[part].sum()):
            raise NodeQError(f"choice must be from 0 to {choices - 1}, not {choice}.")
        count, given = actions.counts[part, choice], np.asarray(parameters, dtype=np.float64)
        if given.ndim == 1:
            given = given[:, None] if count == 1 else given[None]
        if given.ndim != 2 or given.shape[1] != count:
            raise NodeQError(f"Choice {choice} takes parameters of shape (n, {count}).")
        low, high = (bound[part, choice, :count] for bound in (actions.low, actions.high))
        slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))  # Bounds are often float32.
        if not np.all((given >= low - slack) & (given <= high + slack)):
            raise NodeQError(f"Choice {choice}'s parameters lie from {low} to {high}.")

        parts, _, legs = network.codec.actions.shape
        chosen, unit = np.zeros((len(given), parts), np.int64), np.zeros((len(given), parts, legs))
        chosen[:, part], unit[:, part, :count] = choice, given
        # The network may be padded for a larger agent.
        own = np.s_[:, : len(actions.parts), : actions.shape[2]]
        unit[own] = actions.to_unit(chosen[own[:2]], unit[own]).clip(0, 1)
        row = network.codec.observe(observation, info or {}, seat.number)
        return q_of_alternatives(network, row, chosen, unit)[:, part]

    def fitted_to(self, copies: Copies) -> Self:
        """Return this policy, resized if its encoder reads any size of map."""
        networks = dict(self.networks)
        for agent, (observation_space, action_space) in copies.description.spaces.items():
            name = self.policy_id(agent)
            network = networks[name]
            if network.takes_raw_observations and isinstance(observation_space, spaces.Dict):
                network = networks[name] = network.resized(observation_space)
            own = network.observation_space, network.action_space
            if network.identity is not None and network.roster:
                own = network.roster.members[self.seat(agent).number] or own
            shapes = [
                [(leaf.path, leaf.space.shape) for leaf in leaves(space)]
                for space in (observation_space, own[0])
            ]
            if action_space != own[1] or shapes[0] != shapes[1]:
                raise NodeQError(
                    f"The environment's spaces for {agent} are not those of the policy."
                )
        return type(self)(networks, self.agents, self.task)

    def save(self, folder: Location) -> Path:
        """Write `policy.safetensors` into `folder`, atomically, and return its path."""
        networks = {name: blueprint(network) for name, network in self.networks.items()}
        for network in self.networks.values():
            trusting.remember_settings(dict(network.options))
        contents = {"networks": networks, "agents": list(self.agents.items())}
        return write_policy(folder, contents | {"task": self.task._asdict()}, self.networks)

    @classmethod
    def load(cls, file: StoredPolicy, overrides: Mapping[str, Any], trust: Collection[str]) -> Self:
        """Invert `save`. `load_policy` calls this."""
        refuse_unknown(overrides, (*RUNTIME_SETTINGS, *trusting.CLASS_SETTINGS))
        networks = {}
        for name, stored in file.contents["networks"].items():
            seen, done = (space_from_json(stored[f"{k}_space"]) for k in ("observation", "action"))
            options, weights = stated_options(stored), file.weights(name)
            if file.version == 1:
                options = upgrade_options(options, seen, done)
                weights = upgrade_weights(weights, seen, options["pictures"])
            trusting.require_settings(
                {k: v for k, v in options.items() if k not in overrides}, trust
            )
            roster = stored.get("roster") and Roster.from_json(stored["roster"])
            networks[name] = NodeQNetwork(
                seen, done, NetworkOptions.parse({**options, **overrides}), roster
            )
            file.load_weights(name, networks[name], weights)
        # JSON turns an agent named by a tuple into a list.
        agents = {tuple(a) if isinstance(a, list) else a: p for a, p in file.contents["agents"]}
        return cls(networks, agents, Task(**file.contents["task"]))


def blueprint(network: NodeQNetwork) -> dict[str, Any]:
    """Return all that it takes to build `network` again."""
    return {
        "observation_space": space_to_json(network.observation_space),
        "action_space": space_to_json(network.action_space),
        "options": dict(network.options),
        "roster": network.roster and network.roster.to_json(),
    }
