"""NodeQ on a MuJoCo robot, with one curve for each joint. It needs the `mujoco` extra."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = NodeQConfig().environment("HalfCheetah-v5").training(total_steps=300_000)
target = {"return_mean": 4000}

if __name__ == "__main__":
    run_example(config, target)
