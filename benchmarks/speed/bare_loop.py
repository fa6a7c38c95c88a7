"""Our network in a training loop with no framework around it. It imports no Ray."""

import copy
from collections.abc import Callable

import numpy as np
import torch

import nodeq_envs
from rllib_nodeq.nn import NetworkOptions, NodeQNetwork
from rllib_nodeq.nn.node.td import Transitions
from rllib_nodeq.nn.node.trainer import QTrainer, Terms, TrainerOptions
from rllib_nodeq.rollouts.exploration import Exploration, Explorer

ENVS, BATCH, STEPS_PER_UPDATE = 16, 128, 4
_SEEN = "observation_float32"


def bare_loop(task: str) -> Callable[[], int]:
    """Return a function that trains for 1,024 steps on a task of one parameter, and counts them."""
    torch.set_num_threads(1)
    envs = [nodeq_envs.make(task) for _ in range(ENVS)]
    options = NetworkOptions.parse({"parameter_map": "in_order"})
    network = NodeQNetwork(envs[0].observation_space, envs[0].action_space, options)
    trainer = QTrainer(network, copy.deepcopy(network), TrainerOptions())
    trainer.optimizer.lr.fill_(1e-3)
    rng, actions = np.random.default_rng(0), network.codec.actions
    explorer, exploration = Explorer(actions.free), Exploration(0.1, 0.05)
    rows = np.array([env.reset(seed=0)[0] for env in envs])
    shapes = (rows.shape[1:], (1,), (1, 1), (), (), rows.shape[1:])
    replay = [np.zeros((50_000, *shape), np.float32) for shape in shapes]
    replay[1], size = replay[1].astype(np.int64), 0

    def train() -> int:
        nonlocal size
        for _ in range(64):
            noise, _ = explorer.draw(exploration, rng, np.arange(ENVS), [[] for _ in envs])
            choices, parameters = network.act({_SEEN: rows}, noise)
            for i, action in enumerate(actions.decode(choices, parameters)):
                following, reward, terminated, truncated, _ = envs[i].step(action)
                discount = 0.99 * (not terminated)
                values = (rows[i], choices[i], parameters[i], reward, discount, following)
                for column, value in zip(replay, values, strict=True):
                    column[size] = value
                size += 1
                rows[i] = envs[i].reset()[0] if terminated or truncated else following
            picks = rng.integers(size, size=BATCH * ENVS // STEPS_PER_UPDATE)
            now, *taken, later = (torch.from_numpy(column[picks]) for column in replay)
            trainer.update(Transitions({_SEEN: now}, *taken, {_SEEN: later}), Terms())
        return size

    return train
