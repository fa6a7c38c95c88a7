"""What a planning model has learned, on one map."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

from rllib_nodeq.planning.policy import PlanningPolicy
from rllib_nodeq.planning.scoring import open_environment
from rllib_nodeq.plots.episodes import MAX_STEPS, with_rendering
from rllib_nodeq.rollouts.environments import EnvSource
from rllib_nodeq.rollouts.summary import episode_seeds


def plan_figure(
    policy: PlanningPolicy, seed: int, env: EnvSource, env_config: Mapping[str, Any]
) -> tuple[Figure, list[Image.Image]]:
    """Play an episode. Return its map, reward, value and path side by side, and its frames."""
    opened = with_rendering(lambda extra: open_environment(policy, env, {**env_config, **extra}))
    with contextlib.closing(opened):
        first, _ = opened.reset(seed=next(episode_seeds(seed, 1)))
        observation, path, frames, done = first, [], [], False
        while True:
            path.append(np.array(observation["position"]))
            if opened.render_mode == "rgb_array":
                frames.append(Image.fromarray(opened.render()))
            if done or len(path) > MAX_STEPS:
                break
            observation, _, *endings, _ = opened.step(policy.act(observation))
            done = any(endings)
    return _draw(policy, first, np.array(path)), frames


@torch.inference_mode()
def _draw(policy: PlanningPolicy, observation: Mapping[str, Any], path: np.ndarray) -> Figure:
    layers, goal = torch.tensor(observation["map"]).float(), torch.tensor(observation["goal"])
    learned = policy.planner.explain(layers[None], goal[None])
    # The first channel is the darkest.
    picture = torch.tensordot(torch.linspace(1, 0, len(layers) + 1)[:-1] ** 2, layers, dims=1)
    figure = Figure(figsize=(3.2 * (len(learned) + 2), 3.1), layout="constrained")
    first, *middle, last = panels = figure.subplots(1, len(learned) + 2)
    for axes, title in ((first, "map"), (last, "path")):
        axes.imshow(picture.numpy(), cmap="Greys")
        axes.set_title(title)
        axes.plot(*path[0, ::-1], "o", color="C0")
    last.plot(path[:, 1], path[:, 0], color="C0", linewidth=2)
    for axes, (name, values) in zip(middle, learned.items(), strict=True):
        axes.set(title=f"learned {name}", facecolor="black")  # Shows where a value is infinite.
        figure.colorbar(axes.imshow(values[0].numpy()), shrink=0.8)
    for axes in panels:
        axes.plot(goal[1], goal[0], "*", color="C3", markersize=12)
        axes.set(xticks=[], yticks=[])
    return figure
