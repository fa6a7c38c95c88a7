"""What a learner keeps for a policy: its replay, and what the steps have shown about the task."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from rllib_nodeq.data.discounting import Discounting, RewardTiming
from rllib_nodeq.data.independence import Verdict, examine
from rllib_nodeq.data.replay import Replay, Returns
from rllib_nodeq.data.scales import ObservationScales
from rllib_nodeq.data.steps import Steps, concatenate, select
from rllib_nodeq.data.value_scale import ValueScale
from rllib_nodeq.nn.node.mixing import WORLD
from rllib_nodeq.spaces import LEGAL, Codec

#: The usual `Horizon.n_step_share`.
N_STEP_SHARE = 1 / 20
_SAMPLE = 1024
_FIRST_EXAMINATION, _EXAMINATION_GROWTH = 1000, 1.5
_OUTCOME = ("episode", "agent", "reward", "duration", "last")


class Horizon(NamedTuple):
    """What the settings and the task say about time. None leaves it to the steps.

    Attributes:
        default_gamma: Per decision or, if time is counted, per mean duration.
        n_step_share: The default `n_step`, as a share of the decisions that returns look ahead.
        is_markov: Whether observations are taken to show all that an action changes.
    """

    gamma: float | None = None
    by_duration: bool | None = None
    reward_timing: RewardTiming = "spread"
    n_step: int | None = None
    default_gamma: float = 0.99
    n_step_share: float = N_STEP_SHARE
    is_markov: bool = True


class Calibration(NamedTuple):
    """How to learn from the steps so far.

    Attributes:
        scales: For the network's `Normalizer` and, as `world`, the mean and gain of a team's state.
        discounting: The task's. That of `returns` is 0 where this gives the same best policy.
        episode_length: The mean number of decisions in a trajectory.
        foresight: How many decisions the returns look ahead: 1 / (1 - gamma per decision).
    """

    scales: dict[str, Any]
    discounting: Discounting
    returns: Returns
    episode_length: float
    foresight: float
    has_masks: bool
    mean_duration: float


class Experience:
    """Takes in steps, and calibrates learning to them."""

    def __init__(
        self,
        codec: Codec,
        capacity: int,
        horizon: Horizon,
        device: torch.device | str = "cpu",
        team_size: int = 0,
    ) -> None:
        self.replay = Replay(codec, capacity, device, team_size)
        self._codec, self._horizon = codec, horizon
        self._observations, self._values = ObservationScales(codec.observations), ValueScale()
        self._unmeasured: list[Steps] = []
        self._facts: dict[str, Any] = {
            "decisions": 0,
            "trajectories": 0,
            "mean_duration": None,  # 0 if the task reports none.
            "verdict": Verdict.UNKNOWN,
            "examined_at": 0,
            "reward_timing": None,  # That of rows which were folded with another than the task's.
        }

    def add(self, steps: Steps) -> None:
        """Store steps."""
        follows = self.replay.add(steps)
        self._facts["decisions"] += int(follows.sum())
        self._facts["trajectories"] += int((~follows).sum())
        # Measuring many rows at once is far cheaper, but pictures must not pile up.
        self._unmeasured.append(steps | {"follows": follows})
        if sum(each.nbytes for each in steps.values()) * len(self._unmeasured) > 2**24:
            self._measure()

    def _measure(self) -> None:
        if not any(steps["follows"].any() for steps in self._unmeasured):
            return
        steps = concatenate(self._unmeasured, self._codec.actions.exists)
        self._unmeasured = []
        self._observations.add(select(steps, ~steps["last"]) if not steps["last"].all() else steps)
        outcomes = {name: steps[name][steps["follows"]] for name in _OUTCOME}
        durations = torch.from_numpy(outcomes["duration"])
        if self._facts["mean_duration"] is None:
            # A duration that comes only with an episode's end is not that of an action.
            is_timed = bool((durations >= 0).all())
            self._facts["mean_duration"] = float(durations.mean()) if is_timed else 0.0
        self.discounting.require_valid(durations)
        self._values.add(outcomes, *(each.numpy() for each in self.discounting.weights(durations)))

    @property
    def discounting(self) -> Discounting:
        """The task's discounting."""
        horizon, unit = self._horizon, self._facts["mean_duration"]
        by_duration = bool(unit) if horizon.by_duration is None else horizon.by_duration
        default = horizon.default_gamma ** (1 / unit if by_duration and unit else 1)
        gamma = default if horizon.gamma is None else horizon.gamma
        return Discounting(
            gamma, by_duration, self._facts["reward_timing"] or horizon.reward_timing
        )

    def calibrate(self, generator: torch.Generator) -> Calibration:
        """Return how to learn now. The replay must hold a decision."""
        self._measure()
        facts, discounting = self._facts, self.discounting
        learned = Discounting(0.0) if self._is_independent() else discounting
        sample = self.replay.seen(places := self.replay.draw(_SAMPLE, generator), pictures=False)
        scales: dict[str, Any] = self._observations.estimate(
            {k: v.cpu().numpy() for k, v in sample.items()}
        )
        if WORLD in self.replay.columns:
            world = self.replay.columns[WORLD][places].double().cpu().numpy()
            scales["world"] = (
                world.mean(axis=0),
                np.where(np.ptp(world, axis=0), 1 / (world.std(axis=0) + 1e-30), 0),
            )
        per_decision = learned.gamma ** (facts["mean_duration"] or 1 if learned.by_duration else 1)
        foresight = 1 / max(1 - per_decision, 0.01)
        scales |= self._values.estimate(learned.gamma > 0, foresight)
        usual = max(1, round(foresight * self._horizon.n_step_share))
        # A longer return would blame a good action for a rare loss that exploring ran into later.
        n_step = self._horizon.n_step or (1 if self._values.has_rare_losses else usual)
        length = facts["decisions"] / max(1, facts["trajectories"])
        has_masks = LEGAL in self.replay.columns
        return Calibration(
            scales,
            discounting,
            Returns(learned, n_step),
            length,
            foresight,
            has_masks,
            facts["mean_duration"] or 0.0,
        )

    def _is_independent(self) -> bool:
        """Whether a gamma that nobody chose can be 0. One sign against that settles it for good."""
        facts = self._facts
        if self._horizon.gamma is not None or not self._horizon.is_markov:
            return False
        due = max(_FIRST_EXAMINATION, math.ceil(facts["examined_at"] * _EXAMINATION_GROWTH))
        if facts["verdict"] != Verdict.DEPENDENT and facts["decisions"] >= due:
            facts["examined_at"] = facts["decisions"]
            verdict = examine(self.replay, self._codec)
            if verdict != Verdict.UNKNOWN:
                facts["verdict"] = verdict
        return facts["verdict"] == Verdict.INDEPENDENT

    def get_state(self) -> dict[str, Any]:
        """Return a snapshot of all but the replay."""
        self._measure()
        moments = {name: dict(each.state) for name, each in self._observations.moments.items()}
        return {"facts": dict(self._facts), "moments": moments, "values": self._values.state}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore the result of `get_state`."""
        self._facts, self._values = dict(state["facts"]), ValueScale(state["values"])
        self._facts["verdict"] = Verdict(self._facts["verdict"])
        self._unmeasured = []
        for name, moments in self._observations.moments.items():
            moments.state = dict(state["moments"][name])
