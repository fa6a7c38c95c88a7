"""Deciding for many episodes at once, with one forward pass per policy."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rllib_nodeq.errors import EndlessEpisodeError
from rllib_nodeq.rollouts.adapters import Adapter, Agent
from rllib_nodeq.rollouts.episode import Episode, Player
from rllib_nodeq.rollouts.exploration import Exploration

MAX_EPISODE_STEPS = 100_000


def decide(
    episodes: Sequence[Episode], explore: tuple[Exploration, np.random.Generator] | None = None
) -> list[dict[Agent, Any]]:
    """Return each episode's actions, and record the decisions on the agents' trails."""
    requests: defaultdict[str, list[tuple[int, Agent, Player]]] = defaultdict(list)
    for index, episode in enumerate(episodes):
        for agent in episode.waiting:
            player = episode.players[agent]
            requests[player.policy].append((index, agent, player))

    actions: list[dict[Agent, Any]] = [{} for _ in episodes]
    for group in requests.values():
        indices, _, players = zip(*group, strict=True)
        network, detour, explored = players[0].network, None, [False] * len(group)
        if explore is not None:
            exploration, rng = explore
            detour = exploration.draw(rng, np.array(indices), network.actions.max_parameters)
            explored = exploration.persist(rng, detour, [each.repeats for each in players])
        choices, parameters = network.act(np.array([each.row for each in players]), detour)
        decoded = network.actions.decode(choices, parameters)
        decisions = zip(choices.tolist(), parameters, explored, strict=True)
        for (index, agent, player), action, decision in zip(group, decoded, decisions, strict=True):
            actions[index][agent] = action
            if player.trail:
                player.trail.decide(player.row, *decision)
    return actions


def play(
    envs: Sequence[Adapter], episodes: int, start: Callable[[Adapter], Episode], max_steps: int
) -> Iterator[Episode]:
    """Play `episodes` greedy episodes side by side, yielding each one as it ends.

    Every episode that starts is finished, so short ones are not favoured. One that would pass
    `max_steps` is an error, since a greedy policy can go round in a circle for ever.
    """
    running = [start(env) for env in envs[:episodes]]
    unstarted = episodes - len(running)
    while running:
        stepped, running = running, []
        for episode, actions in zip(stepped, decide(stepped), strict=True):
            episode.step(actions)
            if not episode.env.done:
                if episode.length >= max_steps:
                    raise EndlessEpisodeError(max_steps)
                running.append(episode)
                continue
            yield episode
            if unstarted:
                unstarted -= 1
                running.append(start(episode.env))
