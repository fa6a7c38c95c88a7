"""Runs that an earlier release stored still act the same, and go on from where they stopped."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tree

from rllib_nodeq import (
    ImitationConfig,
    NodeQ,
    NodeQConfig,
    NodeQError,
    ReinforcementConfig,
    load_policy,
    train,
)
from rllib_nodeq.experiments.run_folder import RunFolder
from tests.fixtures.stored_tasks import rank_of

STEPS = "num_env_steps_sampled_lifetime"
FURTHER_STEPS = 16
CONFIGS = {
    None: NodeQConfig,
    "imitation": ImitationConfig,
    "ppo": ReinforcementConfig,
    "dqn": ReinforcementConfig,
}


class StoredRun:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        self.stored = RunFolder(folder).read_config()
        self.expected = json.loads((folder / "expected.json").read_text())
        self.steps, self.replay = self.expected["steps"], self.expected.get("replay", {})

    def config(self, total_steps):
        env, env_config, settings = (self.stored[key] for key in ("env", "env_config", "settings"))
        config = CONFIGS[settings.get("algorithm")]().environment(env, env_config=env_config)
        if self.name == "two_policies":
            config.multi_agent(policies={"leader", "follower"}, policy_mapping_fn=rank_of)
        return config.set(**settings | {"total_steps": total_steps})

    def assert_acts_the_same(self, policy):
        for decision in self.expected["decisions"]:
            observation, agent = from_json(decision["observation"]), decision["agent"]
            action = np.hstack(tree.flatten(policy.start().act(observation, agent=agent)))
            np.testing.assert_allclose(action, decision["action"], rtol=1e-4, atol=1e-5)
            for sample in decision.get("q_values", []):
                choice, parameters = sample["choice"], sample["parameters"]
                q = policy.q_values(observation, choice, parameters, agent, part=0)
                np.testing.assert_allclose(q, sample["q"], rtol=1e-4, atol=1e-5)

    def assert_went_on(self, row):
        """Check the metrics of the first iteration after the stored ones."""
        further = row[STEPS] - self.steps
        assert further > 0
        for policy, stored in self.replay.items():
            assert stored["size"] > further  # So a lost replay could not have been refilled.
            assert row[f"learners/{policy}/replay_size"] >= stored["size"]
            assert row[f"learners/{policy}/num_updates_lifetime"] > stored["updates"]


def from_json(observation):
    if isinstance(observation, dict):
        return {key: from_json(part) for key, part in observation.items()}
    dtype, values = observation
    return np.array(values, dtype)[()]


def each_of(runs):
    return pytest.mark.parametrize(
        "run", runs, ids=lambda run: f"{run.folder.parent.name}-{run.name}"
    )


FIXTURES = Path(__file__).parent / "fixtures"
RUNS = [StoredRun(path.parent) for path in sorted(FIXTURES.glob("format_*/*/config.json"))]


@each_of(RUNS)
def test_the_policy_acts_the_same(run):
    run.assert_acts_the_same(load_policy(run.folder))


@each_of(RUNS)
def test_the_run_resumes_with_its_weights_and_replay(run, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "policy.safetensors").unlink()
    # With no steps left to take, the policy that this exports is the checkpoint's.
    train(run.config(run.steps), folder, resume=True)
    run.assert_acts_the_same(load_policy(folder))

    rows = []
    train(run.config(run.steps + FURTHER_STEPS), folder, resume=True, on_result=rows.append)
    run.assert_went_on(rows[0])


@each_of([run for run in RUNS if run.replay])
def test_the_checkpoint_opens_by_itself_with_its_whole_replay(run):
    [checkpoint], given = (run.folder / "checkpoints").iterdir(), {"trust": [run.stored["env"]]}
    if run.name == "two_policies":
        with pytest.raises(NodeQError, match=r"again: from_checkpoint\(path, policy_mapping_fn="):
            NodeQ.from_checkpoint(checkpoint)
        given["policy_mapping_fn"] = rank_of
    algo = NodeQ.from_checkpoint(checkpoint, **given)
    try:
        assert algo.steps == run.steps
        run.assert_acts_the_same(algo.greedy_policy())
        [replays] = algo.get_state("replay")["replay"]
        for policy, stored in run.replay.items():
            steps = replays[policy]
            assert steps["reward"].sum() == pytest.approx(stored["sums"]["reward"], rel=1e-4)
            if "rows" in stored:
                assert len(steps["last"]) == stored["rows"]
                continue
            assert (~steps["last"]).sum() == stored["size"]
            assert np.nansum(steps["folded_discount"]) == pytest.approx(
                stored["sums"]["discount"], rel=1e-4
            )
    finally:
        algo.stop()


def test_a_folded_replay_refuses_another_gamma(tmp_path):
    [run] = (each for each in RUNS if each.name == "linear")
    folder = shutil.copytree(run.folder, tmp_path / "run")
    for steps in (run.steps + FURTHER_STEPS, run.steps + 2 * FURTHER_STEPS):
        with pytest.raises(NodeQError, match="folded with"):
            train(run.config(steps).set(gamma=0.5), folder, resume=True)
        train(run.config(steps), folder, resume=True)
