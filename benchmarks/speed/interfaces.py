"""Whole programs, from the start of the process to its end."""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import ROOT
from benchmarks.speed.features import TASK
from benchmarks.tables import Rows

_BARE = """
from benchmarks.speed.bare_loop import bare_loop
train = bare_loop({task!r})
while train() < {steps}: pass"""
_PYTHON = """
from rllib_nodeq import NodeQConfig
algo = NodeQConfig().environment({task!r}).set(total_steps={steps}).build_algo()
while algo.steps < {steps}: algo.train()"""
_NODEQ = "-m rllib_nodeq"
_POLL_SECONDS = 0.02


def _run(line: str, statuses: tuple[int, ...] = (0,)) -> tuple[float, float]:
    """Return the seconds of a Python command line, and the peak MB of its own process."""
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        command = [sys.executable, *shlex.split(line)]
        process = psutil.Popen(command, stdout=log, stderr=log, cwd=ROOT)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(_POLL_SECONDS)
        if process.returncode not in statuses:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - started, peak / 1e6


def _plan(folder: str, side: int) -> str:
    path = Path(folder, f"{side}.map")
    path.write_text(f"type octile\nheight {side}\nwidth {side}\nmap\n" + f"{'.' * side}\n" * side)
    return f"{_NODEQ} plan {folder}/vin16 {path} --start 0,0 --goal {side - 1},{side // 2}"


def commands() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        demo, train = f"{folder}/demo", f"{_NODEQ} train {TASK}"
        imitate = f"{_NODEQ} imitate nodeq/GridWorld-v0 --env-config"
        for label, lines in {
            "Baseline: import torch": ["-c 'import torch'"],
            "Baseline: import RLlib too": ["-c 'import torch, ray.rllib.algorithms.dqn'"],
            "`nodeq --help`": [f"{_NODEQ} --help"],
            "`nodeq train`, one step": [f"{train} --steps 1 --out {folder}/1"],
            "`nodeq train`, 4,000 steps": [
                f"{train} --steps {steps} --out {folder}/{steps}" for steps in (4000, 40_000)
            ],
            "`make demo`: train and score": [f"tuned_examples/platform_nodeq.py --out {demo}"],
            "`make demo`: `nodeq plot`": [f"{_NODEQ} plot {demo}"],
            "`nodeq evaluate`, 1,000 episodes": [
                f"{_NODEQ} evaluate {demo} --episodes {count}" for count in (1000, 10_000)
            ],
            "`nodeq imitate`, 256 cells": [
                f"""{imitate} '{{"size": {side}}}' --out {folder}/vin{side}""" for side in (16, 51)
            ],
            "`nodeq plan`, 100,000 cells": [_plan(folder, side) for side in (316, 1000)],
        }.items():
            usual, *large = ("{:.1f} s, {:.0f} MB".format(*_run(line)) for line in lines)
            yield {"Command": label, "Usual": usual, "At 10x the size": "".join(large)}


def _job(line: str) -> float:
    from tests.cli.cluster import running_cluster  # Its import keeps Ray off the network.

    with running_cluster() as cluster:
        started = time.perf_counter()
        if cluster.submit("tuned_examples", *line.split(), stdout=subprocess.DEVNULL).wait():
            sys.exit("The job failed.")
        return time.perf_counter() - started


def training() -> Rows:
    """One training through each interface. The example also evaluates, and may miss its target."""
    for steps in (4096, 40_960):
        with tempfile.TemporaryDirectory() as folder:
            bare, python = (code.format(task=TASK, steps=steps) for code in (_BARE, _PYTHON))
            budget = f"--steps {steps} --out {folder}"
            example = f"tuned_examples/catch_point_nodeq.py {budget}/example"
            times = {
                "Bare loop": _run(f"-c {shlex.quote(bare)}")[0],
                "Python": _run(f"-c {shlex.quote(python)}")[0],
                "`nodeq train`": _run(f"{_NODEQ} train {TASK} {budget}/train")[0],
                "Tuned example": _run(example, statuses=(0, 1))[0],
                "`nodeq tune`, one trial": _run(f"{_NODEQ} tune {TASK} --trials 1 {budget}/t")[0],
                "`ray job submit`": _job(f"{_NODEQ} train {TASK} {budget}/job"),
            }
        yield {"Steps": f"{steps:,}"} | {name: f"{each:.1f} s" for name, each in times.items()}
