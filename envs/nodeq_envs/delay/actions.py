"""The action format that all delay tasks share: a choice, and one delay per choice."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Action = tuple[int, Sequence[NDArray[np.float32]]]


class DelayActions:
    """Builds and reads members of `Tuple(Discrete(K), Tuple(Box((1,)), ...))`."""

    def __init__(self, num_choices: int, max_delay: float) -> None:
        self.num_choices = num_choices
        self.max_delay = max_delay

    def new_space(self) -> spaces.Tuple:
        """Returns a fresh space, so that each agent's can be seeded apart."""
        delays = [spaces.Box(0.0, self.max_delay, (1,)) for _ in range(self.num_choices)]
        return spaces.Tuple((spaces.Discrete(self.num_choices), spaces.Tuple(delays)))

    def encode(self, choice: int, delay: float) -> Action:
        """Returns the action that takes `choice` with `delay`; the unused delays are zero."""
        delays = np.zeros((self.num_choices, 1), np.float32)
        delays[choice] = delay
        return choice, tuple(delays)

    def decode(self, action: Action) -> tuple[int, float]:
        """Returns the choice and its delay, clipped to `[0, max_delay]`."""
        try:
            choice, delays = action
            delay = float(delays[choice][0])
        except (TypeError, ValueError, IndexError) as error:
            raise self._refusal(action) from error
        if not 0 <= choice < self.num_choices or math.isnan(delay):
            raise self._refusal(action)
        if not 0.0 <= delay <= self.max_delay:
            delay = min(max(delay, 0.0), self.max_delay)
        return int(choice), delay

    def _refusal(self, action: object) -> ValueError:
        return ValueError(
            f"An action is (choice, delays): an integer from 0 to {self.num_choices - 1}, and "
            f"for each choice an array that holds one number. Got {action!r}."
        )
