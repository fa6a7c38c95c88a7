"""Finding out whether decisions have any bearing on what comes later.

If they have none, as in many scheduling and offloading tasks, the best policy takes the best reward
at each step, and later rewards are only noise in its targets.
"""

import enum

import numpy as np

from rllib_nodeq.data.replay import Replay
from rllib_nodeq.data.steps import select
from rllib_nodeq.spaces import LEGAL, Codec

# In standard errors. Chance gives this to one pair of features in 500 million.
_SIGNIFICANT = 6.0
_EXAMINED_ROWS = 8192
# With fewer rows for each time of an episode, anything might look like a clock.
_ROWS_PER_TIME = 8
_RANDOM_FEATURES, _MAX_FEATURES, _LONGEST_DELAY = 64, 2048, 32


class Verdict(enum.StrEnum):
    """What the steps have shown."""

    DEPENDENT = "dependent"
    INDEPENDENT = "independent"
    UNKNOWN = "unknown"


def examine(replay: Replay, codec: Codec) -> Verdict:
    """Test whether an observation and its action predict anything but their own reward.

    Any sign of that counts: in the next observation or mask, in the ending, in a duration, or in a
    later reward. An observation that merely persists is such a sign, so nearly every dynamic task
    is `DEPENDENT` at once. Only what runs like a clock, the same in every episode, is passed over.
    `INDEPENDENT` also needs the same test to find the action's own reward, which shows that it has
    the power to find something.
    """
    blocks, (parts, choices, legs) = codec.observations.blocks, codec.actions.shape
    if sum(each.size for each in blocks.values()) + parts * (choices + legs) > _MAX_FEATURES:
        return Verdict.DEPENDENT
    steps = replay.steps(_EXAMINED_ROWS)
    steps = select(steps, np.lexsort((steps["agent"], steps["episode"])))
    changes = (np.diff(steps["episode"]) != 0) | (np.diff(steps["agent"]) != 0)
    trajectory = np.append(0, changes.cumsum())
    now = np.flatnonzero(~changes)
    if len(now) < 2:
        return Verdict.UNKNOWN
    after, rng = select(steps, now + 1), np.random.default_rng(0)

    seen = [name for name in (*blocks, LEGAL) if name in steps]
    action = [steps["choice"][now, :, None] == np.arange(choices), steps["parameters"][now]]
    causes = _features([*(steps[name][now] for name in seen), *action], rng)
    for agent in np.unique(after["agent"]):  # What never changes for an agent is no cause.
        own = after["agent"] == agent
        causes[own] -= causes[own].mean(axis=0)
    moments = np.column_stack([after["episode"], after["time"]])
    moment = np.unique(moments, axis=0, return_inverse=True)[1].ravel()
    goes_on = ~after["terminated"]
    ending = [after["terminated"], after["last"], np.nan_to_num(after["duration"])]
    if _related(causes, _standard(_without_clocks(ending, after["time"])), moment):
        return Verdict.DEPENDENT
    if goes_on.any():
        following = _without_clocks([after[name][goes_on] for name in seen], after["time"][goes_on])
        if _related(causes[goes_on], _features(following, rng), moment[goes_on]):
            return Verdict.DEPENDENT

    # Ranks, so that a few huge rewards do not decide.
    rewards = _standard([np.unique(after["reward"], return_inverse=True)[1]])[:, 0]
    # A repeated action goes with later rewards by being taken again, so take out what each step's
    # own causes explain. The policy's progress ties a decision to earlier and later rewards alike,
    # which the difference cancels.
    ridge = causes.shape[1] * np.eye(causes.shape[1]) / 10
    unexplained = rewards - causes @ np.linalg.solve(causes.T @ causes + ridge, causes.T @ rewards)
    delayed = np.zeros((len(now), _LONGEST_DELAY))
    for delay in range(1, min(_LONGEST_DELAY + 1, len(now))):
        together = trajectory[now[delay:]] == trajectory[now[:-delay]]
        delayed[:-delay, delay - 1] += unexplained[delay:] * together
        delayed[delay:, delay - 1] -= unexplained[:-delay] * together
    if _related(causes, _standard([delayed]), moment):
        return Verdict.DEPENDENT
    has_power = _related(causes, rewards[:, None], moment)
    return Verdict.INDEPENDENT if has_power else Verdict.UNKNOWN


def _without_clocks(columns: list[np.ndarray], time: np.ndarray) -> list[np.ndarray]:
    """Zero the entries of [N, ...] columns that depend on the [N] time alone."""
    _, first, moment = np.unique(time, return_index=True, return_inverse=True)
    if len(time) < _ROWS_PER_TIME * len(first):
        return columns
    return [each * (each != each[first[moment]]).any(axis=0) for each in columns]


def _standard(columns: list[np.ndarray]) -> np.ndarray:
    """[N, ...] columns -> [N, M] entries with a mean of 0 and a deviation of 1, or all 0."""
    flat = np.hstack([each.reshape(len(each), -1).astype(np.float64) for each in columns])
    flat -= flat[0].copy()
    return (flat - flat.mean(axis=0)) / (flat.std(axis=0) + 1e-300)


def _features(columns: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return the entries, their sizes, and waves along random mixtures of a few of them."""
    plain = _standard(columns)
    mixed = plain[:, rng.integers(plain.shape[1], size=(_RANDOM_FEATURES, 3))]
    angles = (mixed * rng.normal(size=mixed.shape[1:])).sum(axis=2)
    waves = np.cos(angles + rng.uniform(0, np.pi, _RANDOM_FEATURES))
    return _standard([plain, np.abs(plain).round(9), waves])


def _related(causes: np.ndarray, effects: np.ndarray, moment: np.ndarray) -> bool:
    """Whether any of [N, C] standardised causes goes with any of [N, E] effects.

    Rows of one [N] `moment` are teammates'. What they share, such as a price, is one sample and
    not several, so chance has more room: the design effect of a cluster sample (Kish, 1965).
    """
    variance: np.ndarray | int = len(moment)
    if pairs := np.square(np.bincount(moment)).sum() - len(moment):
        order = np.argsort(moment)
        starts = np.unique(moment[order], return_index=True)[1]
        shared = (
            (np.add.reduceat(each[order], starts) ** 2).sum(axis=0) - (each**2).sum(axis=0)
            for each in (causes, effects)
        )
        variance = variance + np.outer(*shared).clip(0) / pairs
    return bool((np.abs(causes.T @ effects) > _SIGNIFICANT * np.sqrt(variance)).any())
