"""Whole programs, from the start of the process to its end."""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.features import TASK
from benchmarks.tables import Rows

ROOT = Path(__file__).parent.parent.parent
_BARE = """
from benchmarks.speed.bare_loop import bare_loop
train = bare_loop({task!r})
while train() < {steps}: pass"""
_PYTHON = """
from rllib_nodeq import NodeQConfig
algo = NodeQConfig().environment({task!r}).set(total_steps={steps}).build_algo()
while algo.steps < {steps}: algo.train()"""
_NODEQ = "-m rllib_nodeq"


def _python(*arguments: str, statuses: tuple[int, ...] = (0,)) -> str:
    started = time.perf_counter()
    result = subprocess.run([sys.executable, *arguments], capture_output=True, cwd=ROOT, text=True)
    if result.returncode not in statuses:
        sys.exit(result.stderr)
    return f"{time.perf_counter() - started:.1f}"


def commands() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "open.map").write_text(
            "type octile\nheight 200\nwidth 200\nmap\n" + f"{'.' * 200}\n" * 200
        )
        problem = f"{folder}/open.map --start 0,0 --goal 199,150"
        for label, line in {
            "Baseline: `import torch`": "-c 'import torch'",
            "Baseline: `import ray.rllib`, torch": "-c 'import torch, ray.rllib.algorithms.dqn'",
            "`nodeq --help`": f"{_NODEQ} --help",
            "`nodeq train`, one step": f"{_NODEQ} train {TASK} --steps 1 --out {folder}/q",
            "`nodeq evaluate`, 1,000 episodes": f"{_NODEQ} evaluate {folder}/q",
            "`nodeq plot`": f"{_NODEQ} plot {folder}/q",
            "`nodeq imitate`": f"{_NODEQ} imitate nodeq/GridWorld-v0 --out {folder}/vin",
            "`nodeq plan`, 200 a side": f"{_NODEQ} plan {folder}/vin {problem}",
        }.items():
            yield {"Command": label, "Seconds": _python(*shlex.split(line))}


def _job(*entrypoint: str) -> str:
    from tests.cli.cluster import running_cluster  # Its import keeps Ray off the network.

    with running_cluster() as cluster:
        started = time.perf_counter()
        if cluster.submit("tuned_examples", *entrypoint, stdout=subprocess.DEVNULL).wait():
            sys.exit("The job failed.")
        return f"{time.perf_counter() - started:.1f}"


def training() -> Rows:
    """One training through each interface. The example also evaluates, and may miss its target."""
    for steps in (4096, 40_960):
        with tempfile.TemporaryDirectory() as folder:
            sizes = {"task": TASK, "steps": steps}
            budget = f"--steps {steps} --out {folder}"
            yield {
                "Steps": f"{steps:,}",
                "Bare loop": _python("-c", _BARE.format(**sizes)),
                "Python": _python("-c", _PYTHON.format(**sizes)),
                "`nodeq train`": _python(*f"{_NODEQ} train {TASK} {budget}/train".split()),
                "Tuned example": _python(
                    *f"tuned_examples/catch_point_nodeq.py {budget}/example".split(),
                    statuses=(0, 1),
                ),
                "`nodeq tune`, one trial": _python(
                    *f"{_NODEQ} tune {TASK} --trials 1 {budget}/tune".split()
                ),
                "`ray job submit`": _job(*f"{_NODEQ} train {TASK} {budget}/job".split()),
            }
