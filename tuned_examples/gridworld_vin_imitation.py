"""A VIN that imitates shortest paths on 16 x 16 maps, under the Moving AI benchmarks' rules."""

from rllib_nodeq import ImitationConfig
from rllib_nodeq.cli.example import run_example

config = ImitationConfig().environment("nodeq/GridWorld-v0", env_config={"corner_cutting": False})
target = {"success_rate": 0.999}

if __name__ == "__main__":
    run_example(config, target)
