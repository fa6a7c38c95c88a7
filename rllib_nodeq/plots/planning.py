"""What a planning model has learned, on one problem."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from rllib_nodeq.planning.planning_policy import PlanningPolicy
from rllib_nodeq.planning.web import WebPolicy

Observations = Sequence[Mapping[str, Any]]
_SHOWN_LINKS = 4


def plan_figure(policy: PlanningPolicy, seen: Observations, task: Any) -> Figure:
    """Return a figure of the policy's reasoning in the episode that `task` has just had."""
    figure = _links(policy, seen, task) if isinstance(policy, WebPolicy) else _map(policy, seen)
    if origin := getattr(task, "data_origin", None):
        figure.supxlabel(f"data: {origin}", fontsize="small", parse_math=False)
    return figure


@torch.inference_mode()
def _map(policy: PlanningPolicy, seen: Observations) -> Figure:
    """The map, the learned reward and value, and the path, side by side."""
    layers, goal = torch.tensor(seen[0]["map"]).float(), torch.tensor(seen[0]["goal"])
    path = np.array([each["position"][:2] for each in seen])
    learned = policy.planner.explain(layers[None], goal[None].round().long())
    scale = getattr(policy.planner.task, "scale", 1)
    rows, columns = (side // scale for side in layers.shape[1:])
    # A photograph is shown as it is. Of a map's channels, the first is the darkest.
    shades = -torch.linspace(1, 0, len(layers) + 1)[:-1].square()
    picture = layers.mean(dim=0) if scale > 1 else torch.tensordot(shades, layers, dims=1)
    figure = Figure(figsize=(3.2 * (len(learned) + 2), 3.1), layout="constrained")
    first, *middle, last = panels = figure.subplots(1, len(learned) + 2)
    for axes, title in ((first, "map"), (last, "path")):
        axes.imshow(picture.numpy(), cmap="gray", extent=(-0.5, columns - 0.5, rows - 0.5, -0.5))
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


def _links(policy: WebPolicy, seen: Observations, task: Any) -> Figure:
    """The likeliest links of each page on the way."""
    steps, names = seen[:-1], task.site.names
    figure = Figure(figsize=(7, 0.9 + 1.3 * len(steps)), layout="constrained")
    figure.suptitle(f"Find: {names[task.expert_path[-1]]}", parse_math=False)
    panels = figure.subplots(len(steps), sharex=True, squeeze=False)[:, 0]
    for axes, step, chances in zip(panels, steps, policy.scores(steps).softmax(1), strict=True):
        links = task.links(step["page"])
        best = np.argsort(chances[: len(links)].numpy())[-_SHOWN_LINKS:]
        is_nearer = task.hops[links[best]] < task.hops[step["page"]]
        axes.barh(range(len(best)), chances.numpy()[best], color=np.where(is_nearer, "C2", "C7"))
        axes.set_yticks(range(len(best)), [names[page] for page in links[best]], parse_math=False)
        axes.set_title(f"On {names[step['page']]}", fontsize="medium", parse_math=False)
    panels[-1].set(xlim=(0, 1), xlabel="probability; green links lead nearer to the target")
    return figure
