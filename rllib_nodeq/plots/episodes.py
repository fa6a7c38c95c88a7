"""Playing episodes to look at."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.policies.evaluation import open_for, play
from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.environments import EnvSource
from rllib_nodeq.rollouts.episode import Episode

MAX_STEPS = 500


class Decision(NamedTuple):
    """What a policy saw and did. An episode's last observation has no action."""

    agent: Any
    observation: Any
    seen: Any
    action: Any = None


@contextlib.contextmanager
def open_rendering(
    policy: Policy, env: EnvSource, env_config: Mapping[str, Any]
) -> Iterator[Copies]:
    """Open one copy of the policy's environment, in `rgb_array` mode if it takes that."""
    with open_for(policy, env, env_config, 1) as copies:
        if "rgb_array" not in copies.description.metadata.get("render_modes", ()):
            yield copies
            return
    try:
        opened = open_for(policy, env, {**env_config, "render_mode": "rgb_array"}, 1)
    except NodeQError:
        opened = open_for(policy, env, env_config, 1)
    with opened as copies:
        yield copies


def record(
    policy: Policy, copies: Copies, seed: int, episodes: int, render: bool = True
) -> tuple[list[Decision], list[Image.Image]]:
    """Return the decisions and, if the copy renders, the frames of each episode's first steps."""
    env = copies.env(0)
    render = render and getattr(env.unwrapped, "render_mode", None) == "rgb_array"
    decisions: list[Decision] = []
    frames: list[Image.Image] = []
    waiting: dict[tuple[int, Any], int] = {}

    def observe(episode: Episode, actions: dict[Any, Any] | None) -> None:
        for agent, action in (actions or {}).items():
            index = waiting.pop((episode.key, agent))
            decisions[index] = decisions[index]._replace(action=copy.deepcopy(action))
        for agent, observation, *_ in episode.turns:
            waiting[episode.key, agent] = len(decisions)
            # A map may be megabytes, so it is shared with the decision before if it is the same.
            earlier = decisions[-1].observation if decisions else None
            decisions.append(
                Decision(agent, _kept(observation, earlier), episode.seats[agent].seen)
            )
        if render and not episode.copy:
            picture = env.render()
            frames.append(Image.fromarray(picture[0] if copies.in_lockstep else picture))

    for _ in play(policy, copies, episodes, seed, MAX_STEPS, observe):
        pass
    return decisions, frames


def _kept(observation: Any, earlier: Any) -> Any:
    if not (isinstance(observation, dict) and isinstance(earlier, dict)):
        return copy.deepcopy(observation)
    return {
        key: earlier[key] if np.array_equal(part, earlier.get(key, ())) else copy.deepcopy(part)
        for key, part in observation.items()
    }
