"""Training throughput beside stock RLlib DQN and a bare PyTorch loop."""

import statistics
import time
from collections.abc import Callable

from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig

from benchmarks.binning import binned
from benchmarks.speed.bare_loop import BATCH, ENVS, STEPS_PER_UPDATE, bare_loop
from benchmarks.tables import Rows
from rllib_nodeq import NodeQConfig, start_ray
from rllib_nodeq.experiments.run_folder import STEPS

PLATFORM = "nodeq/Platform-v0"
ROUNDS = 5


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
            started, before, totals[name] = time.process_time(), totals[name], train()
            rates[name].append((totals[name] - before) / (time.process_time() - started))
    return {name: statistics.median(values) for name, values in rates.items()}


def throughput() -> Rows:
    start_ray()  # For stock DQN.
    config = NodeQConfig().environment(PLATFORM).set(seed=0, total_steps=20_000)
    algos = {f"NodeQ, `{f}`": config.copy().set(field=f).build_algo() for f in ("linear", "mlp")}
    algos["NodeQ, `linear`, one copy"] = config.copy().set(num_envs_per_env_runner=1).build_algo()
    algos["Stock DQN, 16 bins"] = stock_dqn().build_algo()
    trainers = {name: lambda algo=algo: int(algo.train()[STEPS]) for name, algo in algos.items()}
    rates = steps_per_second(trainers | {"Bare loop, `linear`": bare_loop(PLATFORM)})
    for name, rate in rates.items():
        ratio = rate / rates["Stock DQN, 16 bins"]
        yield {"Platform": name, "Steps/s": f"{rate:,.0f}", "To stock DQN": f"{ratio:.1f}"}


def agents() -> Rows:
    for count in (3, 10, 30):
        team = NodeQConfig().environment(
            "nodeq/DelayConsensus-v0", env_config={"num_agents": count}
        )
        algo = team.set(seed=0, total_steps=50_000).build_algo()
        *_, last = (algo.train() for _ in range(3))
        agent_steps = count * last["env_runners"]["num_env_steps_sampled"]
        yield {
            "Agents": count,
            "Agent-steps/s, sampling": f"{agent_steps / last['timers']['sampling_seconds']:,.0f}",
            "With learning": f"{agent_steps / last['time_this_iter_s']:,.0f}",
        }
