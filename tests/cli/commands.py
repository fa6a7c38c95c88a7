"""Running the real command line."""

import json
import subprocess
import sys
import time

NODEQ = [sys.executable, "-m", "rllib_nodeq"]
SMALL = ["--set", "width=32", "--set", "train_batch_size_per_learner=64"]


def nodeq(*arguments, prefix=(), **options):
    command = [*prefix, *NODEQ, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )


def succeeds(*arguments, **options):
    result = nodeq(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def score(folder, **options):
    return json.loads(succeeds("evaluate", folder, "--json", "--episodes", 200, **options).stdout)


def wait_for(condition, process, interval=0.05):
    """Wait until `condition()` holds, while `process` lives."""
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline
        time.sleep(interval)
