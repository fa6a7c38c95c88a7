"""MPE's simple_spread with continuous actions, and RLlib's PPO on it with one shared policy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.policy.policy import PolicySpec

ENV, POLICY = f"{__name__}:make", "shared"


def make() -> Any:
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env(continuous_actions=True)


def ppo_config() -> PPOConfig:
    tune.register_env("spread", lambda _: ParallelPettingZooEnv(make()))
    config, env = PPOConfig().environment("spread", clip_actions=True), make()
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
