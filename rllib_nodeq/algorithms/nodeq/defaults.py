"""The defaults that depend on the kind of action."""

from typing import NamedTuple

from rllib_nodeq.data.experience import N_STEP_SHARE
from rllib_nodeq.spaces import ActionCodec

#: Values by the share of `total_steps` that has passed.
type Course = tuple[tuple[float, float], ...]


class Defaults(NamedTuple):
    """What settings that were left open become. None leaves one to the length of the episodes.

    Attributes:
        least_updates_per_step: A long run has data to spare, so it reuses each step less, down to
            this.
        replay_share: Of the run's steps, how many are kept.
        recency: How much `Replay.draw` favours the latest of them.
        n_step_share: Of the decisions that returns look ahead, how many are summed. More spread
            news faster, with bias.
    """

    lr: float = 1.5e-3
    least_updates_per_step: float = 1 / 20
    action_gap: float | None = None
    epsilon: Course | None = None
    epsilon_after_logs: Course = ((0.0, 0.15), (1.0, 0.05))
    parameter_noise: Course = ((0.0, 0.1), (1.0, 0.01))
    replay_share: float = 0.25
    recency: float = 1
    n_step_share: float = N_STEP_SHARE


# Chosen on MuJoCo's robots. Joints act together, so after a random start they explore by noise
# alone. That never cuts a return short, as a random choice does, so returns are shorter.
# A joint's curve answers to how the others moved in the replay, which should be as they do now.
_JOINTS = Defaults(
    lr=7e-4,
    least_updates_per_step=1 / 4,
    action_gap=0.0,
    epsilon=((0.0, 1.0), (0.015, 1.0), (0.02, 0.0)),
    epsilon_after_logs=((0.0, 0.0),),
    parameter_noise=((0.0, 0.2), (0.1, 0.07), (1.0, 0.03)),
    replay_share=1.0,
    recency=3,
    n_step_share=1 / 32,
)


def defaults_for(actions: ActionCodec) -> Defaults:
    """Return the defaults for an action space."""
    return _JOINTS if actions.are_joints else Defaults()
