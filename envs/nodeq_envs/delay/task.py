"""What the Parallel and the AEC task have in common."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.canvas import Frame
from nodeq_envs.delay.actions import DelayActions

Observation = NDArray[np.float32]


class TeamTask:
    """Names, spaces, seeding and render mode of a team of identical agents."""

    metadata: dict[str, Any]

    def __init__(
        self,
        *,
        num_agents: int,
        observation_space: spaces.Box,
        actions: DelayActions,
        render_mode: str | None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(
                f"render_mode must be None or one of {self.metadata['render_modes']}, "
                f"not {render_mode!r}."
            )
        self.render_mode = render_mode
        self.possible_agents = [f"agent_{index}" for index in range(num_agents)]
        self.agents: list[str] = []
        self.observation_spaces: dict[str, spaces.Space] = {
            agent: copy.deepcopy(observation_space) for agent in self.possible_agents
        }
        self.action_spaces: dict[str, spaces.Space] = {
            agent: actions.new_space() for agent in self.possible_agents
        }
        self.np_random = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def render(self) -> Frame | None:
        """Returns an image of shape `(height, width, 3)`, or None without a render mode."""
        return self._draw() if self.render_mode else None

    def close(self) -> None:
        """Does nothing: the task holds no resources."""

    def _draw(self) -> Frame:
        raise NotImplementedError

    def _begin_episode(self, seed: int | None) -> None:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self.agents = self.possible_agents.copy()

    def _require_episode(self) -> None:
        if not self.agents:
            raise RuntimeError("No episode is running: call reset() before step().")
