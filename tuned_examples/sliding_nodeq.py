"""NodeQ on Sliding."""

from rllib_nodeq import NodeQConfig
from rllib_nodeq.cli.example import run_example

config = (
    NodeQConfig()
    .environment("nodeq/Sliding-v0")
    # Steps are many and cheap, so wider batches of them save time.
    .env_runners(num_envs_per_env_runner=64, rollout_fragment_length=1)
    # With inertia, an action shows its effect late. The lower gamma makes a wasted step cost more.
    .training(total_steps=1_500_000, n_step=12, action_gap=0.93, gamma=0.98)
)
target = {"return_mean": 1.6}

if __name__ == "__main__":
    run_example(config, target)
