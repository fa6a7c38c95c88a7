"""NodeQ on Hard Move; `--env-config '{"n": 10}'` picks another size."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = (
    NodeQConfig()
    .environment("nodeq/HardMove-v0")
    # Steps are many and cheap, so wider batches of them save time.
    .env_runners(num_envs_per_env_runner=64, rollout_fragment_length=1)
    .training(total_steps=300_000)
)
target = {"success_rate": 0.95}

if __name__ == "__main__":
    run_example(config, target)
