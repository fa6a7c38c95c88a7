"""Gives any discrete-action PettingZoo environment an intentional-delay parameter."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseWrapper, parallel_to_aec

from nodeq_envs.delay.masks import MASK_KEY, find_mask
from nodeq_envs.delay.player import Player


def with_delay(
    env: AECEnv | ParallelEnv,
    max_delay: float,
    idle_action: int | Mapping[Any, int] = 0,
    *,
    hold: bool = False,
) -> "IntentionalDelay":
    """Lets each agent of `env` delay its actions. `IntentionalDelay` has the details.

    The result is an AEC environment even if `env` is Parallel, since agents that wait for
    different times no longer decide together.
    """
    turn_based = parallel_to_aec(env) if isinstance(env, ParallelEnv) else env
    return IntentionalDelay(turn_based, max_delay, idle_action, hold=hold)


class IntentionalDelay(BaseWrapper):
    """An AEC environment in which an agent picks an action and how long to wait before it.

    Delays count the agent's own steps in the wrapped environment. With a delay of `n` the agent
    idles for `n` steps, plays its action on the next, and only then is selected again. It never
    decides with an action of its own pending, so its observation needs no queue. Other agents'
    pending actions stay hidden, like the rest of their plans.

    Observation:
        The wrapped environment's. With `hold` the held action affects what happens next, so it is
        observed too: one-hot at the end of a flat Box, and for any other space as
        `{"observation": ..., "held_action": ...}`.

    Action:
        `Tuple(Discrete(K), Tuple(Box, ...))`: the index of one of the agent's `K` actions, and
        that action's delay, clipped to `[0, max_delay]`. A delay of 2.3 lasts 3 steps with
        probability 0.3 and otherwise 2, so expected returns are continuous in it. `reset` seeds
        this rounding.

    Masks:
        An `action_mask` anywhere in the wrapped observation or info stays where it is, and is also
        the selected agent's `info["action_mask"]`. No masked action is ever played. One that is
        masked when due is dropped, and the agent waits for that step. A masked held action gives
        way to the idle action. If that is masked too the agent cannot wait, so it plays its
        pending action early or, failing that, is selected again.

    Reward:
        `last()` gives the undiscounted sum of the agent's rewards since its previous decision.

    Info:
        The wrapped environment's, with `duration` set to the steps that the agent has played
        since its previous decision: the rounded delay plus one, unless a mask or the episode's end
        cut the wait short.

    End:
        As in the wrapped environment. An action that is still pending is dropped.

    Args:
        env: An AEC environment whose action spaces are `Discrete`.
        max_delay: The longest delay, in steps.
        idle_action: What a waiting agent plays: one action for all, or one per agent.
        hold: Whether a waiting agent repeats its previous action instead. `idle_action` then
            serves until its first action.
    """

    def __init__(
        self,
        env: AECEnv,
        max_delay: float,
        idle_action: int | Mapping[Any, int] = 0,
        *,
        hold: bool = False,
    ) -> None:
        if not isinstance(env, AECEnv):
            raise TypeError(f"Expected a PettingZoo environment, not {type(env).__name__}.")
        if not 0 < max_delay < math.inf:
            raise ValueError(f"max_delay must be positive and finite, not {max_delay!r}.")
        super().__init__(env)
        self.metadata = {
            **getattr(env, "metadata", {}),
            "is_parallelizable": False,
            "discount_by_duration": True,
            "reward_timing": "spread",
            "parameter_map": "in_order",
        }
        self._max_delay = float(max_delay)
        self._idle_action = idle_action
        self._hold = hold
        self._rounding = np.random.default_rng()
        self._players: dict[Hashable, Player] = {}
        # Refuses unsuitable agents now. Those that are not announced are checked when they join.
        for agent in getattr(env, "possible_agents", ()):
            self._player(agent)

    @property
    def action_spaces(self) -> dict[Any, spaces.Space]:
        return {agent: player.action_space for agent, player in self._players.items()}

    @property
    def observation_spaces(self) -> dict[Any, spaces.Space]:
        return {agent: player.observation_space for agent, player in self._players.items()}

    def action_space(self, agent: Hashable) -> spaces.Space:
        return self._player(agent).action_space

    def observation_space(self, agent: Hashable) -> spaces.Space:
        return self._player(agent).observation_space

    def observe(self, agent: Hashable) -> Any:
        return self._player(agent).extend(self.env.observe(agent))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        if seed is not None:
            # A child stream, or the rounding would repeat the wrapped environment's own draws.
            (self._rounding,) = np.random.default_rng(seed).spawn(1)
        for player in self._players.values():
            player.reset()
        self._cumulative_rewards: dict[Hashable, float] = {}
        self._publish({})

    def step(self, action: Any) -> None:
        agent = self.env.agent_selection
        earned: dict[Hashable, float] = {}
        if self._is_done(agent):
            self._play(action, earned)
        else:
            self._player(agent).commit(action, self._rounding)
        while self.env.agents and self._is_committed(due := self.env.agent_selection):
            move = self._player(due).next_action(self._mask(due))
            if move is not None:
                self._play(move, earned)
        self._cumulative_rewards[agent] = 0.0
        self._publish(earned)

    def _is_done(self, agent: Hashable) -> bool:
        return self.env.terminations[agent] or self.env.truncations[agent]

    def _is_committed(self, agent: Hashable) -> bool:
        return self._player(agent).has_pending_action and not self._is_done(agent)

    def _mask(self, agent: Hashable) -> NDArray[np.int8] | None:
        """Returns one flag for each of the agent's choices, if the wrapped game has a mask."""
        player = self._player(agent)
        mask = find_mask(self.env.observe(agent)) if player.observes_mask else None
        if mask is None:
            mask = find_mask(self.env.infos[agent])
        return None if mask is None else player.flags(mask)

    def _play(self, action: int | None, earned: dict[Hashable, float]) -> None:
        self.env.step(action)
        for agent, reward in self.env.rewards.items():
            earned[agent] = earned.get(agent, 0.0) + reward

    def _publish(self, earned: dict[Hashable, float]) -> None:
        """Updates the dictionaries that `last()` reads, for the agents that are present now."""
        self.rewards = {agent: earned.get(agent, 0.0) for agent in self.env.agents}
        self._cumulative_rewards = {
            agent: self._cumulative_rewards.get(agent, 0.0) + reward
            for agent, reward in self.rewards.items()
        }
        self.infos = {
            agent: {**self.env.infos[agent], "duration": float(self._player(agent).steps_played)}
            for agent in self.env.agents
        }
        if self.env.agents and (mask := self._mask(self.env.agent_selection)) is not None:
            self.infos[self.env.agent_selection][MASK_KEY] = mask

    def _player(self, agent: Hashable) -> Player:
        if agent not in self._players:
            idle = self._idle_action
            self._players[agent] = Player(
                name=agent,
                observation_space=self.env.observation_space(agent),
                action_space=self.env.action_space(agent),
                idle_action=idle.get(agent) if isinstance(idle, Mapping) else idle,
                max_delay=self._max_delay,
                hold=self._hold,
            )
        return self._players[agent]
