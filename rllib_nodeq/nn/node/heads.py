"""The last layers of g (equation 4): from features to each choice's initial state.

Their results have a row for each part of each action: N = B * P rows, part by part.
"""

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.encoders import mlp
from rllib_nodeq.nn.node.alike import SharedCodes

# Adam moves every weight at one pace, so a head that hears little of each reward wanders far.
_SLOW_GAIN = 0.1


class ChoiceHead(nn.Module):
    """A linear map to one code of C numbers for each of a part's K choices. All start at zero.

    Up to `rank` choices have their own weights. More choices are learned mixtures of `rank`
    codes, so that they share experience and a step's cost hardly grows with their number.
    A value of the state itself is shared out among the parts, in every code's last entry.

    Features are [B, F], or [B, P, F] if each part has its own. If there are `readings`, that many
    of each part, or of a lone part's each choice, follow the F features and feed `SharedCodes`.
    """

    def __init__(
        self, inputs: int, parts: int, choices: int, code_size: int, rank: int, readings: int = 0
    ) -> None:
        super().__init__()
        self.parts, self.shape = parts, (min(choices, rank), code_size)
        self.codes = nn.Linear(inputs, parts * self.shape[0] * code_size)
        self.state_value = nn.Linear(inputs, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        outputs = self.codes.out_features // (parts if parts > 1 else choices)
        self.shared = SharedCodes(inputs, readings, outputs) if readings else None
        self.gain = _SLOW_GAIN if parts > 1 or readings else 1.0
        self.mixtures = None
        if choices > rank:
            # Choices start nearly alike, so that untried ones look average rather than lucky.
            mixtures = torch.randn(choices, rank) * 0.1 / rank**0.5
            mixtures[:, 0] = 1
            self.mixtures = nn.Parameter(mixtures)

    def every(self, features: Tensor) -> Tensor:
        """Features -> [N, K, C] codes."""
        codes = self._bases(features)
        codes = codes if self.mixtures is None else self.mixtures @ codes
        return codes + self._level(features)[:, None]

    def chosen(self, features: Tensor, choice: Tensor) -> Tensor:
        """Features and [N] choices -> [N, C] codes."""
        codes = self._bases(features)
        if self.mixtures is not None:
            code = (self.mixtures.index_select(0, choice)[:, :, None] * codes).sum(dim=1)
        elif self.shape[0] == 1:
            code = codes.squeeze(1)
        else:
            code = codes.gather(1, choice.view(-1, 1, 1).expand(-1, 1, self.shape[1])).squeeze(1)
        return code + self._level(features)

    def levels(self, features: Tensor) -> Tensor:
        """[B, F] features -> [N, K] last entries of the codes."""
        if self.shared is not None:
            levels = self._bases(features)[:, :, -1]
        else:
            last = slice(self.shape[1] - 1, None, self.shape[1])
            levels = nn.functional.linear(features, self.codes.weight[last], self.codes.bias[last])
            levels = (levels if self.gain == 1 else levels * self.gain).view(-1, self.shape[0])
        levels = levels if self.mixtures is None else levels @ self.mixtures.T
        return levels + self._state_value(features)

    def _bases(self, features: Tensor) -> Tensor:
        """Features -> [N, R, C]."""
        if self.shared is not None:
            state, own = _split(features, self.codes.in_features)
            codes = self.shared(state, own).add(self.codes(state), alpha=self.gain)
            return codes.view(-1, *self.shape)
        if features.ndim == 2:
            codes = self.codes(features)
        else:
            weight = self.codes.weight.unflatten(0, (self.parts, -1))
            codes = torch.einsum("bpf,pof->bpo", features, weight).flatten(1) + self.codes.bias
        return (codes if self.gain == 1 else codes * self.gain).reshape(-1, *self.shape)

    def _state_value(self, features: Tensor) -> Tensor:
        """Features -> [N, 1]."""
        if self.shared is not None:
            features, _ = _split(features, self.codes.in_features)
        value = self.state_value(features)
        if self.parts == 1:
            return value
        return (value / self.parts**0.5).flatten(1).expand(-1, self.parts).reshape(-1, 1)

    def _level(self, features: Tensor) -> Tensor:
        return nn.functional.pad(self._state_value(features), (self.shape[1] - 1, 0))


class Handover(nn.Module):
    """Starts a later parameter's leg from the state, the choice and the legs before it."""

    _PARAMETER_GAIN = 8.0  # A few parameters must be heard beside a wide vector of features.

    def __init__(self, inputs: int, readings: int, earlier: int, width: int, *head: int) -> None:
        super().__init__()
        self._sizes = inputs, readings
        self.layers = mlp(inputs + readings + earlier + 1, width, depth=1)
        self.head = ChoiceHead(width, *head)

    def forward(self, features: Tensor, choice: Tensor, earlier: Tensor, q: Tensor) -> Tensor:
        """[B, F] features, [N] choices, [N, J] earlier parameters, [N] Q -> [N, C] codes."""
        handed = [(earlier - 0.5) * self._PARAMETER_GAIN, q.detach()[:, None]]
        if self._sizes[1]:
            features, own = _split(features, self._sizes[0])
            own = own.reshape(len(choice), -1, self._sizes[1])
            if self.head.parts == 1:
                own = own.gather(1, choice[:, None, None].expand(-1, 1, self._sizes[1]))
            handed.append(own[:, 0])
        if self.head.parts == 1:
            return self.head.chosen(self.layers(torch.cat([features, *handed], dim=1)), choice)
        # The features' share of the layer is the same for every part.
        linear, size = self.layers[0], features.shape[1]
        shared, own = linear.weight.split([size, linear.in_features - size], dim=1)  # type: ignore
        inputs = torch.cat(handed, dim=1).unflatten(0, (len(features), -1)) @ own.T
        inputs = inputs + (features @ shared.T + linear.bias)[:, None]
        return self.head.chosen(self.layers[1:](inputs), choice)


def _split(features: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """[B, F + G * R] -> [B, F] features of the whole state, and [B, G * R] own readings."""
    state, own = features.split([size, features.shape[1] - size], dim=1)
    return state, own
