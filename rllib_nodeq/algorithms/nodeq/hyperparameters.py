"""NodeQ's hyperparameters, and the schedules that they define."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rllib_nodeq.algorithms.config import RunOptions
from rllib_nodeq.algorithms.nodeq.defaults import defaults_for
from rllib_nodeq.data.discounting import RewardTiming
from rllib_nodeq.data.experience import Horizon
from rllib_nodeq.data.logs import ReadingOptions
from rllib_nodeq.nn.node.trainer import TrainerOptions
from rllib_nodeq.options import Options
from rllib_nodeq.rollouts.environments import Description
from rllib_nodeq.rollouts.exploration import Exploration
from rllib_nodeq.spaces import ActionCodec

# A constant, or RLlib's usual [[step, value], ...], interpolated linearly.
Schedule = float | list[tuple[float, float]]

# Default schedules, as (share of `total_steps`, value).
# Brief episodes leave no room for repeats, which are much of what the larger shares pay for.
_EPSILON_BY_LENGTH = {
    0.0: [(1.0, 0.5), (4.0, 0.7)],
    0.2: [(1.0, 0.1), (4.0, 0.25)],
    1.0: [(1.0, 0.02), (4.0, 0.05)],
}
_DEFAULT_UPDATES, _MOST_UPDATES_PER_STEP = 15_000, 1 / 4
# In long episodes one decision changes the return by less than the network's errors.
_ACTION_GAP_BY_LENGTH = [(16.0, 0.0), (64.0, 0.8)]
# Repeats lead to distant states, which are of no use where returns look only a few decisions ahead.
_REPEAT_BY_FORESIGHT = [(10.0, 1.0), (20.0, 100.0)]
#: The gradient steps on logs alone.
DATA_UPDATES = 4000
# Once the policy gathers its own steps, the conservative term ends within this many.
_CONSERVATIVE_STEPS = 10_000
_INDEPENDENT_COPIES, _STEPS_PER_ROUND = 16, 64


class SamplingOptions(Options):
    """How env runners sample, and how that is reported."""

    steps_per_iteration: PositiveInt = 1000
    policy_sharing: Literal["by_space", "padded", "none"] | None = None
    num_env_runners: NonNegativeInt = 0
    num_envs_per_env_runner: PositiveInt | None = None
    gym_env_vectorize_mode: Literal["sync", "async"] = "sync"
    rollout_fragment_length: PositiveInt | Literal["auto"] = "auto"
    sample_timeout_s: PositiveFloat | None = 600.0
    num_cpus_per_env_runner: NonNegativeFloat = 1
    custom_resources_per_env_runner: dict[str, float] = Field(default_factory=dict)
    metrics_num_episodes_for_smoothing: PositiveInt = 100
    evaluation_share: float = Field(0.05, ge=0, le=10)

    def copies(self, task: Description) -> int:
        """Return how many copies of the environment each runner opens."""
        return self.num_envs_per_env_runner or (_INDEPENDENT_COPIES if task.is_independent else 1)

    def steps_per_round(self, task: Description) -> int:
        """Return how many steps a runner takes with one set of weights."""
        copies = self.copies(task)
        if self.rollout_fragment_length == "auto":
            return copies * math.ceil(_STEPS_PER_ROUND / copies)
        return copies * self.rollout_fragment_length


class DataOptions(ReadingOptions):
    """Which logs to learn from. Online, the updates on them alone are steps before step 0."""

    data: str | None = None
    online: bool = True
    data_updates: PositiveInt = DATA_UPDATES
    conservatism: NonNegativeFloat = 0.1

    def conservatism_at(self, step: int) -> float:
        """Return the weight of the conservative term."""
        share = interpolate([(0, 1), (_CONSERVATIVE_STEPS, 0)], step) if self.online else 1
        return self.conservatism * share if self.data else 0


class PolicyOptions(TrainerOptions):
    """How a policy learns and explores. Each module may have its own."""

    updates_per_step: float | None = Field(None, gt=0, le=1000)
    num_steps_sampled_before_learning_starts: NonNegativeInt = 256
    lr: PositiveFloat | list[tuple[float, float]] | None = None
    final_lr_fraction: float = Field(0.05, ge=0, le=1)
    gamma: float | None = Field(None, ge=0, le=1)
    discount_by_duration: bool | None = None
    reward_timing: RewardTiming | None = None
    n_step: int | None = Field(None, ge=1, le=1000)
    action_gap: float | None = Field(None, ge=0, lt=1)
    replay_capacity: PositiveInt | None = None
    epsilon: Schedule | None = None
    parameter_noise: Schedule | None = None
    max_exploration_repeat: int | None = Field(None, ge=1, le=100_000)
    shared_exploration: float = Field(0.5, ge=0, le=1)


class AlgorithmOptions(RunOptions, SamplingOptions, DataOptions, PolicyOptions):
    """What `NodeQConfig.training` sets. `docs/reference.md` explains each."""

    def suited_to(self, actions: ActionCodec) -> Self:
        """Return these settings with the defaults that the action space decides filled in."""
        defaults = defaults_for(actions)
        ratio = max(_DEFAULT_UPDATES / self.total_steps, defaults.least_updates_per_step)
        ratio = min(ratio, _MOST_UPDATES_PER_STEP) if self.online else 1.0
        usual = {"lr": defaults.lr, "action_gap": defaults.action_gap, "updates_per_step": ratio}
        return self.model_copy(update={k: v for k, v in usual.items() if getattr(self, k) is None})

    def horizon(self, task: Description) -> Horizon:
        """Return what these settings, or else the task's metadata, say about time.

        By default 1 / (1 - gamma) is half the time limit, from 20 to 100 decisions. A longer one
        would shrink the gaps between actions' values.
        """
        names = ("gamma", "discount_by_duration", "reward_timing")
        said = {name: task.metadata[name] for name in names if name in task.metadata}
        known = PolicyOptions.parse(said).model_copy(
            update=self.model_dump(include=set(names), exclude_none=True)
        )
        default = 1 - 1 / min(max((task.time_limit or math.inf) / 2, 20), 100)
        timing = known.reward_timing or "spread"
        return Horizon(known.gamma, known.discount_by_duration, timing, self.n_step, default)

    def learning_rate(self, step: int) -> float:
        """Return the rate after `step` environment steps. A plain number is the initial rate."""
        if isinstance(self.lr, list):
            return interpolate(self.lr, step)
        assert self.lr is not None
        start, end = (-self.data_updates, 0) if step < 0 else (0, self.total_steps)
        return self.lr * interpolate([(start, 1), (end, self.final_lr_fraction)], step)

    def schedules(self, actions: ActionCodec, episode_length: float) -> dict[str, Schedule]:
        """Return `epsilon` and `parameter_noise` by step, as given or by default."""
        usual = [(at, interpolate(each, episode_length)) for at, each in _EPSILON_BY_LENGTH.items()]
        defaults = defaults_for(actions)
        epsilon = defaults.epsilon_after_logs if self.data else defaults.epsilon or usual
        courses = {"epsilon": epsilon, "parameter_noise": defaults.parameter_noise}
        return {
            name: [(share * self.total_steps, value) for share, value in default]
            if (given := getattr(self, name)) is None
            else given
            for name, default in courses.items()
        }

    def exploration(self, step: int, actions: ActionCodec, found: Mapping[str, Any]) -> Exploration:
        """Return how much to explore after `step` steps, given what the learner has `found`."""
        schedules = self.schedules(actions, found["episode_length"])
        epsilon, noise = (interpolate(each, step) for each in schedules.values())
        epsilon = 1.0 if step < self._random_steps else epsilon
        repeat = self.longest_repeat(found["foresight"])
        return Exploration(epsilon, noise, self.shared_exploration, repeat)

    def longest_repeat(self, foresight: float) -> int:
        """Return for how many decisions at most a random part is kept."""
        return self.max_exploration_repeat or round(interpolate(_REPEAT_BY_FORESIGHT, foresight))

    def action_gap_for(self, episode_length: float, foresight: float) -> float:
        """Return the strength of advantage learning, given how many decisions share a return."""
        if self.action_gap is not None:
            return self.action_gap
        return interpolate(_ACTION_GAP_BY_LENGTH, min(episode_length, 2 * foresight))

    @property
    def _random_steps(self) -> int:
        return 0 if self.data else self.num_steps_sampled_before_learning_starts

    def updates_due(self, step: int) -> int:
        """Return how many gradient steps in all should have followed `step` environment steps."""
        assert self.updates_per_step is not None
        return min(0, step) + int(max(0, step - self._random_steps) * self.updates_per_step)


def interpolate(schedule: Schedule, at: float) -> float:
    """Return the value of `schedule`, which is constant beyond its ends."""
    if isinstance(schedule, int | float):
        return schedule
    steps, values = zip(*schedule, strict=True)
    return float(np.interp(at, steps, values))
