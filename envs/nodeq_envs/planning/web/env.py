"""The WebNav task (Nogueira and Cho, 2016), as Value Iteration Networks use it."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from nodeq_envs.arguments import checked_integer, checked_option
from nodeq_envs.canvas import BLUE, GREEN, INK, Canvas, DrawnEnv, Frame
from nodeq_envs.planning.web.files import read_site
from nodeq_envs.planning.web.site import FAR, synthetic_site

Observation = dict[str, Any]

_MAX_HOPS, _HORIZON = 4, 8
_TEST_SHARE = 5  # One page in this many is a target in the test split only.


class WebNav(DrawnEnv[Observation, int]):
    """Follow links to the page that a query is about.

    A page's embedding comes from its name and the first half of its sentences. A query is up to 4
    consecutive sentences of the second half.

    Observation:
        ``page``: its number. ``query``: a unit vector. ``visited``: [9] the episode's pages so far,
        then -1. ``action_mask``: a flag for each of the page's links.

    Action:
        Which link to follow, in the order of the linked pages' numbers.

    Reward:
        1 on reaching the target, and otherwise 0.

    Start:
        A uniform query of the split, and a uniform page from 1 to 4 links away from its target.

    Ending:
        The target, a page without links, and a link that does not exist terminate. The episode is
        truncated after 8 moves. ``info`` has ``is_success``.

    Args:
        data_dir: A folder of CSV, TSV or Parquet tables, whose headers are optional: ``links``
            (source, target), ``texts`` or ``article_leads`` (page, text), and perhaps
            ``categories`` (page, a path such as ``Science.Physics``). By default, the site is
            synthetic.
        embedder: ``module:callable``, from a list of texts to an array of vectors. By default,
            latent semantic analysis.
        pages: The size of the synthetic site.
        split: ``"train"`` or ``"test"``. A hash of its name makes a page a target in exactly one.
        render_mode: ``"rgb_array"`` or None.

    Attributes:
        site: The pages and links, which an agent may know.
        hops: [N] the expert: each page's least number of links to the target, or `FAR`.
        expert_path: One shortest path from the start.
        path: The episode's pages so far.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 - Gymnasium declares it so.
        "independent_copies": True,
        "render_modes": ["rgb_array"],
        "render_fps": 1,
        "evaluation_config": {"split": "test"},
    }

    def __init__(
        self,
        data_dir: str | None = None,
        embedder: str | None = None,
        pages: int = 2000,
        split: str = "train",
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        is_test = checked_option("split", split, ("train", "test")) == "test"
        if data_dir is None:
            self.site = site = synthetic_site(checked_integer("pages", pages, 50, 10**6))
        else:
            self.site = site = read_site(Path(data_dir), embedder)
        self.data_origin, count = site.origin, len(site.names)
        hashes = np.array([zlib.crc32(name.encode()) for name in site.names])
        is_linked = np.bincount(site.links.indices, minlength=count) > 0
        is_target = is_linked & ((hashes % _TEST_SHARE == 0) == is_test)
        self._queries = np.flatnonzero(is_target[site.targets])
        if not len(self._queries):
            raise ValueError(f"{data_dir} has too few linked pages with texts for a {split} split.")

        self._most_links = int(np.diff(site.links.indptr).max())
        self.action_space = spaces.Discrete(self._most_links)
        self.observation_space = spaces.Dict(
            page=spaces.Discrete(count),
            query=spaces.Box(-1, 1, site.queries.shape[1:]),
            visited=spaces.Box(-1, count - 1, (_HORIZON + 1,), np.int64),
            action_mask=spaces.MultiBinary(self._most_links),
        )

    def links(self, page: int) -> NDArray[np.int32]:
        """Return the pages that `page` links to, in the order of the actions."""
        first, last = self.site.links.indptr[page : page + 2]
        return self.site.links.indices[first:last]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Draw a query and a start."""
        super().reset(seed=seed)
        self._query = self.np_random.choice(self._queries)
        self.hops = np.full(len(self.site.names), FAR, np.uint8)
        self.hops[self.site.targets[self._query]] = 0
        for count in range(1, _MAX_HOPS + 1):
            self.hops[(self.site.links @ (self.hops < FAR)) & (self.hops == FAR)] = count
        page = int(self.np_random.choice(np.flatnonzero((self.hops > 0) & (self.hops < FAR))))
        self.path, self.expert_path = [page], [page]
        while self.hops[page]:
            page = int(self.links(page)[self.hops[self.links(page)].argmin()])
            self.expert_path.append(page)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Follow one link."""
        links = self.links(self.path[-1])
        exists = bool(0 <= action < len(links))
        if exists:
            self.path.append(int(links[action]))
        success = not self.hops[self.path[-1]]
        terminated = success or not exists or not len(self.links(self.path[-1]))
        truncated = not terminated and len(self.path) > _HORIZON
        return self._observe(), float(success), terminated, truncated, {"is_success": success}

    def _observe(self) -> Observation:
        has_link = np.arange(self._most_links) < len(self.links(self.path[-1]))
        return {
            "page": np.int64(self.path[-1]),
            "query": self.site.queries[self._query].clip(-1, 1),
            "visited": np.array(self.path + [-1] * (_HORIZON + 1 - len(self.path))),
            "action_mask": has_link.astype(np.int8),
        }

    def _frame(self) -> Frame:
        canvas = Canvas(0j, complex(12, _HORIZON + 2), 384)
        for step, page in enumerate(self.path):
            colour = GREEN if not self.hops[page] else BLUE if step == len(self.path) - 1 else INK
            canvas.text(complex(6, _HORIZON + 1 - step), self.site.names[page], colour, 16)
        return canvas.finish(f"{self.data_origin}    find: {self.site.names[self.expert_path[-1]]}")
