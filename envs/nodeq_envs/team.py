"""What the PettingZoo tasks have in common."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.canvas import Frame

Observation = NDArray[np.float32]
Infos = dict[str, dict[str, Any]]
#: What a Parallel task's `step` returns.
Outcomes = tuple[dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], Infos]


def identical_agents(
    count: int, observations: spaces.Space, actions: spaces.Space
) -> dict[str, tuple[spaces.Space, spaces.Space]]:
    """Returns a copy of the spaces for each agent, so that they can be seeded apart."""
    return {f"agent_{index}": copy.deepcopy((observations, actions)) for index in range(count)}


class TeamTask:
    """Names, spaces, seeding and render mode of a team.

    Args:
        agent_spaces: Each agent's observation space and action space.
        render_mode: None, or one of the task's `render_modes`.
    """

    metadata: dict[str, Any]

    def __init__(
        self,
        agent_spaces: Mapping[str, tuple[spaces.Space, spaces.Space]],
        render_mode: str | None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(
                f"render_mode must be None or one of {self.metadata['render_modes']}, "
                f"not {render_mode!r}."
            )
        self.render_mode = render_mode
        self.possible_agents = list(agent_spaces)
        self.agents: list[str] = []
        self.observation_spaces = {agent: pair[0] for agent, pair in agent_spaces.items()}
        self.action_spaces = {agent: pair[1] for agent, pair in agent_spaces.items()}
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
