"""NodeQ's hyperparameters, and the schedules that they define."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from rllib_nodeq.nn.node.trainer import TrainerOptions
from rllib_nodeq.rollouts.exploration import Exploration

# A constant, or RLlib's usual [[step, value], ...], interpolated linearly.
Schedule = float | list[tuple[float, float]]

# Default schedules, as (share of `total_steps`, value).
_EPSILON = [(0.0, 0.3), (0.2, 0.05), (1.0, 0.01)]
_PARAMETER_NOISE = [(0.0, 0.1), (1.0, 0.01)]
# A long run has data to spare, so by default it reuses each transition less.
_DEFAULT_UPDATES = 15_000
# In long episodes one decision changes the return by less than the network's errors.
_LONG_EPISODE, _LONG_EPISODE_ACTION_GAP = 32, 0.8


class AlgorithmOptions(TrainerOptions):
    """What `NodeQConfig.training` sets. `docs/reference.md` explains each."""

    total_steps: PositiveInt = 100_000
    steps_per_iteration: PositiveInt = 1000
    updates_per_step: float | None = Field(None, gt=0, le=1000)
    num_steps_sampled_before_learning_starts: NonNegativeInt = 256
    lr: PositiveFloat | list[tuple[float, float]] = 1.5e-3
    final_lr_fraction: float = Field(0.05, ge=0, le=1)
    gamma: float | None = Field(None, ge=0, le=1)
    discount_by_duration: bool | None = None
    n_step: int | None = Field(None, ge=1, le=1000)
    action_gap: float | None = Field(None, ge=0, lt=1)
    replay_capacity: PositiveInt | None = None
    epsilon: Schedule | None = None
    parameter_noise: Schedule | None = None
    max_exploration_repeat: int = Field(100, ge=1, le=100_000)
    shared_exploration: float = Field(0.5, ge=0, le=1)
    policy_sharing: Literal["by_space", "none"] = "by_space"
    checkpoint_seconds: PositiveFloat = 300.0
    checkpoints_to_keep: PositiveInt = 2

    def learning_rate(self, step: int) -> float:
        """Return the rate after `step` environment steps. A plain number is the initial rate."""
        if isinstance(self.lr, list):
            return interpolate(self.lr, step)
        return self.lr * interpolate([(0, 1), (self.total_steps, self.final_lr_fraction)], step)

    def exploration(self, step: int) -> Exploration:
        """Return how much to explore after `step` environment steps."""
        epsilon, noise = (
            interpolate(default, step / self.total_steps)
            if given is None
            else interpolate(given, step)
            for given, default in (
                (self.epsilon, _EPSILON),
                (self.parameter_noise, _PARAMETER_NOISE),
            )
        )
        untrained = step < self.num_steps_sampled_before_learning_starts
        epsilon = 1.0 if untrained else epsilon
        return Exploration(epsilon, noise, self.shared_exploration, self.max_exploration_repeat)

    def action_gap_for(self, episode_length: float) -> float:
        """Return the strength of advantage learning, given the decisions in a mean episode."""
        if self.action_gap is not None:
            return self.action_gap
        return _LONG_EPISODE_ACTION_GAP if episode_length > _LONG_EPISODE else 0.0

    def updates_due(self, step: int) -> int:
        """Return how many gradient steps in all should have followed `step` environment steps."""
        learning_steps = max(0, step - self.num_steps_sampled_before_learning_starts)
        default = min(max(_DEFAULT_UPDATES / self.total_steps, 1 / 20), 1 / 4)
        return int(learning_steps * (self.updates_per_step or default))


def interpolate(schedule: Schedule, at: float) -> float:
    """Return the value of `schedule`, which is constant beyond its ends."""
    if isinstance(schedule, int | float):
        return schedule
    steps, values = zip(*schedule, strict=True)
    return float(np.interp(at, steps, values))
