"""NodeQ on Robot Soccer Goal."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = NodeQConfig().environment("nodeq/Goal-v0").training(total_steps=150_000)
target = {"success_rate": 0.85}

if __name__ == "__main__":
    run_example(config, target)
