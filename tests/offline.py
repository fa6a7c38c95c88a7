"""Importing this keeps a process, and all that it starts, off the network and the real home."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
SITE = ROOT / "tests" / "site"
# Short, because Ray's socket paths have a length limit.
SCRATCH = Path(tempfile.mkdtemp(prefix="nq"))
# With this file in the home folder, Ray does not probe cloud metadata addresses.
(SCRATCH / "ray_bootstrap_config.yaml").write_text("{}")
os.environ.pop("RAY_ADDRESS", None)
os.environ.update(
    HOME=str(SCRATCH),
    RAY_TMPDIR=str(SCRATCH),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled://",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    AWS_EC2_METADATA_DISABLED="true",
    GLOO_SOCKET_IFNAME="lo",
    OMP_NUM_THREADS="1",
    # Workers import the tests' tasks, and this checkout rather than an installed copy.
    PYTHONPATH=os.pathsep.join(map(str, [ROOT, ROOT / "envs", SITE])),
)
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
