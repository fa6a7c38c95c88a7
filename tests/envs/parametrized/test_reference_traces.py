"""Replay episodes that were recorded from the original programs with noise off."""

import json
import os
from pathlib import Path

import pytest

import nodeq_envs
from tests.envs.parametrized.actions import play

TASKS = {
    "platform": ("nodeq/Platform-v0", {"noise": False}),
    "goal": ("nodeq/Goal-v0", {"noise": False}),
    "moving": ("nodeq/Moving-v0", {}),
    "sliding": ("nodeq/Sliding-v0", {}),
    "catch_point": ("nodeq/CatchPoint-v0", {}),
    "hard_move": ("nodeq/HardMove-v0", {}),
}


def close_to(reference):
    return pytest.approx(reference, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("domain", TASKS)
def test_task_reproduces_the_original_program(domain):
    folder = os.environ.get("NODEQ_REFERENCE_DATA")
    if not folder:
        pytest.skip("NODEQ_REFERENCE_DATA is unset, so there are no reference traces")
    lines = (Path(folder) / "traces" / f"{domain}.jsonl").read_text().splitlines()
    assert lines
    env_id, kwargs = TASKS[domain]

    for episode in map(json.loads, lines):
        start, size = episode["start"], len(episode["obs0"])
        env = nodeq_envs.make(env_id, **kwargs, **({"n": start["n"]} if "n" in start else {}))
        observation, _ = env.reset(options={"start": start})
        assert observation[:size].tolist() == close_to(episode["obs0"])
        for number, step in enumerate(episode["steps"]):
            choice, parameters, expected_observation, expected_reward, done, *ticks = step
            where = f"episode {episode['episode']}, decision {number}"
            observation, reward, terminated, _, info = play(env, choice, *parameters)
            assert observation[:size].tolist() == close_to(expected_observation), where
            assert observation in env.observation_space, where
            assert reward == close_to(expected_reward), where
            assert terminated is done, where
            assert info.get("duration") == (ticks[0] if ticks else None), where
        assert info["is_success"] is episode["success"], where
