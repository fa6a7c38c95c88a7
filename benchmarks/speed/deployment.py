"""The time of one decision, from `policy.act` and from the exported file."""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime

from benchmarks.tables import Rows, seconds
from rllib_nodeq import NodeQConfig, export_onnx

_ENV, _OBSERVATIONS = "nodeq/Platform-v0", 2000


def decisions() -> Rows:
    """Time each field on one thread, and count how often the two give the very same action."""
    for field in ("linear", "mlp"):
        yield _measure(field)


def _measure(field: str) -> dict[str, str]:
    algo = NodeQConfig().environment(_ENV).set(seed=0, total_steps=1000, field=field).build_algo()
    algo.train()
    policy = algo.greedy_policy()
    algo.stop()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(policy, file := Path(folder) / "policy.onnx")
        session = onnxruntime.InferenceSession(file.read_bytes(), options)

    env, seen = gym.make(_ENV), []
    observation, _ = env.reset(seed=0)
    env.action_space.seed(0)
    while len(seen) < _OBSERVATIONS:
        seen.append(observation)
        observation, _, *ended, _ = env.step(env.action_space.sample())
        observation = env.reset()[0] if any(ended) else observation
    rows = np.array(seen)
    outputs = zip(
        seen, *session.run(None, {"observation": rows}), policy.act_batch(seen), strict=True
    )
    losses = [
        (policy.q_values(row, best, boxes[best]) - policy.q_values(row, choice, parameters)).item()
        for row, choice, parameters, (best, boxes) in outputs
        if (choice, parameters[0]) != (best, boxes[best][0])
    ]
    inputs = {"observation": rows[:1]}
    return {
        "Field": field,
        "`policy.act`, µs": f"{seconds(lambda: policy.act(seen[0])) * 1e6:.0f}",
        "onnxruntime, µs": f"{seconds(lambda: session.run(None, inputs), 2000) * 1e6:.0f}",
        "Identical actions": f"{_OBSERVATIONS - len(losses):,} of {_OBSERVATIONS:,}",
        "Largest difference in Q": f"{np.abs(losses).max(initial=0):.0e}",
    }
