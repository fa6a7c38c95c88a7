"""The NODE Q-network: scaling, an encoder, and the curves."""

from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.encoders import DefaultEncoder, mlp
from rllib_nodeq.nn.node.alike import own_readings
from rllib_nodeq.nn.node.architecture import NetworkOptions
from rllib_nodeq.nn.node.curves import Curves, Selection
from rllib_nodeq.nn.node.fields import Solution
from rllib_nodeq.nn.node.memory import READ_AT, STATE, Memory
from rllib_nodeq.nn.node.mixing import PRESENT, Mixer, Sum
from rllib_nodeq.nn.node.perturbation import Perturbation
from rllib_nodeq.nn.normalization import Normalizer
from rllib_nodeq.options import construct, resolve_class
from rllib_nodeq.spaces import LEGAL, Codec, Columns
from rllib_nodeq.spaces.sharing import AGENT, Roster, SharedCodec

#: Observations as the network takes them: [B, ...] columns from its `codec`, as tensors.
type Seen = Mapping[str, Tensor]
_IDENTITY_SIZE = 16


def as_tensors(columns: Columns, device: torch.device | None = None) -> dict[str, Tensor]:
    """Return `columns` as tensors, which share their memory on the CPU."""
    return {name: torch.as_tensor(values, device=device) for name, values in columns.items()}


class NodeQNetwork(nn.Module):
    """Q of any supported observation and action. `Normalizer` says what its outputs are worth.

    Args:
        observation_space, action_space: Those of its widest agents.
        options: Its settings.
        roster: Its agents. A team needs this, and so does telling agents apart.

    Attributes:
        options: The settings, with those that the spaces decide filled in.
        action_gap: Training has widened the gaps between actions' values by 1 / (1 - this).
        reward_head: Learns each decision's own reward, from the same features. That shows memory
            what to keep long before returns do. Nothing acts on it.
        needs_mask: Whether it was trained under masks, which acting must then supply.
    """

    action_gap: Tensor
    needs_mask: Tensor
    own_choices: Tensor | None
    own_places: Tensor | None

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        options: NetworkOptions | None = None,
        roster: Roster | None = None,
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space, self.roster = (
            observation_space,
            action_space,
            roster,
        )
        options = options or NetworkOptions.parse({})
        if roster is None and (options.agent_ids or options.team in ("sum", "mixer")):
            raise NodeQError("team and agent_ids need a multi-agent environment, under NodeQ.")
        arguments = (
            observation_space,
            action_space,
            options.parameter_map,
            options.action_structure,
            options.pictures,
        )
        self.codec = codec = (
            SharedCodec(roster, *arguments) if roster and options.agent_ids else Codec(*arguments)
        )
        self.options = options = options.resolved(codec)
        self.register_buffer("action_gap", torch.zeros(()))
        self.register_buffer("needs_mask", torch.zeros(()))
        own_choices = torch.tensor(codec.own_choices) if isinstance(codec, SharedCodec) else None
        self.register_buffer("own_choices", own_choices, persistent=False)

        encoder = _build_encoder(observation_space, options)
        self.takes_raw_observations = getattr(encoder, "takes_raw_observations", False)
        scales = options.normalize_observations and not self.takes_raw_observations
        self.normalizer = Normalizer(codec.observations, scales, options.clip_observations)
        self.encoder = encoder
        places = (
            own_readings(codec, options.choice_rank) if options.share_alike else np.zeros((0, 0))
        )
        self.register_buffer("own_places", torch.tensor(places) if places.size else None, False)
        size, width = self._encoded_size(), options.width or 0
        agents = len(roster.members) if roster else 0
        self.identity = nn.Embedding(agents, _IDENTITY_SIZE) if options.agent_ids else None
        self.memory = Memory(size, codec.actions.shape, width // 2) if options.memory else None
        inputs = self.memory.output_size if self.memory else size
        inputs += _IDENTITY_SIZE if self.identity else 0
        self.context = mlp(inputs, size := width, depth=1) if inputs > size else None
        self.curves = Curves(size - places.size, codec.actions, options, places.shape[1])
        self.reward_head = Curves(size, codec.actions, options) if options.reward_head else None
        self.team = Sum() if options.team == "sum" else None
        if roster and options.team == "mixer":
            self.team = Mixer(agents, size, roster.state_size)

    def resized(self, observation_space: spaces.Space) -> "NodeQNetwork":
        """Return a copy for raw observations of other sizes, which the same weights must read."""
        with torch.random.fork_rng(devices=[]):
            copy = NodeQNetwork(observation_space, self.action_space, self.options, self.roster)
        try:
            copy.load_state_dict(self.state_dict())
        except RuntimeError:
            raise NodeQError("The environment's observations do not fit the policy.") from None
        return copy

    @torch.no_grad()
    def _encoded_size(self) -> int:
        blocks = self.codec.observations.blocks
        self.encoder.eval()
        features = self._encode({name: torch.zeros(2, each.size) for name, each in blocks.items()})
        self.encoder.train()
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            raise NodeQError("An encoder must return one tensor of shape [batch, features].")
        return features.shape[1]

    def _encode(self, seen: Seen) -> Tensor:
        observations, scaled = self.codec.observations, self.normalizer(seen)
        features = self.encoder(observations.unflatten(scaled))
        if self.own_places is None:
            return features
        plain = [scaled[name] for name, each in observations.blocks.items() if not each.is_picture]
        own = torch.cat(plain, dim=1).index_select(1, self.own_places.flatten())
        return torch.cat([features, own], dim=1)

    def recall(self, seen: Seen) -> tuple[Tensor, Tensor | None]:
        """Return [B, F] features and, if there is memory, its next state."""
        if self.context is None:
            return self._encode(seen), None
        blocks = self.codec.observations.blocks
        features, state = self._encode({name: seen[name].flatten(0, -2) for name in blocks}), None
        if self.memory is not None:
            features, state = self.memory(features, seen)
        if self.identity is not None:
            features = torch.cat([features, self.identity(_agents(seen))], dim=1)
        return self.context(features), state

    def features(self, seen: Seen) -> Tensor:
        """Return the [B, F] features that the curves start from, ending with any own readings."""
        return self.recall(seen)[0]

    def legal(self, seen: Seen) -> Tensor | None:
        """Return [B, P, K] flags of the choices that the mask and the agent's own space allow."""
        if self.own_choices is None:
            return seen.get(LEGAL)
        own = self.own_choices[_agents(seen)]
        return own & seen[LEGAL] if LEGAL in seen else own

    def forward(self, seen: Seen, choice: Tensor, parameters: Tensor) -> Solution:
        """Return [B] Q of [B, P] choices with [B, P, D] parameters; unused ones must be zero.

        Given the rows of whole teams, it returns each team's Q.
        """
        return self.solve(self.features(seen), seen, choice, parameters)

    def solve(self, features: Tensor, seen: Seen, choice: Tensor, parameters: Tensor) -> Solution:
        """Like `forward`, from the [B, F] features of `seen`."""
        q, error = self.curves(features, choice, parameters)
        return Solution(self.mixed(q, features, seen), error)

    def mixed(self, q: Tensor, features: Tensor, seen: Seen) -> Tensor:
        """Return each team's Q if `seen` holds teams, or else the agents' own `q`."""
        return self.team(q, features, seen) if self.team is not None and PRESENT in seen else q

    @torch.no_grad()
    def select(self, seen: Seen, perturbation: Perturbation | None = None) -> Selection:
        """Return the best legal action, or a `perturbation` of it."""
        return self.curves.best(self.features(seen), self.legal(seen), perturbation)

    @torch.inference_mode()
    def act(
        self, columns: Columns, perturbation: Perturbation | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `select`, from and to arrays: [B, P] choices and [B, P, D] parameters.

        The state of any memory is advanced in place, in `columns`.
        """
        if LEGAL in columns and not columns[LEGAL].any(axis=2).all():
            raise NodeQError(
                "The action_mask allows no choice. Keep one legal, such as a no-op, or end the "
                "episode."
            )
        seen = as_tensors(columns)
        features, state = self.recall(seen)
        if state is not None:
            seen[STATE].copy_(state)
        choices, parameters, _ = self.curves.best(features, self.legal(seen), perturbation)
        return choices.numpy(), parameters.numpy()


def _agents(seen: Seen) -> Tensor:
    """Return the [B] numbers of the agents whose features are read."""
    return seen[AGENT].gather(1, seen[READ_AT]).flatten() if READ_AT in seen else seen[AGENT]


def _build_encoder(space: spaces.Space, options: NetworkOptions) -> nn.Module:
    if options.encoder is None:
        assert options.width is not None
        return DefaultEncoder(space, options.width, options.depth, options.pictures)
    encoder_class = resolve_class(options.encoder, nn.Module, {})
    return construct(encoder_class, "encoder_config", space, **options.encoder_config)
