"""NodeQ on Delay Consensus, with one policy for all three agents."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = NodeQConfig().environment("nodeq/DelayConsensus-v0").training(total_steps=50_000)
target = {"return_mean": 7.8}

if __name__ == "__main__":
    run_example(config, target)
