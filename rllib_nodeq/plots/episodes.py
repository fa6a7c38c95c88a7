"""Playing episodes to look at."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from PIL import Image

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.evaluation import episode_starter
from rllib_nodeq.policy import Policy
from rllib_nodeq.rollouts.adapters import Adapter
from rllib_nodeq.rollouts.stepping import decide
from rllib_nodeq.rollouts.summary import episode_seeds

MAX_STEPS = 500


class Decision(NamedTuple):
    """What a policy saw and did."""

    policy_id: str
    observation: Any
    action: Any


def with_rendering(build: Callable[[dict[str, Any]], Any]) -> Any:
    """Call `build` with extra arguments for `rgb_array` mode, if the environment takes them."""
    plain = build({})
    if "rgb_array" not in getattr(plain, "metadata", {}).get("render_modes", ()):
        return plain
    try:
        rendering = build({"render_mode": "rgb_array"})
    except NodeQError:
        return plain
    plain.close()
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
            if env.done or episode.length >= MAX_STEPS:
                break
            [actions] = decide([episode])
            for agent, observation, *_ in episode.turns:
                if agent in actions:
                    decision = Decision(episode.players[agent].policy, observation, actions[agent])
                    decisions.append(copy.deepcopy(decision))
            episode.step(actions)
    return decisions, frames
