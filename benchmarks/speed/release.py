"""Platform beside the first release, which is taken from the repository's history."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import ROOT
from benchmarks.tables import Rows, spread

_FIRST_RELEASE, _SEEDS = "e9bd828", range(5)
# Each side runs its own benchmark, which times its own tuned example.
_RUN = """
import json, os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from benchmarks.learning import methods, plan
print(json.dumps(methods.run(plan.TASKS["platform"], "nodeq", {seed})))"""


def _record(tree: Path, seed: int) -> tuple[float, float]:
    """Return the steps per CPU second and the final return."""
    env = os.environ | {"PYTHONPATH": f"{tree}{os.pathsep}{tree / 'envs'}", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", _RUN.format(seed=seed)]
    record = json.loads(subprocess.check_output(command, cwd=tree, env=env).splitlines()[-1])
    steps, seconds, _ = record["curve"][-1]
    return steps / seconds, record["final"]["return_mean"]


def beside_first_release() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        archive, old = Path(folder, "old.tar"), Path(folder, "old")
        subprocess.run(["git", "archive", "-o", archive, _FIRST_RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, old)
        trees = {_FIRST_RELEASE: old, "Now": ROOT}
        # They share one core, so that both meet the same changes in its speed.
        with ThreadPoolExecutor(len(trees)) as pool:
            turns = [
                dict(zip(trees, pool.map(_record, trees.values(), [seed] * 2), strict=True))
                for seed in _SEEDS
            ]
    for name in trees:
        rates, returns = zip(*(turn[name] for turn in turns), strict=True)
        share = statistics.median(turn[name][0] / turn[_FIRST_RELEASE][0] for turn in turns)
        yield {
            "Code": name,
            "Steps/s": spread(rates, ",.0f"),
            "Median share": f"{share:.0%}",
            "Return": spread(returns),
        }
