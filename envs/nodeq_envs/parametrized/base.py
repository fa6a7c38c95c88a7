"""What all parametrized-action tasks share: spaces, start states and the reading of actions."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from nodeq_envs.arguments import is_finite_number
from nodeq_envs.canvas import Canvas, DrawnEnv, Frame

Interval = tuple[float, float]
Observation = NDArray[np.float32]
#: The chosen index, and one array of parameters for every choice.
Action = tuple[int, Sequence[ArrayLike]]

UNIT: Interval = (0.0, 1.0)
SYMMETRIC: Interval = (-1.0, 1.0)
UNBOUNDED: Interval = (-math.inf, math.inf)


class Outcome(NamedTuple):
    """The result of one decision. ``duration`` is set by tasks whose actions take varying time."""

    reward: float
    terminated: bool = False
    success: bool = False
    duration: int | None = None


def task_metadata(*choice_names: str, fps: int) -> dict[str, Any]:
    """Return the ``metadata`` of a task that renders one frame per decision."""
    metadata = {
        "independent_copies": True,
        "parameter_map": "in_order",
        # The published benchmarks discount each decision alike, however long it takes.
        "discount_by_duration": False,
        "render_modes": ["rgb_array"],
        "render_fps": fps,
    }
    return {**metadata, "choice_names": choice_names} if choice_names else metadata


class ParametrizedEnv(DrawnEnv[Observation, Action], ABC):
    """A task with the action space ``Tuple(Discrete(K), Tuple(Box, ...))``, one Box per choice.

    Only the chosen Box is read. ``reset(options={"start": {...}})`` fixes any of the values named
    in ``start_ranges``; the others are drawn as usual. Every step reports ``info["is_success"]``.

    Args:
        parameter_bounds: For each choice, the range of each of its parameters.
        observation_bounds: The range of each entry of the observation.
        render_mode: ``"rgb_array"`` or None.
    """

    #: The values that define a start state, each with the range it is uniformly drawn from.
    start_ranges: Mapping[str, Interval]
    #: Whether a parameter outside its range is moved to the nearest bound.
    clips_parameters: ClassVar[bool] = True

    def __init__(
        self,
        parameter_bounds: Sequence[tuple[Interval, ...]],
        observation_bounds: Sequence[Interval],
        render_mode: str | None,
    ) -> None:
        super().__init__(render_mode)
        self.observation_space = box(observation_bounds)
        self.action_space = action_space(parameter_bounds)
        self._parameter_bounds = parameter_bounds
        self._last_decision: tuple[int, list[float], Outcome] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin an episode, from ``options["start"]`` if that is given."""
        super().reset(seed=seed)
        draw = self.np_random.random
        start = {
            name: low if low == high else low + (high - low) * draw()
            for name, (low, high) in self.start_ranges.items()
        }
        fixed = options.get("start") if options else None
        if fixed is not None:
            start.update(self._checked_start(fixed))
        self._last_decision = None
        self._begin(start)
        observation = self._observe()
        if fixed is not None and observation not in self.observation_space:
            raise ValueError(f"The start {fixed} lies outside the observation space.")
        return observation, {}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one decision. Horizons are left to Gymnasium's ``TimeLimit``."""
        choice, parameters = read_action(action, self._parameter_bounds, self.clips_parameters)
        outcome = self._decide(choice, parameters)
        self._last_decision = (choice, parameters, outcome)
        info: dict[str, Any] = {"is_success": outcome.success}
        if outcome.duration is not None:
            info["duration"] = outcome.duration
        return self._observe(), outcome.reward, outcome.terminated, False, info

    def _frame(self) -> Frame:
        return self._draw().finish(self._caption())

    @abstractmethod
    def _begin(self, start: Mapping[str, float]) -> None:
        """Set the state from a value for every name in ``start_ranges``."""

    @abstractmethod
    def _decide(self, choice: int, parameters: list[float]) -> Outcome:
        """Advance the state by one decision."""

    @abstractmethod
    def _observe(self) -> Observation:
        """Return a new array that describes the state."""

    @abstractmethod
    def _draw(self) -> Canvas:
        """Draw the state."""

    def _checked_start(self, start: Mapping[str, float]) -> dict[str, float]:
        for name, value in start.items():
            if name not in self.start_ranges:
                known = ", ".join(self.start_ranges)
                raise ValueError(f"Unknown start value {name!r}: this task has {known}.")
            if not is_finite_number(value):
                raise ValueError(f"Start value {name!r} must be a finite number, not {value!r}.")
        return {name: float(value) for name, value in start.items()}

    def _caption(self) -> str:
        if self._last_decision is None:
            return "start"
        choice, parameters, outcome = self._last_decision
        names = self.metadata.get("choice_names")
        caption = names[choice] if names else f"choice {choice}"
        if parameters:
            caption += f" ({', '.join(f'{value:.2f}' for value in parameters)})"
        caption += f"    reward {outcome.reward:.3f}"
        if outcome.terminated:
            caption += "    success" if outcome.success else "    failure"
        return caption


def read_action(
    action: Action, parameter_bounds: Sequence[tuple[Interval, ...]], clip: bool = True
) -> tuple[int, list[float]]:
    """Return the choice and a copy of its parameters as Python floats."""
    choice = int(action[0])
    choices = len(parameter_bounds)
    if not 0 <= choice < choices:
        raise ValueError(f"The choice must be from 0 to {choices - 1}, not {choice}.")
    bounds = parameter_bounds[choice]
    given = np.asarray(action[1][choice], dtype=np.float64)
    if given.shape != (len(bounds),):
        raise ValueError(
            f"Choice {choice} takes parameters of shape ({len(bounds)},), not {given.shape}."
        )
    parameters: list[float] = given.tolist()
    for index, (low, high) in enumerate(bounds):
        value = parameters[index]
        if not low <= value <= high:
            if not math.isfinite(value):
                raise ValueError(f"Parameters must be finite, but choice {choice} got {given}.")
            if clip:
                parameters[index] = low if value < low else high
    return choice, parameters


def box(bounds: Sequence[Interval]) -> spaces.Box:
    """Return the float32 Box with one entry for each range."""
    low, high = np.array(bounds, dtype=np.float32).reshape(-1, 2).T
    return spaces.Box(low, high, dtype=np.float32)


def action_space(parameter_bounds: Sequence[tuple[Interval, ...]]) -> spaces.Space[Any]:
    """Return the space of a choice, and of one Box for each choice."""
    # Copying a Box is far quicker than building one, which matters with a thousand choices.
    templates = {bounds: box(bounds) for bounds in set(parameter_bounds)}
    boxes = [copy.copy(templates[bounds]) for bounds in parameter_bounds]
    return spaces.Tuple((spaces.Discrete(len(boxes)), spaces.Tuple(boxes)))
