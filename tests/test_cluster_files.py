"""The files in cluster/, checked against published schemas and the versions that we test."""

import copy
from importlib.metadata import version
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

ROOT = Path(__file__).parent.parent
KUBERNETES = "1.37"


def read(name):
    return yaml.safe_load((ROOT / "cluster" / name).read_text())


def validate_pod(template):
    resource = {"apiVersion": "v1", "kind": "PodTemplate", "template": template}
    kubernetes_validate.validate(resource, KUBERNETES, strict=True)


def test_the_launcher_file_fits_rays_schema():
    config = prepare_config(read("launcher.yaml"))  # With the defaults that `ray up` adds.
    validate_config(config)
    with pytest.raises(jsonschema.ValidationError, match="setup_comands"):
        validate_config(config | {"setup_comands": []})


def test_the_jobs_pods_fit_kubernetes_schema():
    cluster = read("rayjob.yaml")["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        validate_pod(group["template"])
    misspelt = copy.deepcopy(cluster["headGroupSpec"]["template"])
    misspelt["spec"]["containers"][0]["volumeMount"] = []
    with pytest.raises(jsonschema.ValidationError, match="volumeMount"):
        validate_pod(misspelt)


def test_the_job_names_the_ray_that_we_test():
    assert read("rayjob.yaml")["spec"]["rayClusterSpec"]["rayVersion"] == version("ray")
