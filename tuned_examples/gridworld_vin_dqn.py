"""A VIN under stock DQN, on 8 x 8 maps with four moves."""

from rllib_nodeq import ReinforcementConfig
from rllib_nodeq.cli.example import run_example

config = (
    ReinforcementConfig()
    .environment("nodeq/GridWorld-v0", env_config={"size": 8, "moves": 4})
    .set(algorithm="dqn", total_steps=15_000)
)
target = {"success_rate": 0.95}

if __name__ == "__main__":
    run_example(config, target)
