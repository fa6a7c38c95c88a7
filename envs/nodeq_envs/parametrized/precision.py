"""The Precision environment."""

import math
from array import array
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from nodeq_envs.arguments import checked_integer, checked_positive
from nodeq_envs.canvas import AMBER, BLUE, GREY, INK, WHITE, Canvas, faded
from nodeq_envs.parametrized.base import (
    SYMMETRIC,
    UNIT,
    Action,
    Observation,
    Outcome,
    ParametrizedEnv,
    task_metadata,
)

_CHOICES = range(2)
_MOST_DIMS = 6
_DECOY_HEIGHT = 0.6
_DECOY_WIDTH = 0.2
_DECOY_DISTANCE = 0.4
_WRONG_CHOICE_SHARE = 0.7
# Multiples of the golden angle never repeat, so every peak gets a direction of its own.
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Precision(ParametrizedEnv):
    """Hit narrow peaks that move with the state, each beside a broad and lower decoy.

    This task, original to this project, measures how finely a method places its parameters. A
    grid steps over the peaks, and gradient ascent from most places climbs the decoys.

    Actions:
        0. negative, ``dims`` parameters in [0, 1]: the better choice when x < 0.
        1. positive, ``dims`` parameters in [0, 1]: the better choice when x >= 0.

        Parameters are clipped to their range.

    Observation:
        The start values ``x`` and ``y``, each drawn from U(-1, 1).

    Reward:
        For parameter j of choice k, rotate (x, y) by 2 j + k + 1 golden angles to get (s, t). The
        peak is a Gaussian of height 1 and standard deviation ``width``, centred on
        0.5 + 0.4 sin(2 s + t**2 / 2). The decoy has height 0.6 and standard deviation 0.2. Its
        centre is 0.4 above a peak that is below 0.5, and 0.4 below any other. With u[j] the larger
        of the two at the parameter's value, the score is (mean(u) + prod(u)) / 2. The better
        choice earns the score, and the other 0.7 times it.

    Ending:
        Terminates after one decision. It is a success if the better choice was made and every
        u[j] is above 0.6, which no decoy reaches.

    Args:
        dims: The number of parameters of each choice, from 1 to 6.
        width: The standard deviation of the peaks.
        render_mode: ``"rgb_array"`` or None.
    """

    metadata = task_metadata("negative", "positive", fps=1)
    start_ranges = MappingProxyType({"x": SYMMETRIC, "y": SYMMETRIC})
    #: What ``optimal_action`` earns, in every state.
    optimal_return = 1.0

    def __init__(
        self, *, dims: int = 1, width: float = 0.03, render_mode: str | None = None
    ) -> None:
        self.dims = checked_integer("dims", dims, 1, _MOST_DIMS)
        self.width = checked_positive("width", width)
        super().__init__([(UNIT,) * self.dims for _ in _CHOICES], [SYMMETRIC] * 2, render_mode)
        angles = _GOLDEN_ANGLE * np.arange(1, 2 * self.dims + 1).reshape(self.dims, 2).T
        self._rotations: list[list[complex]] = np.exp(1j * angles).tolist()

    def optimal_action(self, observation: ArrayLike) -> Action:
        """Return the member of the action space that earns ``optimal_return``."""
        state = complex(*np.asarray(observation, dtype=np.float32).tolist())
        peaks = tuple(np.array(self._peaks(state, choice), dtype=np.float32) for choice in _CHOICES)
        return _better_choice(state), peaks

    def _peaks(self, state: complex, choice: int) -> list[float]:
        centres = []
        for rotation in self._rotations[choice]:
            rotated = state * rotation
            centres.append(0.5 + 0.4 * math.sin(2 * rotated.real + rotated.imag**2 / 2))
        return _as_float32(centres)

    def _height(self, parameter: float, peak: float) -> float:
        decoy = peak + _DECOY_DISTANCE if peak < 0.5 else peak - _DECOY_DISTANCE
        from_peak, from_decoy = (parameter - peak) / self.width, (parameter - decoy) / _DECOY_WIDTH
        on_peak = math.exp(-0.5 * from_peak * from_peak)
        on_decoy = _DECOY_HEIGHT * math.exp(-0.5 * from_decoy * from_decoy)
        return max(on_peak, on_decoy)

    def _begin(self, start: Mapping[str, float]) -> None:
        self._state = complex(*_as_float32([start["x"], start["y"]]))

    def _decide(self, choice: int, parameters: list[float]) -> Outcome:
        heights = list(map(self._height, parameters, self._peaks(self._state, choice)))
        score = (sum(heights) / self.dims + math.prod(heights)) / 2
        if choice != _better_choice(self._state):
            return Outcome(_WRONG_CHOICE_SHARE * score, terminated=True)
        return Outcome(score, terminated=True, success=min(heights) > _DECOY_HEIGHT)

    def _observe(self) -> Observation:
        return np.array((self._state.real, self._state.imag), dtype=np.float32)

    def _draw(self) -> Canvas:
        """Plot u against the parameter, with a column per choice and a row per parameter."""
        panel, pitch = 1 + 0.3j, 1.1 - 0.36j
        canvas = Canvas(complex(-0.08, self.dims * pitch.imag + 0.3), 2.18 + 0.46j, width=640)
        for choice, name in enumerate(self.metadata["choice_names"]):
            is_better = choice == _better_choice(self._state)
            title = name if is_better else f"{name} (earns {_WRONG_CHOICE_SHARE:.0%})"
            canvas.text(complex(choice * pitch.real + 0.5, 0.38), title, size=14)
            colour = BLUE if is_better else GREY
            for row, peak in enumerate(self._peaks(self._state, choice)):
                corner = complex(choice * pitch.real, row * pitch.imag)
                canvas.box(corner, panel, WHITE)
                values = sorted([peak, *np.linspace(0, 1, 300).tolist()])
                curve = [corner + self._plotted(value, peak) for value in values]
                canvas.polygon([corner, *curve, corner + 1], faded(colour, 0.25))
                canvas.line(curve, colour)
                if self._last_decision is not None and self._last_decision[0] == choice:
                    value = self._last_decision[1][row]
                    marker = corner + self._plotted(value, peak)
                    canvas.line([corner + value, marker], AMBER)
                    canvas.disc(marker, 0.016, AMBER, INK)
        return canvas

    def _plotted(self, parameter: float, peak: float) -> complex:
        return complex(parameter, 0.27 * self._height(parameter, peak))


def _better_choice(state: complex) -> int:
    return int(state.real >= 0)


def _as_float32(values: list[float]) -> list[float]:
    """Round to what observations and actions can express, so the optimum is exactly attainable."""
    return array("f", values).tolist()
