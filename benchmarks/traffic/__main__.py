"""Print each controller's delay per vehicle, in seconds, as a mean and deviation over seeds."""

import argparse
import contextlib
import statistics
import sys
from typing import Any

import nodeq_envs
from benchmarks.tables import markdown
from benchmarks.traffic import harness


def baseline_delays(name: str, tune: bool) -> dict[str, list[float]]:
    with contextlib.closing(nodeq_envs.make(harness.TASK, config=harness.map_config(name))) as env:
        delays = {
            program: [
                env.play_program(seed, actuated=program == "actuated")["delay_per_vehicle"]
                for seed in harness.TEST_SEEDS
            ]
            for program in ("fixed plan", "actuated")
        }
        for rule in harness.RULES:
            settings = harness.tuned(env, rule) if tune else harness.SETTINGS[name][rule]
            print(name, rule, settings, file=sys.stderr)
            delays[rule] = harness.rule_delays(env, rule, settings, harness.TEST_SEEDS)
    return delays


def policy_delays(name: str, run: str, bins: int | None) -> list[float]:
    # The baselines need no PyTorch.
    from benchmarks.binning import binned
    from rllib_nodeq import load_policy

    policy, config = load_policy(run), harness.map_config(name)
    env = (
        binned(harness.TASK, bins, config=config)
        if bins
        else nodeq_envs.make(harness.TASK, config=config)
    )

    def decide(observation: Any, junction: str) -> Any:
        return policy.act(observation, agent=junction)

    with contextlib.closing(env):
        return [harness.delay(env, decide, seed) for seed in harness.TEST_SEEDS]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.traffic", description=__doc__)
    parser.add_argument("--maps", nargs="+", choices=harness.MAPS, default=harness.MAPS)
    parser.add_argument("--tune", action="store_true", help="search the rules' settings again")
    parser.add_argument(
        "--runs", nargs="+", help="score these run folders instead; {map} stands for the map's name"
    )
    parser.add_argument("--bins", type=int, help="the runs were trained on this many binned holds")
    arguments = parser.parse_args()

    rows = []
    for name in arguments.maps:
        if arguments.runs:
            delays = {
                run: policy_delays(name, run.replace("{map}", name), arguments.bins)
                for run in arguments.runs
            }
        else:
            delays = baseline_delays(name, arguments.tune)
        for label, each in delays.items():
            print(name, label, *(f"{delay:.1f}" for delay in each), file=sys.stderr)
        cells = {
            label: f"{statistics.mean(each):.1f} ± {statistics.stdev(each):.1f}"
            for label, each in delays.items()
        }
        rows.append({"map": name, **cells})
    print(markdown(rows))


if __name__ == "__main__":
    main()
