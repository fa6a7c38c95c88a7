"""The NODE Q-network: scaling, an encoder, and the curves."""

from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.encoders import DefaultEncoder
from rllib_nodeq.nn.node.architecture import NetworkOptions
from rllib_nodeq.nn.node.curves import Curves, Selection
from rllib_nodeq.nn.node.fields import Solution
from rllib_nodeq.nn.node.perturbation import Perturbation
from rllib_nodeq.nn.normalization import Normalizer
from rllib_nodeq.options import construct, resolve_class
from rllib_nodeq.spaces import LEGAL, Codec, Columns

#: Observations as the network takes them: [B, ...] columns from its `codec`, as tensors.
type Seen = Mapping[str, Tensor]


def as_tensors(columns: Columns, device: torch.device | None = None) -> dict[str, Tensor]:
    """Return `columns` as tensors, which share their memory on the CPU."""
    return {name: torch.as_tensor(values, device=device) for name, values in columns.items()}


class NodeQNetwork(nn.Module):
    """Q of any supported observation and action. `Normalizer` says what its outputs are worth.

    Attributes:
        options: Its settings, with those that the spaces decide filled in.
        action_gap: Training has widened the gaps between actions' values by 1 / (1 - this).
        needs_mask: Whether it was trained under masks, which acting must then supply.
    """

    action_gap: Tensor
    needs_mask: Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        options: NetworkOptions | None = None,
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space
        options = options or NetworkOptions.parse({})
        self.codec = codec = Codec(
            observation_space,
            action_space,
            options.parameter_map,
            options.action_structure,
            options.pictures,
        )
        self.options = options = options.resolved(codec)
        self.register_buffer("action_gap", torch.zeros(()))
        self.register_buffer("needs_mask", torch.zeros(()))

        encoder = _build_encoder(observation_space, options)
        self.takes_raw_observations = getattr(encoder, "takes_raw_observations", False)
        scales = options.normalize_observations and not self.takes_raw_observations
        self.normalizer = Normalizer(codec.observations, scales, options.clip_observations)
        self.encoder = encoder
        self.curves = Curves(self._feature_size(), codec.actions, options)

    def resized(self, observation_space: spaces.Space) -> "NodeQNetwork":
        """Return a copy for raw observations of other sizes, which the same weights must read."""
        with torch.random.fork_rng(devices=[]):
            copy = NodeQNetwork(observation_space, self.action_space, self.options)
        try:
            copy.load_state_dict(self.state_dict())
        except RuntimeError:
            raise NodeQError("The environment's observations do not fit the policy.") from None
        return copy

    @torch.no_grad()
    def _feature_size(self) -> int:
        blocks = self.codec.observations.blocks
        self.encoder.eval()
        features = self.features({name: torch.zeros(2, each.size) for name, each in blocks.items()})
        self.encoder.train()
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            raise NodeQError("An encoder must return one tensor of shape [batch, features].")
        return features.shape[1]

    def features(self, seen: Seen) -> Tensor:
        """Return the encoder's [B, F] features."""
        return self.encoder(self.codec.observations.unflatten(self.normalizer(seen)))

    def forward(self, seen: Seen, choice: Tensor, parameters: Tensor) -> Solution:
        """Return [B] Q of [B, P] choices with [B, P, D] parameters; unused ones must be zero."""
        return self.curves(self.features(seen), choice, parameters)

    @torch.no_grad()
    def select(self, seen: Seen, perturbation: Perturbation | None = None) -> Selection:
        """Return the best legal action, or a `perturbation` of it."""
        return self.curves.best(self.features(seen), seen.get(LEGAL), perturbation)

    @torch.inference_mode()
    def act(
        self, columns: Columns, perturbation: Perturbation | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `select`, from and to arrays: [B, P] choices and [B, P, D] parameters."""
        if LEGAL in columns and not columns[LEGAL].any(axis=2).all():
            raise NodeQError(
                "The action_mask allows no choice. Keep one legal, such as a no-op, or end the "
                "episode."
            )
        choices, parameters, _ = self.select(as_tensors(columns), perturbation)
        return choices.numpy(), parameters.numpy()


def _build_encoder(space: spaces.Space, options: NetworkOptions) -> nn.Module:
    if options.encoder is None:
        assert options.width is not None
        return DefaultEncoder(space, options.width, options.depth, options.pictures)
    encoder_class = resolve_class(options.encoder, nn.Module, {})
    return construct(encoder_class, "encoder_config", space, **options.encoder_config)
