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

from rllib_nodeq.algorithms.nodeq.options import interpolate
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NetworkOptions, NodeQNetwork
from rllib_nodeq.nn.node.network import Detour
from rllib_nodeq.rollouts.exploration import Exploration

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
        self.network = NodeQNetwork(self.observation_space, self.action_space, options)
        self._rng = np.random.default_rng(int(torch.randint(2**31, ())))
        if not self.inference_only:
            self.target = copy.deepcopy(self.network).requires_grad_(False)

    def initialize_encoder(self) -> dict[str, Any]:
        """Let the encoder load its starting weights, and return them for both networks, if any."""
        initialize = getattr(self.network.encoder, "initialize", None)
        if initialize is None:
            return {}
        initialize()
        weights = self.get_state(inference_only=True)
        return weights | {name.replace("network", "target", 1): w for name, w in weights.items()}

    def rows(self, observations: Any) -> Tensor:
        """A batch of the environment's observations -> [B, size] rows on the module's device."""
        members = unbatch(convert_to_numpy(observations, reduce_type=False))
        return self._tensor([self.network.observations.encode(each) for each in members])

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(np.array(values), device=self.network.levels.device)

    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._act(self.rows(batch[Columns.OBS]), None)

    def _forward_exploration(
        self, batch: dict[str, Any], t: int = 0, **kwargs: Any
    ) -> dict[str, Any]:
        rows, settings = self.rows(batch[Columns.OBS]), self.model_config or {}
        exploration = Exploration(
            epsilon=interpolate(settings.get("epsilon", 0.1), t),
            noise=interpolate(settings.get("parameter_noise", 0.05), t),
        )
        legs = self.network.actions.max_parameters
        return self._act(rows, exploration.draw(self._rng, np.arange(len(rows)), legs))

    def _act(self, rows: Tensor, detour: Detour | None) -> dict[str, Any]:
        decisions = self.network.act(rows.cpu().numpy(), detour)
        return {Columns.ACTIONS: stack(self.network.actions.decode(*decisions))}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self.compute_q_values(batch)

    def compute_q_values(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Return the `Solution` for the batch's own actions: a continuum has no table of Q."""
        actions = unbatch(convert_to_numpy(batch[Columns.ACTIONS], reduce_type=False))
        choices, parameters = zip(*map(self.network.actions.encode, actions), strict=True)
        rows = self.rows(batch[Columns.OBS])
        return {
            PREDICTION: self.network(rows, self._tensor(choices), self._tensor(parameters).float())
        }

    def make_target_networks(self) -> None:
        """Reset the target to the online network."""
        self.target.load_state_dict(self.network.state_dict())

    def get_target_network_pairs(self) -> list[tuple[NodeQNetwork, NodeQNetwork]]:
        """Return the online network with its target."""
        return [(self.network, self.target)]

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Return the target network's best `Selection`."""
        return {PREDICTION: self.target.select(self.rows(batch[Columns.OBS]))}

    def get_non_inference_attributes(self) -> list[str]:
        """Return what env runners do without."""
        return ["target"]

    def get_state(self, *args: Any, inference_only: bool = False, **kwargs: Any) -> dict[str, Any]:
        """Return copies of the weights; RLlib's own would change as training goes on."""
        state = self.network.state_dict(prefix="network.") if inference_only else self.state_dict()
        return {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Load weights in place. Either side may lack the target."""
        own = self.state_dict()
        stored = [name for name in own if name in state or name.startswith("network.")]
        for name in stored:
            if name not in state or own[name].shape != state[name].shape:
                raise NodeQError(
                    f"The stored weights are those of another network: {name} differs."
                )
        for name in stored:
            own[name].copy_(torch.tensor(state[name]))
