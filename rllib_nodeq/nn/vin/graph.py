"""Value iteration on a graph of links, with memory linear in their number, and its baseline."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin.base import Imitator, any_move_loss

#: Each category links to itself and to the others that its pages link to most.
CATEGORY_LINKS = 8
_PAGES_PER_QUERY = 32
_REVISIT_PENALTY = 1e4


class GraphTask(NamedTuple):
    """The sizes of a site."""

    pages: int
    links: int
    dimensions: int
    categories: int


def best_neighbour(values: Tensor, links: Tensor, starts: Tensor | None = None) -> Tensor:
    """Return the [N, M] maximum of [N, M] values over each node's links; 0 if it has none.

    Args:
        values: For M problems at once.
        links: [E] linked nodes, or [N, L] if every node has L.
        starts: [N + 1] where each node's links begin in `links`.
    """
    return nn.functional.embedding_bag(
        links, values, starts, mode="max", include_last_offset=starts is not None
    )


class Navigator(Imitator):
    """Scores the links of pages for a query. The site is in its buffers, and is saved with it."""

    embeddings: Tensor
    links: Tensor
    starts: Tensor

    def __init__(self, task: GraphTask) -> None:
        super().__init__(task)
        self.register_buffer("embeddings", torch.zeros(task.pages, task.dimensions))
        self.register_buffer("links", torch.zeros(task.links, dtype=torch.long))
        self.register_buffer("starts", torch.zeros(task.pages + 1, dtype=torch.long))

    def score(
        self, queries: Tensor, visited: Tensor, pages: Tensor, origin: Tensor, linked: Tensor
    ) -> Tensor:
        """Return the [L] logits of L links.

        Args:
            queries: [M, D].
            visited: [M, N] flags of the pages that are known not to be the target.
            pages: [M, S] where the links are.
            origin: [L] each link's place in `pages`, flattened.
            linked: [L] where it leads.
        """
        raise NotImplementedError

    def forward(self, queries: Tensor, pages: Tensor, visited: Tensor) -> tuple[Tensor, Tensor]:
        """Score the links of [M, S] pages, given [M, D] queries and [M, V] visited pages or -1.

        Returns:
            [M, S, most links] logits, padded with minus infinity, and the linked pages.
        """
        first, last = self.starts[pages.flatten()], self.starts[pages.flatten() + 1]
        places = first[:, None] + torch.arange(
            max(1, int((last - first).max())), device=first.device
        )
        exists = places < last[:, None]
        linked, origin = self.links[places * exists], exists.nonzero()[:, 0]
        # The spare last column takes the padding.
        seen = exists.new_zeros(len(queries), self.task.pages + 1)
        seen[torch.arange(len(queries), device=seen.device)[:, None], visited] = True
        logits = self.score(queries, seen[:, :-1], pages, origin, linked[exists])
        logits = logits - _REVISIT_PENALTY * seen[origin // pages.shape[1], linked[exists]]
        padded = logits.new_full(exists.shape, -torch.inf).masked_scatter(exists, logits)
        return padded.view(*pages.shape, -1), linked.view(*pages.shape, -1)

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Learn from [M, D] `queries` and [M, N] `ranks`: 1 + the hops to the target, or 0 if far.

        Pages are drawn equally from each distance, as an episode passes through them.
        """
        ranks = batch["ranks"].long()
        counts = ranks.new_zeros(len(ranks), 256).scatter_add_(1, ranks, torch.ones_like(ranks))
        odds = (ranks > 1) / counts.gather(1, ranks)
        pages = odds.multinomial(_PAGES_PER_QUERY, replacement=True)
        logits, linked = self(batch["queries"].float(), pages, pages[:, :0])
        following = ranks.gather(1, linked.flatten(1)).view_as(linked)
        is_best = following == ranks.gather(1, pages)[..., None] - 1
        return any_move_loss(logits, is_best)


class LinkVIN(Navigator):
    """Plans on the whole link graph: stop at a page for its reward, or pay to follow a link.

    The reward is a learned likeness of page and query. A visited page has none, so after a wrong
    guess the plan turns to the next best.
    """

    def __init__(self, task: GraphTask, iterations: int = 4) -> None:
        super().__init__(task)
        self.iterations = iterations
        self.log_weights = nn.Parameter(torch.zeros(2, task.dimensions))
        self.log_gain = nn.Parameter(torch.tensor(2.5))
        self.log_cost = nn.Parameter(torch.tensor(0.0))

    def plan(self, queries: Tensor, visited: Tensor) -> tuple[Tensor, Tensor]:
        """[M, D] queries and [M, N] flags -> [N, M] rewards and values, none below 0."""
        page_weights, query_weights = self.log_weights.exp()
        lengths = (self.embeddings.square() @ page_weights.square()).clamp(min=1e-12).sqrt()
        sought = nn.functional.normalize(queries * query_weights) * page_weights
        likeness = self.embeddings @ sought.T / lengths[:, None]
        values = rewards = self.log_gain.exp() * (1 + likeness) * ~visited.T
        for _ in range(self.iterations):
            onward = best_neighbour(values.contiguous(), self.links, self.starts)
            values = torch.maximum(rewards, onward - self.log_cost.exp())
        return rewards, values

    def score(
        self, queries: Tensor, visited: Tensor, pages: Tensor, origin: Tensor, linked: Tensor
    ) -> Tensor:
        return self.plan(queries, visited)[1][linked, origin // pages.shape[1]]


class Reactive(Navigator):
    """The paper's baseline, tanh(W [page; query]) . linked page, which starts as their likeness.

    It may also prefer pages with many links, the more so while it is far from the query.
    """

    def __init__(self, task: GraphTask) -> None:
        super().__init__(task)
        self.wanted = nn.Linear(2 * task.dimensions, task.dimensions)
        self.hubs = nn.Parameter(torch.zeros(2))
        self.log_gain = nn.Parameter(torch.tensor(2.5))
        for parameter in self.wanted.parameters():
            nn.init.zeros_(parameter)

    def situations(self, queries: Tensor, pages: Tensor) -> Tensor:
        """Return the [M * S, 2 D] page and query."""
        here = self.embeddings[pages.flatten()]
        return torch.cat([here, queries.repeat_interleave(pages.shape[1], dim=0)], dim=1)

    def score(
        self, queries: Tensor, visited: Tensor, pages: Tensor, origin: Tensor, linked: Tensor
    ) -> Tensor:
        situations = self.situations(queries, pages)
        here, sought = situations.chunk(2, dim=1)
        # Scaled so that one learning rate suits both this matrix and the single numbers.
        wanted = (sought + self.wanted(situations) / self.task.dimensions**0.5).tanh()
        likeness = (wanted.index_select(0, origin) * self.embeddings[linked]).sum(dim=1)
        urge = self.hubs[0] + 5 * self.hubs[1] * (here * sought).sum(dim=1)
        return self.log_gain.exp() * likeness + urge[origin] * self.starts.diff()[linked].log1p()


class CategoryVIN(Reactive):
    """The paper's form: plan on the small graph of categories, and add that to the baseline."""

    category_embeddings: Tensor
    category_links: Tensor

    def __init__(self, task: GraphTask, iterations: int = 4) -> None:
        if not task.categories:
            raise NodeQError("The model vin-paper plans on categories, but the site has none.")
        super().__init__(task)
        self.iterations = iterations
        links = torch.zeros(task.categories, min(task.categories, CATEGORY_LINKS), dtype=torch.long)
        self.register_buffer("category_links", links)
        self.register_buffer("category_embeddings", torch.zeros(task.categories, task.dimensions))
        self.gains = nn.Parameter(torch.ones(2, task.dimensions))
        self.shifts = nn.Parameter(torch.zeros(2, task.dimensions))
        self.trust = nn.Linear(2 * task.dimensions, 1)

    def _affinity(self, vectors: Tensor, kind: int) -> Tensor:
        """[M, D] -> [M, C]: kind 0 is f_R's, and 1 the attention's."""
        return (
            4 * (self.gains[kind] * vectors + self.shifts[kind] / 10) @ self.category_embeddings.T
        )

    def score(
        self, queries: Tensor, visited: Tensor, pages: Tensor, origin: Tensor, linked: Tensor
    ) -> Tensor:
        values = rewards = self._affinity(queries, 0).tanh().T.contiguous()
        for _ in range(self.iterations):
            values = rewards + 0.5 * best_neighbour(values, self.category_links)
        distinct, place = linked.unique(return_inverse=True)
        attention = (self._affinity(self.embeddings[distinct], 1) - 3).sigmoid()
        planned = (attention @ values)[place, origin // pages.shape[1]] / self.task.categories**0.5
        trust = self.trust(self.situations(queries, pages)).tanh()[origin, 0]
        return super().score(queries, visited, pages, origin, linked) + trust * planned
