"""NodeQ beside SAC on MuJoCo's robots."""

import functools
import math

from benchmarks.learning.methods import timed_points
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


def race(robot: str, published: int) -> Rows:
    """Time NodeQ to 90% of SAC's published return, and give SBX three times as long for it."""
    config = TASKS[robot.lower()].config().set(seed=_RACE_SEED, evaluation_share=0)
    mark, allowed = _SHARE_OF_SAC * published, math.inf
    ours, peer = config.build_algo(), SoftActorCritic("sbx", config.env, _RACE_SEED)
    for name, algo, score in (
        ("NodeQ", ours, lambda: evaluate(ours.greedy_policy(), _CHECK_EPISODES, _CHECK_SEED)),
        ("SBX", peer, lambda: peer.score(_CHECK_EPISODES, _CHECK_SEED)),
    ):
        best, points = -math.inf, config.total_steps // _CHECK_STEPS
        for point in timed_points(algo, config.total_steps, points, allowed):
            steps, seconds = point
            if (best := max(best, score()["return_mean"])) >= mark:
                break
        yield {
            "Task": robot,
            "Mark": f"{mark:,.0f}",
            "Method": name,
            "Steps": f"{steps:,}",
            "CPU s": f"{seconds:,.0f}",
            "Best return": f"{best:,.0f}",
        }
        if best < mark:
            return
        allowed = _PEERS_TIME * seconds


RACES = {
    f"race-{robot.lower()}": functools.partial(race, robot, published)
    for robot, published in SAC_RETURNS.items()
    if published
}
