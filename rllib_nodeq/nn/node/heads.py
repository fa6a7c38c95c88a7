"""The last layers of g (equation 4): from features to each choice's initial state."""

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.encoders import mlp


class ChoiceHead(nn.Module):
    """A linear map to one code of C numbers for each of K choices. All start at zero.

    Up to `rank` choices have their own weights. More choices are learned mixtures of `rank`
    codes, so that they share experience and a step's cost hardly grows with their number.
    A value of the state itself is added to every code's last entry.
    """

    def __init__(self, inputs: int, num_choices: int, code_size: int, rank: int) -> None:
        super().__init__()
        self.shape = (min(num_choices, rank), code_size)
        self.codes = nn.Linear(inputs, self.shape[0] * code_size)
        self.state_value = nn.Linear(inputs, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.mixtures = None
        if num_choices > rank:
            # Choices start nearly alike, so that untried ones look average rather than lucky.
            mixtures = torch.randn(num_choices, rank) * 0.1 / rank**0.5
            mixtures[:, 0] = 1
            self.mixtures = nn.Parameter(mixtures)

    def _bases(self, features: Tensor) -> Tensor:
        """[B, F] -> [B, R, C]."""
        return self.codes(features).view(-1, *self.shape)

    def every(self, features: Tensor) -> Tensor:
        """[B, F] features -> [B, K, C] codes."""
        codes = self._bases(features)
        codes = codes if self.mixtures is None else self.mixtures @ codes
        return codes + self._level(features)[:, None]

    def chosen(self, features: Tensor, choice: Tensor) -> Tensor:
        """[B, F] features and [B] choices -> [B, C] codes."""
        codes = self._bases(features)
        if self.mixtures is None:
            code = codes.gather(1, choice.view(-1, 1, 1).expand(-1, 1, self.shape[1]))[:, 0]
        else:
            code = (self.mixtures.index_select(0, choice)[:, :, None] * codes).sum(dim=1)
        return code + self._level(features)

    def levels(self, features: Tensor) -> Tensor:
        """[B, F] features -> [B, K] last entries of the codes, without computing the rest."""
        last = slice(self.shape[1] - 1, None, self.shape[1])
        levels = nn.functional.linear(features, self.codes.weight[last], self.codes.bias[last])
        levels = levels if self.mixtures is None else levels @ self.mixtures.T
        return levels + self.state_value(features)

    def _level(self, features: Tensor) -> Tensor:
        return nn.functional.pad(self.state_value(features), (self.shape[1] - 1, 0))


class Handover(nn.Module):
    """Starts a later parameter's leg from the state, the choice and the legs before it."""

    _PARAMETER_GAIN = 8.0  # A few parameters must be heard beside a wide vector of features.

    def __init__(
        self, inputs: int, earlier: int, width: int, num_choices: int, code_size: int, rank: int
    ) -> None:
        super().__init__()
        self.layers = mlp(inputs + earlier + 1, width, depth=1)
        self.head = ChoiceHead(width, num_choices, code_size, rank)

    def forward(self, features: Tensor, choice: Tensor, earlier: Tensor, q: Tensor) -> Tensor:
        """[B, F] features, [B] choices, [B, J] earlier parameters, [B] Q -> [B, C] codes."""
        handed = [features, (earlier - 0.5) * self._PARAMETER_GAIN, q.detach()[:, None]]
        return self.head.chosen(self.layers(torch.cat(handed, dim=1)), choice)
