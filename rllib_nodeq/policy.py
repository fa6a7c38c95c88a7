"""A trained policy: run it, save it and load it, with neither Ray nor pickle."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NetworkOptions, NodeQNetwork
from rllib_nodeq.nn.node.td import regret
from rllib_nodeq.options import refuse_unknown
from rllib_nodeq.policy_file import StoredPolicy, write_policy
from rllib_nodeq.spaces import space_from_json, space_to_json

if TYPE_CHECKING:
    from rllib_nodeq.planning.policy import PlanningPolicy

# What may differ from training. A class is given again if its stored name cannot be imported.
_OVERRIDABLE = (
    *("solver", "solver_steps", "rtol", "atol", "resolution", "ascent_steps"),
    *("encoder", "field"),
)


class Task(NamedTuple):
    """What a policy was trained on. `env` is None if the environment has no importable name."""

    env: str | None
    env_config: dict[str, Any]
    gamma: float
    discount_by_duration: bool


class Policy:
    """The greedy policy of one or more networks, in the environment's own spaces and units.

    Attributes:
        networks: The networks, by policy id.
        agents: Each agent's policy id.
        task: What the policy was trained on.
    """

    def __init__(
        self, networks: Mapping[str, NodeQNetwork], agents: Mapping[Any, str], task: Task
    ) -> None:
        self.networks = {name: network.eval() for name, network in networks.items()}
        self.agents, self.task = dict(agents), task

    def policy_id(self, agent: Any = None) -> str:
        """Return the id of the network for `agent`, which may also be a policy id."""
        if len(self.networks) == 1 and agent is None:
            return next(iter(self.networks))
        name = self.agents.get(agent, agent)
        if name not in self.networks:
            raise NodeQError(f"agent must be one of {list(self.agents)}, not {agent!r}.")
        return name

    def act(self, observation: Any, agent: Any = None) -> Any:
        """Return the best action, a member of the environment's action space."""
        return self.act_batch([observation], agent)[0]

    def act_batch(self, observations: Sequence[Any], agent: Any = None) -> list[Any]:
        """Return the best action for each observation, from one forward pass."""
        network = self.networks[self.policy_id(agent)]
        rows = np.array([network.observations.encode(each) for each in observations])
        return network.actions.decode(*network.act(rows)) if len(rows) else []

    @torch.inference_mode()
    def q_values(
        self, observation: Any, choice: int, parameters: Any = (), agent: Any = None
    ) -> np.ndarray:
        """Return [n] Q, in units of reward, of one choice with [n, d] parameters.

        Args:
            observation: One observation.
            choice: The index of the choice, from 0.
            parameters: In the environment's units. Omit them if the choice has none.
            agent: Whose Q, in a multi-agent run.
        """
        network = self.networks[self.policy_id(agent)]
        codec = network.actions
        if not 0 <= choice < codec.num_choices:
            raise NodeQError(f"choice must be from 0 to {codec.num_choices - 1}, not {choice}.")
        count, given = codec.counts[choice], np.asarray(parameters, dtype=np.float64)
        if given.ndim == 1:
            given = given[:, None] if count == 1 else given[None]
        if given.ndim != 2 or given.shape[1] != count:
            raise NodeQError(f"Choice {choice} takes parameters of shape (n, {count}).")
        values = np.pad(given, ((0, 0), (0, codec.max_parameters - count)))
        low, high = codec.low[choice], codec.high[choice]
        slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))  # Bounds are often float32.
        if not np.all((values >= low - slack) & (values <= high + slack)):
            raise NodeQError(
                f"Choice {choice}'s parameters lie from {low[:count]} to {high[:count]}."
            )
        unit = torch.tensor(codec.to_unit(choice, values), dtype=torch.float32).clamp(0, 1)
        rows = torch.from_numpy(network.observations.encode(observation)).expand(len(unit), -1)
        action = (torch.full((len(unit),), int(choice)), unit)
        q = network(rows, *action).q
        if network.action_gap:
            q = q + network.action_gap * regret(network, rows, *action)
        return (q * network.normalizer.value_scale).numpy()

    def fitted_to(self, env: Any) -> "Policy":
        """Return this policy for the observations of `env`, if its encoder reads any size of map.

        Otherwise, and in a multi-agent task, return it as it is.
        """
        [(name, network), *others] = self.networks.items()
        space = getattr(env, "observation_space", None)
        if others or not network.takes_raw_observations or not isinstance(space, spaces.Dict):
            return self
        return Policy({name: network.resized(space)}, self.agents, self.task)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `policy.safetensors` into `folder`, atomically, and return its path."""
        networks = {
            name: {
                "observation_space": space_to_json(network.observation_space),
                "action_space": space_to_json(network.action_space),
                "options": dict(network.options),
            }
            for name, network in self.networks.items()
        }
        contents = {"networks": networks, "agents": list(self.agents.items())}
        return write_policy(folder, contents | {"task": self.task._asdict()}, self.networks)


def load_policy(path: str | os.PathLike[str], **overrides: Any) -> "Policy | PlanningPolicy":
    """Load a policy from a run folder, an exported folder or the policy file itself.

    Args:
        path: Where it is.
        **overrides: `solver`, `solver_steps`, `rtol`, `atol`, `resolution` or `ascent_steps`,
            to run the same weights another way; `encoder` or `field`, to supply your own class.
            For a planning model, `steps`.
    """
    file = StoredPolicy(Path(path))
    description = file.contents
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb the caller's seed.
        if "planner" in description:
            # Imported only here, since it brings in Numba and SciPy.
            from rllib_nodeq.planning.domains import DOMAINS

            return DOMAINS[description["domain"]].policy.load(file, overrides)
        refuse_unknown(overrides, _OVERRIDABLE)
        networks = {}
        for name, stored in description["networks"].items():
            seen, done = (space_from_json(stored[f"{k}_space"]) for k in ("observation", "action"))
            options = NetworkOptions.parse(stored["options"] | overrides)
            networks[name] = NodeQNetwork(seen, done, options)
            file.load_weights(name, networks[name])
    # JSON turns an agent named by a tuple into a list.
    agents = {tuple(a) if isinstance(a, list) else a: name for a, name in description["agents"]}
    return Policy(networks, agents, Task(**description["task"]))
