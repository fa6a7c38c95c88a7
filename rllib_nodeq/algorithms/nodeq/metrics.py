"""What NodeQ reports, under RLlib's usual names."""

import contextlib
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ray.rllib.utils import metrics as names

from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.policies.evaluation import info_means
from rllib_nodeq.rollouts.episode import Outcome

type Key = tuple[str, ...]
#: An episode's `numbers` from its last `info`, and its `samples` of each metric.
type Summary = dict[str, Any]


def summarize(outcome: Outcome, discounting: Discounting | None = None) -> Summary:
    """Return what the metrics need of an episode."""
    samples: list[tuple[Key, float]] = [
        ((names.EPISODE_RETURN_MEAN,), outcome.total_return),
        ((names.EPISODE_LEN_MEAN,), outcome.length),
    ]
    if discounting is not None:
        samples.append((("discounted_return_mean",), outcome.discounted_return(discounting)))
    for agent, (policy, total) in outcome.agent_returns.items():
        if len(outcome.agent_returns) > 1:
            samples.append(((names.EPISODE_AGENT_RETURN_MEAN, str(agent)), total))
            samples.append(((names.EPISODE_MODULE_RETURN_MEAN, policy), total))
    return {"numbers": outcome.numbers, "samples": samples}


def episode_statistics(summaries: Sequence[Summary]) -> dict[Key, float]:
    """Return the metrics of some episodes. With none, the mean return is NaN and alone."""
    if not summaries:
        return {(names.EPISODE_RETURN_MEAN,): np.nan}
    samples: defaultdict[Key, list[float]] = defaultdict(list)
    for summary in summaries:
        for key, value in summary["samples"]:
            samples[key].append(value)
    returns = samples[names.EPISODE_RETURN_MEAN,]
    reported = info_means([each["numbers"] for each in summaries])
    return {
        **{(name,): mean for name, mean in reported.items() if not name.startswith("num_")},
        **{key: sum(values) / len(values) for key, values in samples.items()},
        (names.EPISODE_RETURN_MIN,): min(returns),
        (names.EPISODE_RETURN_MAX,): max(returns),
    }


class Progress:
    """The driver's counters. They reach RLlib's logger once an iteration, as logging is slow.

    Attributes:
        episodes: How many have ended.
    """

    def __init__(self, window: int, agents: Iterable[Any]) -> None:
        self.episodes, self._agents = 0, [str(agent) for agent in agents]
        self._agent_steps: Counter[str] = Counter()
        self._latest: deque[Summary] = deque(maxlen=window)
        self._new: deque[Outcome] = deque(maxlen=window)
        self._this_iteration: Counter[Key] = Counter()

    def add(self, steps: int, agent_steps: Counter[int], outcomes: list[Outcome]) -> None:
        """Count new samples."""
        self.episodes += len(outcomes)
        self._agent_steps.update({self._agents[number]: n for number, n in agent_steps.items()})
        self._new.extend(outcomes)
        self._this_iteration[names.ENV_RUNNER_RESULTS, names.NUM_ENV_STEPS_SAMPLED] += steps
        self._this_iteration[names.ENV_RUNNER_RESULTS, names.NUM_EPISODES] += len(outcomes)

    @property
    def episode_length(self) -> float | None:
        """The mean steps of the latest episodes, if any has ended."""
        return episode_statistics(self._latest).get((names.EPISODE_LEN_MEAN,))

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Add the block's duration to this iteration's `timers/{phase}_seconds`."""
        start = time.perf_counter()
        yield
        seconds: Any = time.perf_counter() - start
        self._this_iteration[names.TIMERS, f"{phase}_seconds"] += seconds

    def log(
        self, logger: Any, discounting: Discounting, learners: Mapping[str, Mapping[str, float]]
    ) -> None:
        """Write everything to a `MetricsLogger`, and begin a new iteration."""
        self._latest.extend(summarize(outcome, discounting) for outcome in self._new)
        self._new.clear()
        sampling = episode_statistics(self._latest) | {
            (names.NUM_EPISODES_LIFETIME,): self.episodes
        }
        for agent, steps in self._agent_steps.items():
            sampling[names.NUM_AGENT_STEPS_SAMPLED_LIFETIME, agent] = steps
        values = {(names.ENV_RUNNER_RESULTS, *key): value for key, value in sampling.items()}
        for policy, statistics in learners.items():
            values |= {(names.LEARNER_RESULTS, policy, k): v for k, v in statistics.items()}
        # With a window of one, `max` reports the latest value and keeps whole numbers whole.
        for key, value in values.items():
            logger.log_value(key, value, reduce="max", window=1)
        for key, value in self._this_iteration.items():
            logger.log_value(key, value, reduce="sum")
        self._this_iteration.clear()

    def get_state(self) -> dict[str, Any]:
        """Return a snapshot, in built-in types."""
        agent_steps, latest = dict(self._agent_steps), list(self._latest)
        return {"episodes": self.episodes, "agent_steps": agent_steps, "latest": latest}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore the result of `get_state`."""
        self.episodes, self._agent_steps = state["episodes"], Counter(state["agent_steps"])
        self._latest = deque(state["latest"], self._latest.maxlen)
        self._new.clear()
