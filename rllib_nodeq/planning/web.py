"""Following links to the page that a query is about."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nodeq_envs.planning.web.site import FAR, Site, unit
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import PlannerOptions, build_planner
from rllib_nodeq.nn.vin.graph import CATEGORY_LINKS, GraphTask, Navigator
from rllib_nodeq.planning.domain import Domain, Played
from rllib_nodeq.planning.planning_policy import PlanningPolicy, stack

_TRIES = 4  # In the paper's measure, the links that may be tried on a page.
_DEFAULTS = {"total_steps": 12_000, "lr": 0.02, "maps_per_batch": 16, "maps": 8000}


class WebPolicy(PlanningPolicy):
    """Gives a link of one site, from `page`, `query` and `visited`."""

    domain, sizes_class = "web", GraphTask

    @torch.inference_mode()
    def scores(self, observations: Sequence[Mapping[str, Any]]) -> Tensor:
        """Return [B, most links] logits of each page's links, padded with minus infinity."""
        batch, sizes = stack(observations, ("page", "query", "visited")), self.planner.task
        pages, visited = batch["page"].long().view(-1, 1), batch["visited"].long()
        if batch["query"].shape[1:] != (sizes.dimensions,):
            raise NodeQError(f"A query must be {sizes.dimensions} numbers.")
        if pages.min() < 0 or torch.cat([pages, visited], dim=1).max() >= sizes.pages:
            raise NodeQError(f"Pages are numbered from 0 to {sizes.pages - 1}.")
        return self.planner(batch["query"].float(), pages, visited.clamp(min=-1))[0][:, 0]

    def _act(self, observations: Sequence[Mapping[str, Any]]) -> list[int]:
        return self.scores(observations).argmax(dim=1).tolist()

    def require_fit(self, env: Any) -> None:
        """Raise unless `env` has the policy's links, and nearly the same embeddings."""
        if _fits(env) and _sizes(env.unwrapped.site) == self.planner.task:
            site, own = env.unwrapped.site, self.planner.embeddings.numpy()
            same_links = np.array_equal(site.links.indices, self.planner.links)
            if same_links and np.linalg.norm(site.embeddings - own) < 0.1 * np.linalg.norm(own):
                return
        raise NodeQError("The policy was trained on another site, or with another embedder.")


def _fits(env: Any) -> bool:
    return isinstance(getattr(getattr(env, "unwrapped", None), "site", None), Site)


def _sizes(site: Site) -> GraphTask:
    pages, dimensions = site.embeddings.shape
    return GraphTask(pages, site.links.nnz, dimensions, site.categories.shape[0])


def _build(env: Any, options: PlannerOptions) -> Navigator:
    site = env.unwrapped.site
    model = build_planner(_sizes(site), options)
    members = site.categories.astype(np.float32)
    traffic = (members @ site.links @ members.T).toarray() / np.maximum(1, members.sum(axis=1))
    np.fill_diagonal(traffic, np.inf)
    tables = {
        "embeddings": site.embeddings,
        "links": site.links.indices,
        "starts": site.links.indptr,
        "category_embeddings": unit(members @ site.embeddings),
        "category_links": np.argsort(-traffic, axis=1)[:, :CATEGORY_LINKS],
    }
    for name, buffer in model.named_buffers():
        buffer.copy_(torch.tensor(tables[name]))
    return model


def _demonstrate(task: Any, observation: Any) -> dict[str, np.ndarray]:
    return {"queries": observation["query"], "ranks": (task.hops + 1) * (task.hops < FAR)}


def _measure(policy: WebPolicy, played: Played) -> dict[str, list[float]]:
    """Walk the expert's path, and see if the policy's best links always include a right one."""
    task, path = played.task, np.array(played.task.expert_path)
    states = [
        played.first | {"page": page, "visited": np.where(np.arange(len(path)) <= step, path, -1)}
        for step, page in enumerate(path[:-1])
    ]
    has_next, has_best = True, True
    for page, following, scores in zip(path, path[1:], policy.scores(states), strict=False):
        links = task.links(page)
        tried = links[np.argsort(-scores[: len(links)].numpy(), kind="stable")[:_TRIES]]
        has_next &= following in tried
        has_best &= task.hops[following] in task.hops[tried]
    return {"top4_success_rate": [has_next], "top4_any_path_rate": [has_best]}


WEB = Domain(
    policy=WebPolicy,
    fits=_fits,
    build=_build,
    defaults=lambda env, model: _DEFAULTS,
    expert="hops",
    demonstrate=_demonstrate,
    read=None,
    measure=_measure,
)
