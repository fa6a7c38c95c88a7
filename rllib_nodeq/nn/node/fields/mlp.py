"""The paper's general vector field."""

import torch
from torch import Tensor, nn

from rllib_nodeq.nn.node.fields.base import VectorField


class MLPField(VectorField):
    """One tanh layer over [h, Q].

    Args:
        latent: The size of h.
        hidden: The number of tanh units.
        autonomous: If False, x joins the state, with x' = 1, and the units start with their
            transitions spread along it.
    """

    _GAIN = 10.0  # Lets weights of ordinary size bend Q within the unit interval.
    _TRANSITION_SLOPE, _SLIDE, _RANDOM_SHARE = 16.0, 0.3, 0.02
    # With a large read-out, pairs need part only a little, so tanh does not cap a bump's height.
    # Parting them faster makes curves rough where the true ones are smooth.
    _READ_OUT, _PARTING = 1.2, 0.02

    def __init__(self, latent: int = 31, hidden: int = 32, autonomous: bool = False) -> None:
        super().__init__()
        self.code_size = latent + 1
        self.autonomous = autonomous
        self.hidden = nn.Linear(self.code_size + (not autonomous), hidden)
        self.output = nn.Linear(hidden, self.code_size)
        with torch.no_grad():
            self.output.weight.zero_()
            self.output.bias.zero_()
            if autonomous:
                # With no clock in the state, h has to start out moving.
                self.output.bias[:-1].normal_()
            else:
                self._start_in_pairs(hidden // 2)

    def _start_in_pairs(self, pairs: int) -> None:
        """Give each place along x two units that cancel, until h moves them apart.

        The curve starts flat, yet h shapes it from the first update. Moving a pair apart raises a
        step, so each coordinate of h also lowers a later pair, to raise one narrow bump. The first
        slides all the places along x, for a peak that moves with the observation. A field that
        must learn all this first lets the policy settle on a broad and lower peak.
        """
        first, second = slice(pairs), slice(pairs, 2 * pairs)
        weight, slope = self.hidden.weight, self._TRANSITION_SLOPE
        weight *= self._RANDOM_SHARE
        steps = torch.eye(*weight[first, 2:-1].shape)
        weight[first, 2:-1] += self._PARTING * (steps - steps.roll(2, dims=0))
        weight[second] = -weight[first]
        weight[:, 0], weight[:, 1], weight[:, -1] = slope, slope * self._SLIDE, 0
        for units, sign in ((first, 1), (second, -1)):
            self.hidden.bias[units] = -slope * torch.linspace(0, 1, pairs)
            self.output.weight[-1, units] = sign * self._READ_OUT

    def forward(self, state: Tensor) -> Tensor:
        """[N, S] state -> [N, S] derivative."""
        return self._change(torch.tanh(self.hidden(state)))

    def initial_state(self, code: Tensor) -> Tensor:
        """[N, C] code -> [h, Q], or [x = 0, h, Q]."""
        return code if self.autonomous else nn.functional.pad(code, (1, 0))

    def _change(self, units: Tensor) -> Tensor:
        """[N, hidden] outputs of the tanh units -> [N, S] derivative."""
        derivative = self.output(units) * self._GAIN
        return derivative if self.autonomous else nn.functional.pad(derivative, (1, 0), value=1.0)

    def _rk4(self, start: Tensor, size: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        from rllib_nodeq.nn.node.fields.units import integrate  # Numba is slow to import.

        # For the units' inputs u, tanh(u) is 2 sigmoid(2u) - 1, which is quicker, and v = 2u obeys
        # v' = sigmoid(v) @ coupling + drift. RK4 commutes with that change of coordinates, and a
        # stage then takes one matrix product instead of two.
        weight, gains = 2 * self.hidden.weight, self.output.weight * (2 * self._GAIN)
        coupling = (weight[:, -self.code_size :] @ gains).T
        rest = self._change(start.new_full((len(weight),), -1.0))
        mean, f_q = integrate(
            2 * self.hidden(start), coupling, weight @ rest, gains[-1], size, steps
        )
        return self._change(2 * mean - 1), f_q + rest[-1]
