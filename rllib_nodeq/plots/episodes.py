"""Playing episodes to look at."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from PIL import Image

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.evaluation import EnvSource, episode_seeds, episode_starter, open_environment
from rllib_nodeq.policy import Policy
from rllib_nodeq.rollouts.adapters import Adapter
from rllib_nodeq.rollouts.stepping import decide

_MAX_STEPS = 500


class Decision(NamedTuple):
    """What a policy saw and did."""

    policy_id: str
    observation: Any
    action: Any


def open_for_rendering(policy: Policy, env: EnvSource, env_config: Mapping[str, Any]) -> Adapter:
    """Open the environment in `rgb_array` mode if it has one and takes `render_mode`."""
    plain = open_environment(policy, env, env_config)
    if "rgb_array" not in plain.metadata.get("render_modes", ()):
        return plain
    try:
        rendering = open_environment(policy, env, {**env_config, "render_mode": "rgb_array"})
    except NodeQError:
        return plain
    plain.env.close()
    return rendering


def record(
    policy: Policy, env: Adapter, seed: int, episodes: int, render: bool = True
) -> tuple[list[Decision], list[Image.Image]]:
    """Return the decisions and, if `env` renders, the frames of each episode's first steps."""
    render = render and getattr(env.env.unwrapped, "render_mode", None) == "rgb_array"
    start, decisions, frames = episode_starter(policy, env), [], []
    for episode_seed in episode_seeds(seed, episodes):
        episode = start(env, episode_seed)
        while True:
            if render:
                frames.append(Image.fromarray(env.env.render()))
            if env.done or episode.length >= _MAX_STEPS:
                break
            [actions] = decide([episode])
            for agent, observation, *_ in episode.turns:
                if agent in actions:
                    decision = Decision(episode.players[agent].policy, observation, actions[agent])
                    decisions.append(copy.deepcopy(decision))
            episode.step(actions)
    return decisions, frames
