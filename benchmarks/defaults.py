"""Train with default settings on any environments, named as for `nodeq train`, and score them."""

import argparse
import statistics
import sys

import torch

from benchmarks.tables import markdown, spread
from benchmarks.training import FINAL_SEED, trained
from rllib_nodeq import NodeQConfig, evaluate
from rllib_nodeq.cli.arguments import parse_env_config, parse_seeds, parse_settings


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.defaults", description=__doc__)
    parser.add_argument("envs", nargs="+")
    parser.add_argument("--env-config", type=parse_env_config, default={})
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--seeds", type=parse_seeds, default=[0])
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    rows = []
    for env in arguments.envs:
        config = NodeQConfig().environment(env, env_config=arguments.env_config)
        config.set(total_steps=arguments.steps, **parse_settings(arguments.set))
        returns, times = [], []
        for seed in arguments.seeds:
            policy, seconds = trained(config.set(seed=seed))
            returns.append(evaluate(policy, arguments.episodes, FINAL_SEED + seed)["return_mean"])
            times.append(seconds)
        seconds = f"{statistics.mean(times):.0f}"
        rows.append({"Task": env, "Return": spread(returns), "Training, s": seconds})
        print(rows[-1], file=sys.stderr, flush=True)
    print(markdown(rows))


if __name__ == "__main__":
    main()
