"""Running the real command line."""

import contextlib
import io
import json
import subprocess
import sys
import time
from unittest import mock

import pytest

from rllib_nodeq import cli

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


def output_of(*arguments):
    """Run a command in this process, which saves importing torch again."""
    argv, output = ["nodeq", *map(str, arguments)], io.StringIO()
    with (
        mock.patch.multiple(sys, argv=argv, path=list(sys.path)),
        contextlib.redirect_stdout(output),
    ):
        try:
            cli.main()
        except SystemExit as stop:
            if stop.code:
                raise
    return output.getvalue()


def error_of(*arguments):
    with pytest.raises(SystemExit, match=r"^Error: [^\n]*$") as stop:
        output_of(*arguments)
    return stop.value.code


def score(folder, **options):
    arguments = ("evaluate", folder, "--json", "--episodes", 200)
    return json.loads(succeeds(*arguments, **options).stdout if options else output_of(*arguments))


def wait_for(condition, process, interval=0.05):
    """Wait until `condition()` holds, while `process` lives."""
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline
        time.sleep(interval)
