"""A Gymnasium vector environment as `Copies`, under each of its auto-reset modes."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from rllib_nodeq.rollouts.adapters import SOLE_AGENT, Agent, Turn
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.environments import Description


class VectorCopies(Copies):
    """The copies of `env`, which `make` builds again if it fails. They are seeded once."""

    in_lockstep = True

    def __init__(self, env: VectorEnv, make: Callable[[], VectorEnv]) -> None:
        self._env, self._make = env, make
        self.description = Description.of_vector(env)
        # Gymnasium writes the mode into metadata that every such environment of a task shares.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._ignored_action = env.single_action_space.sample()
        self._starts: dict[int, Turn] | None = None  # Episodes that have begun, unclaimed.

    def __len__(self) -> int:
        return self._env.num_envs

    def env(self, index: int) -> VectorEnv:
        """Return the whole vector environment."""
        return self._env

    def reset(self, index: int, seed: int) -> list[Turn] | None:
        """Claim the episode that a copy has begun, if it has."""
        if self._starts is None:
            self._starts = dict(enumerate(self._first_turns(*self._env.reset(seed=seed))))
        return [self._starts.pop(index)] if index in self._starts else None

    def step(
        self, actions: dict[int, dict[Agent, Any]]
    ) -> dict[int, tuple[list[Turn], bool] | Exception]:
        """Step every copy. Those without an action are being reset by this step."""
        assert self._starts is not None
        space, indices = self._env.single_action_space, range(len(self))
        chosen = [actions[i][SOLE_AGENT] if i in actions else self._ignored_action for i in indices]
        try:
            observations, *outcomes, infos = self._env.step(
                concatenate(space, chosen, create_empty_array(space, len(self)))
            )
        except Exception as error:
            return dict.fromkeys(indices, error)
        results: dict[int, tuple[list[Turn], bool] | Exception] = {}
        ended = np.logical_or(*outcomes[1:])
        for index, turn in enumerate(self._first_turns(observations, infos)):
            if index not in actions:
                self._starts[index] = turn
                continue
            observation, info = turn.observation, turn.info
            if ended[index] and self._mode is AutoresetMode.SAME_STEP:
                self._starts[index] = turn
                observation, info = info["final_obs"], info.get("final_info", {})
            reward, terminated, truncated = (each[index].item() for each in outcomes)
            turn = Turn(SOLE_AGENT, observation, reward, terminated, truncated, info)
            results[index] = [turn], bool(ended[index])
        if self._mode is AutoresetMode.DISABLED and ended.any():
            turns = self._first_turns(*self._env.reset(options={"reset_mask": ended}))
            self._starts |= {int(index): turns[index] for index in np.flatnonzero(ended)}
        return results

    def _first_turns(self, observations: Any, infos: Mapping[str, Any]) -> list[Turn]:
        # A vector environment may write into the same arrays again.
        each = iterate(self._env.observation_space, copy.deepcopy(observations))
        return [Turn(SOLE_AGENT, o, 0.0, False, False, _info(infos, i)) for i, o in enumerate(each)]

    def abandon_episodes(self) -> None:
        """Reset every copy before the next episode."""
        self._starts = None

    def replace(self, index: int) -> None:
        """Build the whole vector environment afresh."""
        with contextlib.suppress(Exception):
            self.close()
        self._env, self._starts = self._make(), None

    def close(self) -> None:
        """Close the vector environment."""
        self._env.close()


def _info(infos: Mapping[str, Any], index: int) -> dict[str, Any]:
    """Return one copy's share of a vector environment's infos."""
    return {
        key: _info(values, index) if isinstance(values, Mapping) else values[index]
        for key, values in infos.items()
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][index])
        if isinstance(values, Mapping) or np.ndim(values)
    }
