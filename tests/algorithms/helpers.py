from pathlib import Path

import numpy as np

from rllib_nodeq import NodeQConfig

AIM = "tests.tasks:Aim"
FIXTURES = Path(__file__).parent.parent / "fixtures"


def quick(env=AIM, env_config=None, **settings):
    """A config small enough to train in about a second."""
    defaults = {"seed": 0, "total_steps": 400, "width": 32, "train_batch_size_per_learner": 64}
    return NodeQConfig().environment(env, env_config=env_config or {}).set(**defaults | settings)


def trained(algo):
    while algo.steps < algo.recipe.options.total_steps:
        algo.train()
    return algo


def flat(state):
    return np.concatenate(
        [np.ravel(array) for module in state.values() for array in module.values()]
    )


def weights(algo):
    """The learner's online and target weights and normalisers, as one vector."""
    return flat(algo.learner_group.get_weights())
