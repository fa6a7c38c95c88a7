"""NodeQ with a VIN as its encoder. Run gridworld_vin_imitation.py --out runs/planner first."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = (
    NodeQConfig()
    .environment("nodeq/ParametrizedNavigation-v0")
    .rl_module(
        model_config={
            "encoder": "rllib_nodeq:VINEncoder",
            "encoder_config": {"planner": "runs/planner"},
        }
    )
    .training(total_steps=100_000)
)
target = {"success_rate": 0.9}

if __name__ == "__main__":
    run_example(config, target)
