"""The reference on Mars: a classifier trained on true obstacle labels, then an exact planner."""

from typing import Any

import numpy as np
import torch

import nodeq_envs
from nodeq_envs.planning.grid import Grid, expert_path
from rllib_nodeq.nn.vin import GridTask
from rllib_nodeq.nn.vin.perception import eyes
from rllib_nodeq.rollouts.summary import episode_seeds

_PEAK_LR = 0.006


def train_classifier(config: Any) -> torch.nn.Module:
    """Train the VIN's own picture network, on the patches and with the budget of `config`."""
    options, env = config.options, config.make_env()
    torch.manual_seed(options.seed)
    pictures, labels = [], []
    for index in range(options.maps):
        pictures.append(env.reset(seed=None if index else options.seed)[0]["map"])
        labels.append(env.grid.blocked[None])
    inputs, targets = (torch.from_numpy(np.array(each)) for each in (pictures, labels))
    network = eyes(GridTask.of(env.observation_space, env.action_space), outputs=1)
    optimizer = torch.optim.Adam(network.parameters())
    updates = options.total_steps // options.maps_per_batch
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _PEAK_LR, updates, pct_start=0.05)
    for picks in torch.randint(len(inputs), (updates, options.maps_per_batch)):
        logits = network(inputs[picks].float())
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(
            logits, targets[picks].float()
        ).backward()
        optimizer.step()
        schedule.step()
    return network


@torch.inference_mode()
def success_rates(
    network: torch.nn.Module, env_config: dict[str, Any], episodes: int, seed: int
) -> dict[str, float]:
    """Score shortest paths around likely obstacles, and paths that minimise the risk as well."""
    env = nodeq_envs.make("nodeq/MarsRover-v0", **env_config, split="test")
    successes = {"threshold": 0, "risk": 0}
    for each in episode_seeds(seed, episodes):
        for name in successes:
            observation, _ = env.reset(seed=each)
            logits = network(torch.from_numpy(observation["map"])[None].float())[0, 0].double()
            # A likely obstacle is a last resort, so that a plan always exists.
            risk = 1e4 * (logits > 0) if name == "threshold" else 100 * logits.exp().log1p()
            grid = Grid(1 + risk.numpy().astype(float), env.rules)
            moves = grid.optimal_moves(grid.distances(tuple(observation["goal"])))
            for cell in expert_path(moves, tuple(observation["position"]))[:-1]:
                _, _, terminated, truncated, info = env.step(moves[:, *cell].argmax())
                if terminated or truncated:
                    successes[name] += info["is_success"]
                    break
    return {name: count / episodes for name, count in successes.items()}
