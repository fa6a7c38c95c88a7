"""Shorthands for starting episodes and playing actions."""

import numpy as np

import nodeq_envs


def started(name, start=None, **kwargs):
    """Return the task ``nodeq/<name>-v0``, seeded and reset."""
    env = nodeq_envs.make(f"nodeq/{name}-v0", **kwargs)
    env.reset(seed=0, options={"start": start})
    return env


def play(env, choice, *parameters):
    """Step with one choice's parameters, in float64. The other choices' are never read."""
    return env.step((choice, {choice: np.array(parameters, dtype=np.float64)}))


def random_steps(env, seed):
    """Yield the results of uniformly random decisions without end, resetting between episodes."""
    rng = np.random.default_rng(seed)
    ranges = [
        list(zip(box.low.tolist(), box.high.tolist(), strict=True)) for box in env.action_space[1]
    ]
    env.reset(seed=seed + 1)
    while True:
        choice = int(rng.random() * len(ranges))
        parameters = [low + (high - low) * rng.random() for low, high in ranges[choice]]
        result = _, _, terminated, truncated, _ = play(env, choice, *parameters)
        yield result
        if terminated or truncated:
            env.reset()
