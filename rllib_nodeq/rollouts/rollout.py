"""Playing episodes side by side, one forward pass per policy: for training, scores and plots."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rllib_nodeq.rollouts.actors import Actor
from rllib_nodeq.rollouts.adapters import Agent
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.episode import Episode, Seat
from rllib_nodeq.rollouts.watchdog import Watchdog

MAX_EPISODE_STEPS = 100_000


def evaluation_seeds(seed: int) -> Iterator[int]:
    """Yield one seed per episode. None of them is a training seed, as those lie below 2**31."""
    rng = np.random.default_rng(seed)
    while True:
        yield from rng.integers(2**31, 2**32, 1024).tolist()


def _raise(index: int, error: Exception) -> None:
    raise error


class Rollout:
    """Keeps an episode running in each of `copies`.

    Args:
        copies: The environments.
        begin: Returns a copy's next episode, not yet started, and its seed.
        on_failure: Called with a copy's index and what it raised. Its episode is dropped.
        watchdog: Times the environments' calls.
    """

    def __init__(
        self,
        copies: Copies,
        begin: Callable[[int], tuple[Episode, int]],
        on_failure: Callable[[int, Exception], None] = _raise,
        watchdog: Watchdog | None = None,
    ) -> None:
        copies.abandon_episodes()
        self._copies, self._begin, self._on_failure = copies, begin, on_failure
        self._watchdog = watchdog or Watchdog(None)
        self._running: dict[int, Episode] = {}
        self._unstarted: dict[int, tuple[Episode, int]] = {}
        self._next_copy = 0

    @property
    def running_steps(self) -> int:
        """The steps that the running episodes have taken."""
        return sum(episode.length for episode in self._running.values())

    def step(self, most: int) -> list[Episode]:
        """Step up to `most` copies, taking turns, or all if they are in lockstep. Return theirs."""
        width = len(self._copies)
        count = width if self._copies.in_lockstep else min(most, width)
        indices = sorted((self._next_copy + offset) % width for offset in range(count))
        self._next_copy = (self._next_copy + count) % width
        return self._step([each for each in map(self._episode, indices) if each])

    def play(self, episodes: int, max_steps: int) -> Iterator[Episode]:
        """Yield the first `episodes` episodes that start, as they end or reach `max_steps`.

        Every one of them is played out, so short ones are not favoured.
        """
        counted: set[Episode] = set()
        in_lockstep = self._copies.in_lockstep
        while (episodes or counted) and not self._watchdog.is_hurried:
            for index in range(len(self._copies)):
                if index not in self._running and (episodes or in_lockstep):
                    episode = self._episode(index)
                    if episode and episodes:
                        episodes -= 1
                        counted.add(episode)
            for episode in self._step([self._running[i] for i in sorted(self._running)]):
                if episode in counted and (episode.done or episode.length >= max_steps):
                    counted.remove(episode)
                    if not in_lockstep:
                        self._running.pop(episode.copy, None)
                    yield episode
            if in_lockstep and not counted and len(self._running) == len(self._copies):
                self._abandon()

    def _episode(self, index: int) -> Episode | None:
        """Return a copy's running episode, or a new one if it can start now."""
        if index in self._running:
            return self._running[index]
        is_waiting = index in self._unstarted
        episode, seed = self._unstarted.pop(index) if is_waiting else self._begin(index)
        try:
            with self._watchdog:
                turns = self._copies.reset(index, seed)
        except Exception as error:
            self._fail(index, error)
            return None
        if turns is None:
            self._unstarted[index] = episode, seed
            return None
        episode.start(turns)
        if episode.observer:
            episode.observer(episode, None)
        self._running[index] = episode
        return episode

    def _step(self, episodes: list[Episode]) -> list[Episode]:
        actions = decide(episodes)
        with self._watchdog:
            results = self._copies.step(actions)
        stepped = []
        for index, result in results.items():
            if isinstance(result, Exception):
                self._fail(index, result)
                if self._copies.in_lockstep:
                    return []
                continue
            episode = self._running[index]
            episode.advance(*result)
            if episode.observer:
                episode.observer(episode, actions[index])
            if episode.done:
                del self._running[index]
            stepped.append(episode)
        return stepped

    def _fail(self, index: int, error: Exception) -> None:
        self._running.pop(index, None)
        if self._copies.in_lockstep:
            self._abandon()
        self._on_failure(index, error)

    def _abandon(self) -> None:
        self._running.clear()
        self._copies.abandon_episodes()


def decide(episodes: list[Episode]) -> dict[int, dict[Agent, Any]]:
    """Return the waiting agents' actions, by the index of their environment."""
    waiting: defaultdict[Actor, list[tuple[Agent, Seat]]] = defaultdict(list)
    for episode in episodes:
        for agent in episode.waiting:
            seat = episode.seats[agent]
            waiting[seat.actor].append((agent, seat))
    actions: dict[int, dict[Agent, Any]] = {episode.copy: {} for episode in episodes}
    for actor, group in waiting.items():
        chosen = actor.decide([seat for _, seat in group])
        for (agent, seat), action in zip(group, chosen, strict=True):
            actions[seat.copy][agent] = action
    return actions
