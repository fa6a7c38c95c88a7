"""A recurrent state beside the encoder's features."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

#: Among the columns of observations: the [B, 2 H] state before them, and what else led to them.
STATE, ELAPSED = "memory", "elapsed"
LAST_CHOICE, LAST_PARAMETERS = "last_choice", "last_parameters"
#: In sequences, whose columns are [S, T, ...] and whose state is [S, 2 H]: [S, K] places to read.
READ_AT = "read_at"


class Memory(nn.Module):
    """An LSTM over the features, the last action and its duration.

    Before an agent's first decision its last choice is -1, and all else is 0.

    Attributes:
        time_gain: Brings durations to unit size; 0 if the task reports none.
    """

    time_gain: Tensor
    choices: Tensor

    def __init__(self, features: int, actions: tuple[int, int, int], size: int) -> None:
        super().__init__()
        parts, choices, legs = actions
        self.lstm = nn.LSTM(features + parts * (choices + legs) + 1, size, batch_first=True)
        self.state_size, self.output_size = 2 * size, features + size
        with torch.no_grad():  # Forget gates start open, so that early gradients reach far back.
            self.lstm.get_parameter("bias_hh_l0")[size : 2 * size] += 2
        self.register_buffer("time_gain", torch.zeros(()))
        self.register_buffer("choices", torch.arange(choices), persistent=False)

    def forward(self, features: Tensor, seen: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """[S * T, F] features -> [S * K, F + H] features, and the [S, 2 H] state after all.

        For single observations, T and K are 1.
        """
        state, rows = seen[STATE], len(features)
        inputs = [
            features,
            (seen[LAST_CHOICE][..., None] == self.choices).reshape(rows, -1).to(features.dtype),
            seen[LAST_PARAMETERS].reshape(rows, -1),
            (seen[ELAPSED].reshape(rows, 1) * self.time_gain).clamp(max=10),
        ]
        sequences = torch.cat(inputs, dim=1).unflatten(0, (len(state), -1))
        hidden, cell = (each.contiguous() for each in state[None].chunk(2, dim=2))
        outputs, after = self.lstm(sequences, (hidden, cell))
        both = torch.cat([features.unflatten(0, (len(state), -1)), outputs], dim=2)
        if READ_AT in seen:
            both = both.take_along_dim(seen[READ_AT][..., None], dim=1)
        return both.flatten(0, 1), torch.cat(after, dim=2)[0]
