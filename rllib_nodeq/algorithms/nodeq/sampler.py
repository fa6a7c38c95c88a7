"""Keeping env runners busy while the learners train."""

import functools
import statistics
import traceback
from collections import Counter
from collections.abc import Callable
from typing import Any

from rllib_nodeq.algorithms.callbacks import reporting_callbacks
from rllib_nodeq.algorithms.nodeq.env_runner import NodeQEnvRunner, Request, Samples
from rllib_nodeq.errors import FAILURES, EnvironmentFailure, NodeQError

_TAG, _POLL_SECONDS = "collect", 0.25
# A runner straggles if, this many rounds running, it takes twice the others' time and then some.
_SLOW_ROUNDS, _SLOW_MARGIN_SECONDS = 3, 0.1


class Sampler:
    """Runs rounds of sampling on all healthy remote runners, or locally if there is none.

    A round can be started ahead of time, so that it overlaps with training on the previous one.
    It ends with every runner's answer, in runner order, which keeps seeded runs repeatable. Only
    a runner that keeps straggling is not waited for: its steps join whichever round they reach.
    """

    def __init__(self, runners: Any, steps_per_runner: int, total_steps: int) -> None:
        self._runners, self._steps_per_runner, self._total = runners, steps_per_runner, total_steps
        self._owed: dict[int, int] = {}  # The steps that each busy runner will bring.
        self._slow_rounds: Counter[int] = Counter()
        self._usual_seconds = 0.0

    def _awaited(self) -> list[int]:
        return [worker for worker in self._owed if self._slow_rounds[worker] < _SLOW_ROUNDS]

    def start(self, step: int, goal: int, request: Callable[[int], Request]) -> None:
        """Start a round from `step` toward `goal` on the remote runners, unless one is running."""
        if self._awaited():
            return
        most = goal - step
        if step < self._total:
            most = min(most, self._total - step - sum(self._owed.values()))
        idle = [each for each in self._runners.healthy_worker_ids() if each not in self._owed]
        workers = sorted(idle, key=lambda each: self._slow_rounds[each] >= _SLOW_ROUNDS)[:most]
        steps = min(most, self._steps_per_runner * len(workers))
        for index, worker in enumerate(workers):
            self._owed[worker] = share = len(range(index, steps, len(workers)))
            task = functools.partial(_reporting, method="collect", arguments=[request(share)])
            self._runners.foreach_env_runner_async(task, tag=_TAG, remote_worker_ids=[worker])

    def finish(
        self, step: int, goal: int, request: Callable[[int], Request], stop: Callable[[], bool]
    ) -> list[Samples]:
        """Return one round's samples. Those of a runner that died meanwhile are missing."""
        self.start(step, goal, request)
        if not self._owed:
            steps = min(goal - step, self._steps_per_runner)
            return [self._runners.local_env_runner.collect(request(steps))]
        answers = self._fetch(self._awaited() or list(self._owed)[:1], stop)
        for answer in answers.values():
            if isinstance(answer, Exception):
                raise answer
        self._note_speeds(answers)
        return [answers[worker] for worker in sorted(answers)]

    def ask_one(self, method: str, *arguments: Any) -> Any:
        """Call a method of one runner that samples, and return its result: None if it died."""
        workers = sorted(self._runners.healthy_worker_ids(), key=self._slow_rounds.__getitem__)[:1]
        if not workers:
            return getattr(self._runners.local_env_runner, method)(*arguments)
        task = functools.partial(_reporting, method=method, arguments=list(arguments))
        ask = self._runners.foreach_env_runner
        answer = next(iter(ask(task, local_env_runner=False, remote_worker_ids=workers)), None)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def drain(self) -> None:
        """Wait for all that is in flight, and drop it."""
        self._fetch(list(self._owed), lambda: False)

    def _fetch(self, awaited: list[int], stop: Callable[[], bool]) -> dict[int, Any]:
        answers: dict[int, Any] = {}
        while self._owed.keys() & awaited and not stop():
            # Ray returns early only once every request is answered, so stragglers mean polling.
            seconds = _POLL_SECONDS if self._owed.keys() <= set(awaited) else 0.002
            answers |= dict(
                self._runners.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=seconds)
            )
            busy = set(self._runners.healthy_worker_ids()) - answers.keys()
            self._owed = {worker: steps for worker, steps in self._owed.items() if worker in busy}
        return answers

    def _note_speeds(self, answers: dict[int, Samples]) -> None:
        usual = [each.seconds for k, each in answers.items() if self._slow_rounds[k] < _SLOW_ROUNDS]
        self._usual_seconds = statistics.median_low(usual or [self._usual_seconds])
        for worker, each in answers.items():
            is_slow = each.seconds > 2 * self._usual_seconds + _SLOW_MARGIN_SECONDS
            self._slow_rounds[worker] = self._slow_rounds[worker] + 1 if is_slow else 0


def _reporting(runner: NodeQEnvRunner, method: str, arguments: list[Any]) -> Any:
    """Call a runner's method. Return errors as values: RLlib answers a raised one by retrying."""
    try:
        with reporting_callbacks():
            return getattr(runner, method)(*arguments)
    except (NodeQError, *FAILURES) as error:
        return error
    except Exception:
        return EnvironmentFailure(f"An env runner failed:\n{traceback.format_exc()}")
