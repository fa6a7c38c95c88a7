"""What NodeQ reports, under RLlib's usual names."""

import contextlib
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from ray.rllib.utils import metrics as names

from rllib_nodeq.algorithms.nodeq.experience import Experience
from rllib_nodeq.rollouts.episode import Outcome


def episode_statistics(outcomes: Iterable[Outcome]) -> dict[tuple[str, ...], float]:
    """Summarise `outcomes` by metric key. With none, the mean return is NaN and alone."""
    samples: defaultdict[tuple[str, ...], list[float]] = defaultdict(list)
    for outcome in outcomes:
        samples[names.EPISODE_RETURN_MEAN,].append(outcome.total_return)
        samples[names.EPISODE_LEN_MEAN,].append(outcome.length)
        samples["discounted_return_mean",].append(outcome.discounted_return)
        if outcome.success is not None:
            samples["success_rate",].append(outcome.success)
        if len(outcome.agent_returns) > 1:
            for agent, (policy, total) in outcome.agent_returns.items():
                samples[names.EPISODE_AGENT_RETURN_MEAN, str(agent)].append(total)
                samples[names.EPISODE_MODULE_RETURN_MEAN, policy].append(total)
    if not samples:
        return {(names.EPISODE_RETURN_MEAN,): np.nan}
    returns = samples[names.EPISODE_RETURN_MEAN,]
    extremes = {
        (names.EPISODE_RETURN_MIN,): min(returns),
        (names.EPISODE_RETURN_MAX,): max(returns),
    }
    return {key: float(np.mean(values)) for key, values in samples.items()} | extremes


class Progress:
    """The driver's counters. They reach RLlib's logger once an iteration, as logging is slow.

    Attributes:
        steps: Environment steps so far.
        learner_statistics: Each policy's, from its latest update.
    """

    def __init__(self, window: int) -> None:
        self.steps = 0
        self.learner_statistics: dict[str, dict[str, float]] = {}
        self._episodes = 0
        self._agent_steps: Counter[Any] = Counter()
        self._latest: deque[Outcome] = deque(maxlen=window)
        self._this_iteration: Counter[tuple[str, str]] = Counter()

    def add(self, steps: int, agent_steps: Counter[Any], outcomes: list[Outcome]) -> None:
        """Count new samples."""
        self.steps += steps
        self._episodes += len(outcomes)
        self._agent_steps.update(agent_steps)
        self._latest.extend(outcomes)
        self._this_iteration[names.ENV_RUNNER_RESULTS, names.NUM_ENV_STEPS_SAMPLED] += steps
        self._this_iteration[names.ENV_RUNNER_RESULTS, names.NUM_EPISODES] += len(outcomes)

    def episode_length(self, running: int) -> float:
        """Return the steps per episode so far, counting `running` ones that have not ended."""
        return self.steps / (self._episodes + running)

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Add the block's duration to this iteration's `timers/{phase}_seconds`."""
        start = time.perf_counter()
        yield
        self._this_iteration.update(
            {(names.TIMERS, f"{phase}_seconds"): time.perf_counter() - start}
        )

    def log(self, logger: Any, experience: Mapping[str, Experience]) -> None:
        """Write everything to a `MetricsLogger`, and begin a new iteration."""
        sampling: dict[tuple[str, ...], float] = episode_statistics(self._latest) | {
            (names.NUM_EPISODES_LIFETIME,): self._episodes,
        }
        for agent, steps in self._agent_steps.items():
            sampling[names.NUM_AGENT_STEPS_SAMPLED_LIFETIME, str(agent)] = steps
        values = {(names.ENV_RUNNER_RESULTS, *key): value for key, value in sampling.items()}
        for policy, each in experience.items():
            counts = {"num_updates_lifetime": each.updates, "replay_size": len(each.replay)}
            for name, value in (counts | self.learner_statistics.get(policy, {})).items():
                values[names.LEARNER_RESULTS, policy, name] = value
        # With a window of one, `max` reports the latest value and keeps whole numbers whole.
        for key, value in values.items():
            logger.log_value(key, value, reduce="max", window=1)
        # RLlib reads this one between iterations, so it must not be cleared like the others.
        key = (names.ENV_RUNNER_RESULTS, names.NUM_ENV_STEPS_SAMPLED_LIFETIME)
        logger.log_value(key, self.steps - logger.peek(key, default=0), reduce="lifetime_sum")
        for key, value in self._this_iteration.items():
            logger.log_value(key, value, reduce="sum")
        self._this_iteration.clear()

    def get_state(self) -> dict[str, Any]:
        """Return a snapshot, in built-in types."""
        return {
            "steps": self.steps,
            "episodes": self._episodes,
            "agent_steps": dict(self._agent_steps),
            "latest": [outcome._asdict() for outcome in self._latest],
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore the result of `get_state`."""
        self.steps, self._episodes = state["steps"], state["episodes"]
        self._agent_steps = Counter(state["agent_steps"])
        self._latest.clear()
        self._latest.extend(Outcome(**outcome) for outcome in state["latest"])
