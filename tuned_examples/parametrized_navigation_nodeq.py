"""NodeQ with a VIN as its encoder. The VIN first imitates shortest paths on a grid."""

from rllib_nodeq import ImitationConfig, NodeQConfig
from rllib_nodeq.cli.example import run_example

PLANNER = "runs/robot-planner"

planner = ImitationConfig().environment("nodeq/GridWorld-v0", env_config={"corner_cutting": False})
config = (
    NodeQConfig()
    .environment("nodeq/ParametrizedNavigation-v0")
    .set(encoder="rllib_nodeq:VINEncoder", encoder_config={"planner": PLANNER})
    .training(total_steps=100_000)
)
target = {"success_rate": 0.9}

if __name__ == "__main__":
    run_example(config, target, first={PLANNER: planner})
