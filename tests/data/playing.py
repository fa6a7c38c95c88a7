"""Turning an environment into steps, as an env runner does."""

import itertools

import numpy as np

from rllib_nodeq.rollouts.actors import ExploringActor
from rllib_nodeq.rollouts.episode import Episode, Seat
from rllib_nodeq.rollouts.exploration import Exploration
from rllib_nodeq.rollouts.opening import open_copies
from rllib_nodeq.rollouts.rollout import Rollout
from tests.nn.random_networks import random_network


def played(make, episodes=1, copies=1, epsilon=0.0, observer=None, repeat=1, **options):
    """Return each agent's codec and steps, and the episodes that were played out."""
    opened = open_copies(lambda _: make(), lambda _: copies)
    actors, keys = {}, itertools.count()
    for agent, (observations, actions) in opened.description.spaces.items():
        actors[agent] = actor = ExploringActor(random_network(actions, observations, **options))
        actor.exploration, actor.rng = (
            Exploration(epsilon, 0.0, 0.0, repeat),
            np.random.default_rng(0),
        )

    def begin(copy):
        key = next(keys)
        episode = Episode(key, copy, lambda agent: Seat(agent, actors[agent], copy=copy))
        episode.observer = observer
        return episode, key

    ended = list(Rollout(opened, begin).play(episodes, max_steps=1000))
    opened.close()
    return {agent: (each.network.codec, each.steps.take()) for agent, each in actors.items()}, ended
