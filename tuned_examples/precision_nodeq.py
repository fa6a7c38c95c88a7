"""NodeQ on Precision; `--env-config '{"dims": 3}'` gives it more parameters."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = NodeQConfig().environment("nodeq/Precision-v0").training(total_steps=60_000)
target = {"return_mean": 0.9}

if __name__ == "__main__":
    run_example(config, target)
