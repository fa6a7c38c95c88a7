"""NodeQ on Edge Offloading, with one curve for each device."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = NodeQConfig().environment("nodeq/EdgeOffloading-v0").training(total_steps=20_000)
target = {"return_mean": 0.94}

if __name__ == "__main__":
    run_example(config, target)
