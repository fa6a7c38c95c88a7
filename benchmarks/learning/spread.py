"""MPE's simple_spread with continuous actions, and RLlib's PPO on it with one shared policy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.policy.policy import PolicySpec

ENV, POLICY = f"{__name__}:make", "shared"
STEPS, GAMMA = 1_000_000, 0.9
#: NodeQ's, chosen on seed 100 at 150,000 steps. It has as many copies as PPO.
SETTINGS = {
    "team": "sum",
    "total_steps": STEPS,
    "num_envs_per_env_runner": 16,
    "gamma": GAMMA,
    "n_step": 1,
    "lr": 1.5e-3,
    "updates_per_step": 0.05,
    "parameter_noise": [(0, 0.3), (STEPS, 0.1)],
}


def make() -> Any:
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env(continuous_actions=True)


def ppo_config() -> PPOConfig:
    tune.register_env("spread", lambda _: ParallelPettingZooEnv(make()))
    config, env = PPOConfig().environment("spread", clip_actions=True), make()
    # The stock clip would stop the critic's learning at returns of this size. The discount is ours.
    config.training(gamma=GAMMA, lambda_=0.95, vf_clip_param=math.inf)
    shared = PolicySpec(None, env.observation_space("agent_0"), env.action_space("agent_0"))
    return config.multi_agent(policies={POLICY: shared}, policy_mapping_fn=lambda *_, **__: POLICY)


def score(act: Callable[[np.ndarray], list[Any]], episodes: int, seed: int) -> dict[str, float]:
    """Return the mean return of an agent. `act` takes a row for each."""
    env, total = make(), 0.0
    for each in np.random.default_rng(seed).integers(2**31, 2**32, episodes).tolist():
        seen, _ = env.reset(seed=each)
        while env.agents:
            actions = dict(zip(seen, act(np.array(list(seen.values()))), strict=True))
            seen, rewards, *_ = env.step(actions)
            total += np.mean(list(rewards.values()))
    return {"return_mean": float(total / episodes)}
