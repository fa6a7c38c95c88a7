"""Run folders behind a URI, on a local S3 server."""

import json

import pytest
from moto.server import ThreadedMotoServer

from rllib_nodeq import NodeQ
from rllib_nodeq.experiments.run_folder import STEPS, RunFolder
from rllib_nodeq.storage.locations import Remote, within
from tests.cli.commands import SMALL, error_of, output_of

AIM = "tests.tasks:Aim"


@pytest.fixture
def uri():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = "endpoint_override={}:{}".format(*server.get_host_and_port())
    yield f"s3://key:secret@bucket/run?scheme=http&region=us-east-1&allow_bucket_creation=true&{endpoint}"
    server.stop()


def test_a_run_on_s3_trains_resumes_and_is_scored_and_drawn(uri):
    train = ("train", AIM, "--out", uri, *SMALL, "--set", "checkpoints_to_keep=1")
    output_of(*train, "--steps", 300)
    message = error_of(*train)
    assert "already in use" in message
    assert "secret" not in message
    output_of(*train, "--steps", 1500, "--resume")
    assert [row[STEPS] for row in RunFolder(uri).read_progress()] == ["300", "1000", "1500"]
    assert json.loads(output_of("evaluate", uri, "--json", "--episodes", 50))["return_mean"] > 0.8
    output_of("plot", uri)
    files = Remote(uri).files()
    assert "plots/q_values.png" in files
    [checkpoint] = {name.rpartition("/")[0] for name in files if name.startswith("checkpoints/")}
    algo = NodeQ.from_checkpoint(within(uri, checkpoint))
    assert algo.steps == 1500
    algo.stop()
