"""Our network in a training loop with no framework around it. It imports no Ray."""

import copy
from collections.abc import Callable

import numpy as np
import torch

import nodeq_envs
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.node.trainer import QTrainer, TrainerOptions
from rllib_nodeq.rollouts.exploration import Exploration

ENVS, BATCH, STEPS_PER_UPDATE = 16, 128, 4


def bare_loop(task: str) -> Callable[[], int]:
    """Return a function that trains for 1,024 steps on a task of one parameter, and counts them."""
    torch.set_num_threads(1)
    envs = [nodeq_envs.make(task) for _ in range(ENVS)]
    network = NodeQNetwork(envs[0].observation_space, envs[0].action_space)
    trainer = QTrainer(network, copy.deepcopy(network), TrainerOptions())
    rng, exploration = np.random.default_rng(0), Exploration(0.1, 0.05)
    rows = np.array([env.reset(seed=0)[0] for env in envs])
    shapes = {"rows": rows.shape[1:], "choice": (), "parameters": (1,), "reward": ()}
    shapes |= {"discount": (), "next_rows": rows.shape[1:]}
    replay = {name: np.zeros((50_000, *shape), np.float32) for name, shape in shapes.items()}
    replay["choice"], size = replay["choice"].astype(np.int64), 0

    def train() -> int:
        nonlocal size
        for _ in range(64):
            choices, parameters = network.act(rows, exploration.draw(rng, np.arange(ENVS), 1))
            for i, action in enumerate(network.actions.decode(choices, parameters)):
                following, reward, terminated, truncated, _ = envs[i].step(action)
                discount = 0.99 * (not terminated)
                values = (rows[i], choices[i], parameters[i], reward, discount, following)
                for column, value in zip(replay.values(), values, strict=True):
                    column[size] = value
                size += 1
                rows[i] = envs[i].reset()[0] if terminated or truncated else following
            picks = rng.integers(size, size=BATCH * ENVS // STEPS_PER_UPDATE)
            batch = {name: torch.from_numpy(column[picks]) for name, column in replay.items()}
            trainer.train(batch, torch.randn(len(picks), 1), lr=1e-3)
        return size

    return train
