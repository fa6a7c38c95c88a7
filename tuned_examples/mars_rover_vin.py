"""A VIN that plans from pictures of synthetic terrain; --env-config names real rasters."""

from rllib_nodeq import ImitationConfig
from rllib_nodeq.cli.example import run_example

config = ImitationConfig().environment("nodeq/MarsRover-v0")
target = {"success_rate": 0.9}

if __name__ == "__main__":
    run_example(config, target)
