"""A VIN under stock PPO, on the paper's task of four moves."""

from rllib_nodeq import ReinforcementConfig
from rllib_nodeq.cli.example import run_example

config = ReinforcementConfig().environment("nodeq/GridWorld-v0", env_config={"moves": 4})
target = {"success_rate": 0.95}

if __name__ == "__main__":
    run_example(config, target)
