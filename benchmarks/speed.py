"""Training throughput beside stock RLlib DQN and a bare PyTorch loop; start-up; acting.

Usage: python -m benchmarks.speed
"""

import copy
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig

import nodeq_envs
from benchmarks.binning import binned
from benchmarks.tables import markdown
from rllib_nodeq import NodeQConfig, start_ray
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.node.trainer import QTrainer, TrainerOptions
from rllib_nodeq.rollouts.exploration import Exploration
from rllib_nodeq.run_folder import STEPS

PLATFORM = "nodeq/Platform-v0"
ENVS, BATCH, STEPS_PER_UPDATE, ROUNDS = 16, 128, 4, 5


def bare_loop() -> Callable[[], int]:
    """Return a function that trains our network for a while with no framework around it."""
    envs = [nodeq_envs.make(PLATFORM) for _ in range(ENVS)]
    network = NodeQNetwork(envs[0].observation_space, envs[0].action_space)
    trainer, rng = (
        QTrainer(network, copy.deepcopy(network), TrainerOptions()),
        np.random.default_rng(0),
    )
    rows = np.array([env.reset(seed=0)[0] for env in envs])
    names = ("rows", "choice", "parameters", "reward", "discount", "next_rows")
    shapes = (rows.shape[1:], (), (1,), (), (), rows.shape[1:])
    replay = {
        name: np.zeros((50_000, *shape), np.float32)
        for name, shape in zip(names, shapes, strict=True)
    }
    replay["choice"] = replay["choice"].astype(np.int64)
    size = 0

    def train() -> int:
        nonlocal size
        for _ in range(64):
            choices, parameters = network.act(
                rows, Exploration(0.1, 0.05).draw(rng, np.arange(ENVS), 1)
            )
            for i, action in enumerate(network.actions.decode(choices, parameters)):
                following, reward, terminated, truncated, _ = envs[i].step(action)
                values = (
                    rows[i],
                    choices[i],
                    parameters[i],
                    reward,
                    0.99 * (not terminated),
                    following,
                )
                for name, value in zip(names, values, strict=True):
                    replay[name][size] = value
                size += 1
                rows[i] = envs[i].reset()[0] if terminated or truncated else following
            picks = rng.integers(size, size=BATCH * ENVS // STEPS_PER_UPDATE)
            batch = {name: torch.from_numpy(column[picks]) for name, column in replay.items()}
            trainer.train(batch, torch.randn(len(picks), 1), lr=1e-3)
        return size

    return train


def stock_dqn() -> DQNConfig:
    """Stock DQN at our batch size and updates per step, with our width and its cheaper replay."""
    tune.register_env("binned", lambda _: binned(PLATFORM, 16))
    return (
        DQNConfig()
        .environment("binned")
        .env_runners(num_envs_per_env_runner=ENVS, rollout_fragment_length=1)
        .training(
            train_batch_size_per_learner=BATCH,
            training_intensity=BATCH / STEPS_PER_UPDATE,
            num_steps_sampled_before_learning_starts=256,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 50_000},
        )
        .rl_module(model_config={"fcnet_hiddens": [128, 128], "head_fcnet_hiddens": []})
        .reporting(min_sample_timesteps_per_iteration=512, min_time_s_per_iteration=0)
        .debugging(log_sys_usage=False)
    )


def steps_per_second(trainers: dict[str, Callable[[], int]]) -> dict[str, float]:
    """Take turns, so that all meet the same noise. Each trainer returns its total steps."""
    totals = {name: train() for name, train in trainers.items()}
    rates: dict[str, list[float]] = {name: [] for name in trainers}
    for _ in range(ROUNDS):
        for name, train in trainers.items():
            started, before, totals[name] = time.perf_counter(), totals[name], train()
            rates[name].append((totals[name] - before) / (time.perf_counter() - started))
    return {name: statistics.median(values) for name, values in rates.items()}


def timed(action: Callable[[], Any]) -> tuple[Any, str]:
    started = time.perf_counter()
    return action(), f"{time.perf_counter() - started:.2f} s"


def python(*arguments: str) -> str:
    return timed(
        lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    )[1]


def main() -> None:
    torch.set_num_threads(1)
    config = NodeQConfig().environment(PLATFORM).set(seed=0, total_steps=20_000)
    delays = {
        "`nodeq --help`": python("-m", "rllib_nodeq", "--help"),
        "Import `load_policy` (torch)": python("-c", "from rllib_nodeq import load_policy"),
        "Import `NodeQConfig` (torch and RLlib)": python(
            "-c", "from rllib_nodeq import NodeQConfig"
        ),
        "Start Ray": timed(start_ray)[1],
    }
    algos = {}
    algos["NodeQ, `linear`"], delays["`build_algo`"] = timed(config.build_algo)
    algos["NodeQ, `mlp`"] = config.copy().set(field="mlp").build_algo()
    algos["Stock DQN, 16 bins"] = stock_dqn().build_algo()

    trainers = {name: lambda algo=algo: int(algo.train()[STEPS]) for name, algo in algos.items()}
    rates = steps_per_second(trainers | {"Bare loop, `linear`": bare_loop()})
    stock = rates["Stock DQN, 16 bins"]
    print(
        markdown(
            [
                {"Platform": n, "Steps/s": f"{r:,.0f}", "To stock DQN": f"{r / stock:.1f}"}
                for n, r in rates.items()
            ]
        ),
        end="\n\n",
    )

    observation = nodeq_envs.make(PLATFORM).reset(seed=0)[0]
    for name in list(algos)[:2]:
        policy = algos[name].greedy_policy()
        for label, batch in (("`act`", [observation]), ("`act_batch` of 256", [observation] * 256)):
            calls = timeit.repeat(lambda p=policy, b=batch: p.act_batch(b), number=1, repeat=50)
            delays[f"{label}, {name}"] = f"{statistics.median(calls) * 1e3:.2f} ms"
    print(markdown([{"Step": name, "Time": delay} for name, delay in delays.items()]), end="\n\n")

    rows = []
    for agents in (3, 10, 30):
        team = NodeQConfig().environment(
            "nodeq/DelayConsensus-v0", env_config={"num_agents": agents}
        )
        algo = team.set(seed=0, total_steps=50_000).build_algo()
        *_, last = (algo.train() for _ in range(3))
        seconds = {
            "sampling alone": last["timers"]["sampling_seconds"],
            "in all": last["time_this_iter_s"],
        }
        agent_steps = agents * last["env_runners"]["num_env_steps_sampled"]
        rows.append(
            {"Agents": agents}
            | {f"Agent-steps/s, {k}": f"{agent_steps / s:,.0f}" for k, s in seconds.items()}
        )
    print(markdown(rows))


if __name__ == "__main__":
    main()
