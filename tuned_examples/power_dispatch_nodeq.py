"""NodeQ on Power Dispatch: twelve unlike agents in one network, with one reward."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = NodeQConfig().environment("nodeq/PowerDispatch-v0").training(total_steps=30_000)
target = {"return_mean": 0.9}

if __name__ == "__main__":
    run_example(config, target)
