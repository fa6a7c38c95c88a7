"""What imitation and scoring need to know about a kind of planning task."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import PlannerOptions
from rllib_nodeq.planning.planning_policy import PlanningPolicy

#: Arrays with one row for each problem, under the names that the model's `loss` reads.
Demonstrations = dict[str, np.ndarray]
MAX_BYTES = 8 * 2**30


class Played(NamedTuple):
    """An episode that has ended: its unwrapped environment, first observation and last info."""

    task: Any
    first: Any
    length: int
    info: dict[str, Any]


class Domain(NamedTuple):
    """A kind of planning task.

    Attributes:
        policy: Its class of policies.
        fits: Whether an environment is of this kind.
        build: An untrained model for an environment.
        defaults: The settings of imitation, given an environment and any model's name.
        expert: The attribute of an environment that demonstrates.
        demonstrate: One row of `Demonstrations`, from an unwrapped environment and its observation.
        read: A user's own demonstrations for an environment, if the domain has such a file.
        measure: Samples of the domain's own measures, from one episode.
    """

    policy: type[PlanningPolicy]
    fits: Callable[[Any], bool]
    build: Callable[[Any, PlannerOptions], Any]
    defaults: Callable[[Any, str | None], dict[str, Any]]
    expert: str
    demonstrate: Callable[[Any, Any], Mapping[str, np.ndarray]]
    read: Callable[[Path, Any], Demonstrations] | None
    measure: Callable[[Any, Played], Mapping[str, Sequence[float]]]

    def from_expert(self, env: Any, count: int, seed: int) -> Demonstrations:
        """Draw `count` problems, with the environment's own solutions."""
        columns: Demonstrations = {}
        for index in range(count):
            observation, _ = env.reset(seed=None if index else seed)
            if not hasattr(env.unwrapped, self.expert):
                raise NodeQError(f"The environment has no expert ({self.expert}) to imitate.")
            row = self.demonstrate(env.unwrapped, observation)
            if not columns:
                if count * sum(each.nbytes for each in row.values()) > MAX_BYTES:
                    raise NodeQError(f"{count:,} such problems pass the limit of 8 GB. Lower maps.")
                columns = {k: np.empty((count, *v.shape), v.dtype) for k, v in row.items()}
            for name, values in row.items():
                columns[name][index] = values
        return columns
