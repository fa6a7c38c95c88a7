"""Keeping env runners busy while the learners train."""

import functools
import traceback
from collections.abc import Callable
from typing import Any

from rllib_nodeq.algorithms.nodeq.env_runner import Harvest, NodeQEnvRunner, Request
from rllib_nodeq.errors import EnvironmentFailure, NodeQError

_TAG = "collect"


class Sampler:
    """Runs rounds of sampling on all healthy remote runners, or locally if there is none.

    A round can be started ahead of time, so that it overlaps with training on the previous
    one. It always ends with every runner's answer, in runner order, which keeps the ratio of
    updates to steps exact and seeded runs repeatable.
    """

    def __init__(self, runners: Any, steps_per_runner: int) -> None:
        self._runners, self._steps_per_runner = runners, steps_per_runner
        self._in_flight = False

    def start(self, most_steps: int, request: Callable[[int], Request]) -> None:
        """Start a round of at most `most_steps` on the remote runners, unless one is running."""
        workers = self._runners.healthy_worker_ids()[:most_steps]
        if self._in_flight or not workers:
            return
        steps = min(most_steps, self._steps_per_runner * len(workers))
        for index, worker in enumerate(workers):
            share = len(range(index, steps, len(workers)))
            task = functools.partial(_collect, request=request(share))
            self._runners.foreach_env_runner_async(task, tag=_TAG, remote_worker_ids=[worker])
        self._in_flight = True

    def finish(self, most_steps: int, request: Callable[[int], Request]) -> list[Harvest]:
        """Return one round's harvests. Those of a runner that died meanwhile are missing."""
        self.start(most_steps, request)
        if not self._in_flight:
            steps = min(most_steps, self._steps_per_runner)
            return [self._runners.local_env_runner.collect(request(steps))]
        answers = self.drain()
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return [answer for answer in answers if isinstance(answer, Harvest)]

    def drain(self) -> list[Harvest | Exception]:
        """Wait for the round in flight, if any."""
        self._in_flight = False
        answers = self._runners.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=None)
        return [answer for _, answer in sorted(answers, key=lambda pair: pair[0])]


def _collect(runner: NodeQEnvRunner, request: Request) -> Harvest | Exception:
    """Return errors as values: RLlib answers a raised one by retrying for ever."""
    try:
        return runner.collect(request)
    except (NodeQError, EnvironmentFailure) as error:
        return error
    except Exception:
        return EnvironmentFailure(f"An env runner failed:\n{traceback.format_exc()}")
