"""A VIN on a synthetic site's link graph; --env-config names a real site's files."""

from rllib_nodeq import ImitationConfig
from rllib_nodeq.cli.example import run_example

config = ImitationConfig().environment("nodeq/WebNav-v0")
target = {"success_rate": 0.6}

if __name__ == "__main__":
    run_example(config, target)
