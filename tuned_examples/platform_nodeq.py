"""NodeQ on Platform."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = NodeQConfig().environment("nodeq/Platform-v0").training(total_steps=20_000)
target = {"return_mean": 0.99}

if __name__ == "__main__":
    run_example(config, target)
