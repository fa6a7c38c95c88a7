"""NodeQ beside SAC on MuJoCo's robots."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from benchmarks.learning.plan import SAC_RETURNS, TASKS
from benchmarks.learning.sac import PACKAGES, SoftActorCritic
from benchmarks.speed.training import steps_per_second
from benchmarks.tables import Rows
from rllib_nodeq import evaluate
from rllib_nodeq.experiments.run_folder import STEPS

_SHARE_OF_SAC, _PEERS_TIME = 0.9, 3
_CHECK_STEPS, _CHECK_EPISODES, _CHECK_SEED = 10_000, 10, 1000
_RACE_SEED = 3


def rates() -> Rows:
    """SAC's cost is the same at every step, so its rate gives the time of a whole run."""
    for task in (TASKS[name.lower()] for name in SAC_RETURNS):
        ours = (config := task.config().set(seed=0)).build_algo()
        while ours.steps < 6000:  # Past its random start.
            ours.train()
        algos = {"nodeq": ours} | {name: SoftActorCritic(name, config.env, 0) for name in PACKAGES}
        rates = steps_per_second({k: lambda v=v: int(v.train()[STEPS]) for k, v in algos.items()})
        row = {"Steps/s": task.title} | {
            f"`{name}`": f"{rate:,.0f}" for name, rate in rates.items()
        }
        yield row | {"To the quicker": f"{rates.pop('nodeq') / max(rates.values()):.1f}"}


class _Check(NamedTuple):
    steps: int
    seconds: float
    score: float


def _checks(algo: Any, score: Callable[[], Any], steps: int, seconds: float) -> Iterator[_Check]:
    """Train until `steps` or CPU `seconds` are spent, scoring on the way and at the end."""
    spent, due, is_over = 0.0, _CHECK_STEPS, False
    while not is_over:
        started = time.process_time()
        done = int(algo.train()[STEPS])
        spent += time.process_time() - started
        if (is_over := done >= steps or spent >= seconds) or done >= due:
            due += _CHECK_STEPS
            yield _Check(done, spent, score()["return_mean"])


def race(robot: str, published: int) -> Rows:
    """Time NodeQ to 90% of SAC's published return, and give SBX three times as long for it."""
    config = TASKS[robot.lower()].config().set(seed=_RACE_SEED, evaluation_share=0)
    mark, seconds = _SHARE_OF_SAC * published, float("inf")
    ours, peer = config.build_algo(), SoftActorCritic("sbx", config.env, _RACE_SEED)
    for name, algo, score in (
        ("NodeQ", ours, lambda: evaluate(ours.greedy_policy(), _CHECK_EPISODES, _CHECK_SEED)),
        ("SBX", peer, lambda: peer.score(_CHECK_EPISODES, _CHECK_SEED)),
    ):
        best = -float("inf")
        for check in _checks(algo, score, config.total_steps, seconds):
            if (best := max(best, check.score)) >= mark:
                break
        yield {
            "Task": robot,
            "Mark": f"{mark:,.0f}",
            "Method": name,
            "Steps": f"{check.steps:,}",
            "CPU s": f"{check.seconds:,.0f}",
            "Best return": f"{best:,.0f}",
        }
        if best < mark:
            return
        seconds = _PEERS_TIME * check.seconds


RACES = {
    f"race-{robot.lower()}": functools.partial(race, robot, published)
    for robot, published in SAC_RETURNS.items()
    if published
}
