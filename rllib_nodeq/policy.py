"""A trained policy: run it, save it and load it, with neither Ray nor pickle."""

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.torch
import torch

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.files import atomically, refuse_newer
from rllib_nodeq.nn import NetworkOptions, NodeQNetwork
from rllib_nodeq.options import plain, refuse_unknown
from rllib_nodeq.spaces import space_from_json, space_to_json

FORMAT_VERSION = 1
POLICY_FILE = "policy.safetensors"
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
        q = network(rows, torch.full((len(unit),), int(choice)), unit).q
        return (q * network.normalizer.value_scale).numpy()

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `policy.safetensors` into `folder`, atomically, and return its path."""
        tensors = {
            f"{name}/{key}": tensor.clone(memory_format=torch.contiguous_format)
            for name, network in self.networks.items()
            for key, tensor in network.state_dict().items()
        }
        networks = {
            name: {
                "observation_space": space_to_json(network.observation_space),
                "action_space": space_to_json(network.action_space),
                "options": dict(network.options),
            }
            for name, network in self.networks.items()
        }
        contents = {"networks": networks, "agents": list(self.agents.items())}
        description = json.dumps(contents | {"task": self.task._asdict()}, default=plain)
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "description": description,
            "checksum": _checksum(description, tensors),
        }
        path = Path(folder) / POLICY_FILE
        with atomically(path) as scratch:
            scratch.write_bytes(safetensors.torch.save(tensors, metadata))
        return path


def load_policy(path: str | os.PathLike[str], **overrides: Any) -> Policy:
    """Load a policy from a run folder, an exported folder or the policy file itself.

    Args:
        path: Where it is.
        **overrides: `solver`, `solver_steps`, `rtol`, `atol`, `resolution` or `ascent_steps`,
            to run the same weights another way; `encoder` or `field`, to supply your own class.
    """
    refuse_unknown(overrides, _OVERRIDABLE)
    description, tensors = _read(Path(path))
    networks = {}
    for name, stored in description["networks"].items():
        observation_space = space_from_json(stored["observation_space"])
        action_space = space_from_json(stored["action_space"])
        with torch.random.fork_rng(devices=[]):  # Loading must not disturb the caller's seed.
            options = NetworkOptions.parse(stored["options"] | overrides)
            networks[name] = network = NodeQNetwork(observation_space, action_space, options)
        try:
            network.load_state_dict({key: tensors[f"{name}/{key}"] for key in network.state_dict()})
        except (KeyError, RuntimeError) as error:
            raise NodeQError(f"The weights in {path} do not fit this network: {error}") from None
    # JSON turns an agent named by a tuple into a list.
    agents = {tuple(a) if isinstance(a, list) else a: name for a, name in description["agents"]}
    return Policy(networks, agents, Task(**description["task"]))


def _read(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    file = path / POLICY_FILE if path.is_dir() else path
    if not file.is_file():
        raise NodeQError(f"No policy found: {file} does not exist.")
    try:
        with safetensors.safe_open(file, framework="pt") as stored:
            metadata, names = stored.metadata(), stored.keys()
            version = int(metadata["format_version"])
            tensors = {name: stored.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise NodeQError(f"{file} is damaged or is not a policy: {error}") from None
    refuse_newer(file, version, FORMAT_VERSION)
    if metadata.get("checksum") != _checksum(metadata.get("description", ""), tensors):
        raise NodeQError(f"{file} is damaged: its checksum does not match.")
    return json.loads(metadata["description"]), tensors


def _checksum(description: str, tensors: Mapping[str, torch.Tensor]) -> str:
    checksum = zlib.crc32(description.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return str(checksum)
