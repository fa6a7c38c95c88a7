"""Train every method on every task, then print the tables and draw the learning curves.

Usage: python -m benchmarks.learning [TASK ...] [--methods M ...] [--seeds N] [--jobs N] [--out DIR]

Finished runs are kept in DIR and not repeated, so delete it to measure afresh.
"""

import argparse
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.learning import methods, report
from benchmarks.learning.plan import TASKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--methods", nargs="*", help="run only these; none just reports")
    parser.add_argument("--seeds", type=int, help="run at most this many of each")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"

    runs = [
        (task, method, seed, arguments.out / f"{task}_{method}_{seed}.json")
        for task in arguments.tasks
        for method in TASKS[task].methods
        for seed in TASKS[task].seeds(method)
    ]
    # Methods take turns, so that all meet the same changes in the machine's speed.
    wanted = sorted(runs, key=lambda run: run[2])
    wanted = [run for run in wanted if arguments.methods is None or run[1] in arguments.methods]
    wanted = [run for run in wanted if arguments.seeds is None or run[2] < arguments.seeds]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for future in [pool.submit(methods.measure, *run) for run in wanted]:
            future.result()

    records: report.Records = {}
    for task, method, _, path in runs:
        if path.exists():
            records.setdefault(task, {}).setdefault(method, []).append(json.loads(path.read_text()))
    print(report.tables(records))
    report.plot(records, arguments.out / "learning_curves.png")


if __name__ == "__main__":
    main()
