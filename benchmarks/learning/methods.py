"""One training run of each method, as a JSON record.

A record has `final`, the last policy's evaluation; `curve`, rows of [steps, seconds of training,
greedy score]; and `build_seconds`. Every run has one thread, and its time is CPU time, less
that spent evaluating.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces import space_utils

from benchmarks import ROOT
from benchmarks.learning import peer_tasks, sac, spread
from benchmarks.learning.plan import TASKS, Task
from benchmarks.training import FINAL_SEED
from rllib_nodeq import evaluate, load_policy, start_ray
from rllib_nodeq.experiments.run_folder import STEPS

XUANCE_PYTHON = ROOT / ".venv-xuance" / "bin" / "python"
_CURVE_SEED = 1000


def measure(task: str, method: str, seed: int, path: Path) -> None:
    """Do one run, in a worker process, and store its record."""
    if path.exists():
        return
    if method == "mp-dqn" and not XUANCE_PYTHON.exists():
        print("Skipping MP-DQN: run `make .venv-xuance` first.", file=sys.stderr)
        return
    record = run(TASKS[task], method, seed)
    path.write_text(json.dumps(record))
    score, seconds = record["final"][TASKS[task].measure], record["curve"][-1][1]
    print(f"{path.stem}: {score:.3f} after {seconds:.0f} s", file=sys.stderr, flush=True)


def run(task: Task, method: str, seed: int) -> dict[str, Any]:
    """Train and evaluate once."""
    if method == "mp-dqn":
        command = [XUANCE_PYTHON, "-m", "benchmarks.learning.xuance_mpdqn", task.config().env]
        arguments = map(str, (seed, task.measure, task.curve_episodes, task.episodes))
        env = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'envs'}"}
        result = subprocess.run([*command, *arguments], env=env, check=True, stdout=subprocess.PIPE)
        return json.loads(result.stdout.splitlines()[-1])
    if method.startswith("ppo"):
        start_ray(num_cpus=2)
    torch.set_num_threads(1)
    train = _ppo if method.startswith("ppo") else _sac if method in sac.PACKAGES else _nodeq
    return train(task, method, seed)


def _nodeq(task: Task, method: str, seed: int) -> dict[str, Any]:
    config = task.config().set(seed=seed, evaluation_share=0)  # Every method is scored alike.
    if method == "nodeq-mlp":
        config.set(field="mlp")
    elif method.startswith("team-"):
        config.set(team=method.removeprefix("team-"))
    elif method.startswith("bins-"):
        # The same learner and recipe, with one output of its own for every discrete action.
        binning = {"task": config.env, "bins": int(method.removeprefix("bins-"))}
        config.environment("benchmarks.binning:binned", env_config=binning).set(choice_rank=2**16)

    def score(algo: Any, episodes: int, evaluation_seed: int) -> dict[str, Any]:
        policy = algo.greedy_policy()
        results = evaluate(policy, episodes, evaluation_seed + seed)
        if method == "nodeq-mlp" and evaluation_seed == FINAL_SEED:
            with tempfile.TemporaryDirectory() as folder:
                accurate = load_policy(policy.save(folder), solver="dopri5", rtol=1e-6, atol=1e-6)
            results["dopri5"] = evaluate(accurate, episodes, evaluation_seed + seed)[task.measure]
        return results

    return _train(task, config.build_algo, config.total_steps, score)


def _ppo(task: Task, method: str, seed: int) -> dict[str, Any]:
    name = task.config().env
    tune.register_env("scaled", lambda _: peer_tasks.scaled(name))
    config = spread.ppo_config() if name == spread.ENV else PPOConfig().environment("scaled")
    # Stock hyperparameters. Sampling in the one process, from 16 environments, is its fastest
    # arrangement on one core.
    config.debugging(seed=seed, log_sys_usage=False)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    if method == "ppo-quick":  # Fewer and larger steps, a tenth of the stock work.
        config.training(lr=5e-4, num_epochs=6, minibatch_size=256)
    elif method == "ppo-lstm":  # Fewer and larger steps, as 30 epochs of an LSTM are slow.
        config.training(lr=3e-4, num_epochs=6, lambda_=0.95, vf_loss_coeff=0.5, vf_clip_param=100)
        config.rl_module(
            model_config={"use_lstm": True, "vf_share_layers": True, "max_seq_len": 20}
        )

    def score(algo: Any, episodes: int, evaluation_seed: int) -> dict[str, Any]:
        module = algo.get_module(*algo.config.policies)
        space = space_utils.get_base_struct_from_space(module.action_space)
        state = tree.map_structure(
            lambda each: torch.as_tensor(each).expand(episodes, *each.shape).contiguous(),
            module.get_initial_state(),
        )

        def act(observations: np.ndarray) -> list[Any]:
            nonlocal state
            seen = torch.from_numpy(observations).float()
            inputs = {"obs": seen[:, None], "state_in": state} if state else {"obs": seen}
            outputs = module.forward_inference(inputs)
            logits, state = outputs["action_dist_inputs"].flatten(1), outputs.get("state_out")
            law = module.get_inference_action_dist_cls().from_logits(logits)
            actions = convert_to_numpy(law.to_deterministic().sample())
            return space_utils.unbatch(space_utils.unsquash_action(actions, space))

        if name == spread.ENV:
            return spread.score(act, episodes, evaluation_seed + seed)
        return peer_tasks.score(name, act, episodes, evaluation_seed + seed)

    return _train(task, config.build_algo, task.ppo_steps, score)


def _sac(task: Task, method: str, seed: int) -> dict[str, Any]:
    config = task.config()
    return _train(
        task,
        lambda: sac.SoftActorCritic(method, config.env, seed),
        config.total_steps,
        lambda algo, episodes, evaluation_seed: algo.score(episodes, evaluation_seed + seed),
    )


def timed_points(
    algo: Any, steps: int, points: int, most_seconds: float = math.inf
) -> Iterator[tuple[int, float]]:
    """Train, and yield the steps and CPU seconds at evenly spaced `points`, and at the end."""
    seconds, done, passed = 0.0, 0, 0
    while done < steps and seconds < most_seconds:
        started = time.process_time()
        done = int(algo.train()[STEPS])
        seconds += time.process_time() - started
        if done >= steps * (passed + 1) / points or seconds >= most_seconds:
            passed += 1
            yield done, seconds


def _train(
    task: Task, build: Callable[[], Any], steps: int, score: Callable[..., dict[str, Any]]
) -> dict[str, Any]:
    started = time.process_time()
    algo = build()
    build_seconds = time.process_time() - started
    curve = [
        [done, seconds, score(algo, task.curve_episodes, _CURVE_SEED)[task.measure]]
        for done, seconds in timed_points(algo, steps, task.curve_points)
    ]
    final = score(algo, task.episodes, FINAL_SEED)
    algo.stop()
    return {"final": final, "curve": curve, "build_seconds": build_seconds}
