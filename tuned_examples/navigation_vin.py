"""A VIN that pushes a particle among obstacles."""

from rllib_nodeq import ImitationConfig
from rllib_nodeq.cli.example import run_example

config = ImitationConfig().environment("nodeq/Navigation-v0")
target = {"success_rate": 0.98}

if __name__ == "__main__":
    run_example(config, target)
