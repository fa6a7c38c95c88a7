"""NodeQ on Timed Rendezvous, with one policy for both agents."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = NodeQConfig().environment("nodeq/TimedRendezvous-v0").training(total_steps=150_000)
target = {"discounted_return_mean": 0.52}

if __name__ == "__main__":
    run_example(config, target)
