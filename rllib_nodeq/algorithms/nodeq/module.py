"""The NODE Q-network as an RLModule."""

import copy
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, QNetAPI, TargetNetworkAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces.space_utils import batch as stack
from ray.rllib.utils.spaces.space_utils import unbatch
from torch import Tensor

from rllib_nodeq.algorithms.nodeq.hyperparameters import interpolate
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.migration.networks import upgrade_module_state
from rllib_nodeq.nn import NetworkOptions, NodeQNetwork
from rllib_nodeq.nn.node.network import as_tensors
from rllib_nodeq.nn.node.perturbation import Perturbation
from rllib_nodeq.rollouts.exploration import Exploration, Explorer
from rllib_nodeq.spaces.parts import require_certain_order
from rllib_nodeq.spaces.sharing import Roster

PREDICTION = "prediction"


class NodeQModule(TorchRLModule, InferenceOnlyAPI, QNetAPI, TargetNetworkAPI):
    """Holds a `NodeQNetwork` and, for training, its target copy.

    `model_config` takes the fields of `NetworkOptions`. The `forward_*` methods speak RLlib's
    usual batches, in the environment's own spaces, so the module also runs under stock env
    runners and `DQNConfig`. `NodeQ` skips that conversion and calls `network` itself.
    """

    def setup(self) -> None:
        """Build the networks."""
        options = NetworkOptions.among(self.model_config or {})
        roster = (self.model_config or {}).get("roster")
        self.network = NodeQNetwork(
            self.observation_space, self.action_space, options, roster and Roster.from_json(roster)
        )
        self._rng = np.random.default_rng(int(torch.randint(2**31, ())))
        self._explorer = Explorer(self.network.codec.actions.free)
        if not self.inference_only:
            self.target = copy.deepcopy(self.network).requires_grad_(False)

    def begin_run(self) -> dict[str, Any]:
        """Check what only a new run must. Return the starting weights, if the encoder has any."""
        network = self.network
        require_certain_order(network.codec.actions.layout, network.options.parameter_map)
        initialize = getattr(network.encoder, "initialize", None)
        if initialize is None:
            return {}
        initialize()
        return self.get_state(inference_only=True)

    def seen(self, observations: Any) -> dict[str, Tensor]:
        """A batch of the environment's observations -> [B, ...] columns on the module's device."""
        if self.network.context is not None:
            raise NodeQError("A network with memory or agent_ids acts through `policy.start()`.")
        codec, members = (
            self.network.codec,
            unbatch(convert_to_numpy(observations, reduce_type=False)),
        )
        columns = codec.stack([codec.observe(each, {}) for each in members])
        return as_tensors(columns, self.network.action_gap.device)

    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._act(self.seen(batch[Columns.OBS]), None)

    def _forward_exploration(
        self, batch: dict[str, Any], t: int = 0, **kwargs: Any
    ) -> dict[str, Any]:
        seen, settings = self.seen(batch[Columns.OBS]), self.model_config or {}
        exploration = Exploration(
            epsilon=interpolate(settings.get("epsilon", 0.1), t),
            noise=interpolate(settings.get("parameter_noise", 0.05), t),
        )
        rows = np.arange(len(next(iter(seen.values()))))
        changes, _ = self._explorer.draw(exploration, self._rng, rows, [[] for _ in rows])
        device = self.network.action_gap.device
        return self._act(seen, Perturbation(*(torch.as_tensor(x, device=device) for x in changes)))

    def _act(self, seen: dict[str, Tensor], perturbation: Perturbation | None) -> dict[str, Any]:
        choices, parameters, _ = (
            each.cpu().numpy() for each in self.network.select(seen, perturbation)
        )
        return {Columns.ACTIONS: stack(self.network.codec.actions.decode(choices, parameters))}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self.compute_q_values(batch)

    def compute_q_values(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Return the `Solution` for the batch's own actions: a continuum has no table of Q."""
        actions = unbatch(convert_to_numpy(batch[Columns.ACTIONS], reduce_type=False))
        encoded = zip(*map(self.network.codec.actions.encode, actions), strict=True)
        device = self.network.action_gap.device
        choices, parameters = (torch.as_tensor(np.array(each), device=device) for each in encoded)
        return {
            PREDICTION: self.network(self.seen(batch[Columns.OBS]), choices, parameters.float())
        }

    def make_target_networks(self) -> None:
        """Reset the target to the online network."""
        self.target.load_state_dict(self.network.state_dict())

    def get_target_network_pairs(self) -> list[tuple[NodeQNetwork, NodeQNetwork]]:
        """Return the online network with its target."""
        return [(self.network, self.target)]

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Return the target network's best `Selection`."""
        return {PREDICTION: self.target.select(self.seen(batch[Columns.OBS]))}

    def get_non_inference_attributes(self) -> list[str]:
        """Return what env runners do without."""
        return ["target"]

    def get_state(self, *args: Any, inference_only: bool = False, **kwargs: Any) -> dict[str, Any]:
        """Return copies of the weights; RLlib's own would change as training goes on."""
        state = self.network.state_dict(prefix="network.") if inference_only else self.state_dict()
        return {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Load weights in place. If they lack a target, it becomes the online network."""
        if "network.head.codes.bias" in state:
            state = upgrade_module_state(
                state, self.observation_space, self.network.options.pictures
            )
        own = self.state_dict()
        sources = {
            name: name if name in state else name.replace("target", "network", 1) for name in own
        }
        for name, source in sources.items():
            if source not in state or own[name].shape != state[source].shape:
                raise NodeQError(
                    f"The stored weights are those of another network: {name} differs."
                )
        for name, source in sources.items():
            own[name].copy_(torch.tensor(state[source]))
