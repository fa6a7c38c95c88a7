"""One agent's side of the delay wrapper: its spaces and its pending action."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from nodeq_envs.delay.actions import Action, DelayActions
from nodeq_envs.delay.masks import find_mask


class Player:
    """Plays an agent's delayed action step by step. It is given the undelayed spaces.

    Attributes:
        has_pending_action: Whether the latest decision has yet to take effect.
        observes_mask: Whether the observation holds an action mask.
        steps_played: The steps since the latest decision.
    """

    def __init__(
        self,
        *,
        name: Hashable,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        idle_action: int | None,
        max_delay: float,
        hold: bool,
    ) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise TypeError(f"Delays need Discrete actions, but {name} has {action_space}.")
        if idle_action is None or idle_action not in action_space:
            raise ValueError(f"The idle action of {name}, {idle_action}, is not in {action_space}.")
        self._name = name
        self.observes_mask = find_mask(observation_space) is not None
        self._first_action = int(action_space.start)
        self._idle_choice = int(idle_action) - self._first_action
        self._actions = DelayActions(int(action_space.n), max_delay)
        self._hold = hold
        self.action_space = self._actions.new_space()
        self.observation_space = self._extended(observation_space) if hold else observation_space
        self.reset()

    def reset(self) -> None:
        self.has_pending_action = False
        self.steps_played = 0
        self._waiting_choice = self._idle_choice

    def commit(self, action: Action, rounding: np.random.Generator) -> None:
        """Takes a decision, rounding its delay at random so as to keep the mean."""
        self._pending_choice, delay = self._actions.decode(action)
        whole, fraction = divmod(delay, 1.0)
        self._steps_to_wait = int(whole) + (rounding.random() < fraction)
        self.has_pending_action = True
        self.steps_played = 0

    def next_action(self, mask: NDArray[np.int8] | None) -> int | None:
        """Returns the wrapped environment's action for this step, or None to decide again."""
        can_play = mask is None or mask[self._pending_choice]
        if mask is not None and not mask[self._waiting_choice]:
            self._waiting_choice = self._idle_choice
        can_wait = mask is None or mask[self._waiting_choice]
        self.has_pending_action = bool(can_wait) and self.steps_played < self._steps_to_wait
        if can_play and not self.has_pending_action:
            choice = self._pending_choice
            if self._hold:
                self._waiting_choice = choice
        elif can_wait:
            choice = self._waiting_choice
        elif self.steps_played:
            return None
        else:
            raise ValueError(
                f"{self._name} took choice {self._pending_choice}, which is masked, and cannot "
                "wait, since its idle action is masked too."
            )
        self.steps_played += 1
        return self._first_action + choice

    def flags(self, mask: ArrayLike) -> NDArray[np.int8]:
        """Returns a mask as `Discrete.sample` takes it: one 0 or 1 for each choice."""
        flags = (np.ravel(mask) != 0).astype(np.int8)
        if len(flags) != self._actions.num_choices:
            raise ValueError(
                f"The action_mask of {self._name} has {len(flags)} entries, but it has "
                f"{self._actions.num_choices} actions."
            )
        return flags

    def extend(self, observation: Any) -> Any:
        """Returns the observation with the held action, if actions are held."""
        if not self._hold or observation is None:
            return observation
        if isinstance(self.observation_space, spaces.Dict):
            return {"observation": observation, "held_action": self._waiting_choice}
        one_hot = np.arange(self._actions.num_choices) == self._waiting_choice
        return np.concatenate((observation, one_hot), dtype=self.observation_space.dtype)

    def _extended(self, space: spaces.Space) -> spaces.Space:
        size = self._actions.num_choices
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            return spaces.Dict(observation=space, held_action=spaces.Discrete(size))
        low = np.pad(space.low, (0, size), constant_values=0)
        high = np.pad(space.high, (0, size), constant_values=1)
        return spaces.Box(low, high, dtype=low.dtype.type)
