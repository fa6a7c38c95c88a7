"""Finding the domain of an environment or of a policy."""

from typing import Any

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.planning.control import CONTROL
from rllib_nodeq.planning.domain import Domain
from rllib_nodeq.planning.grid.domain import GRID
from rllib_nodeq.planning.web import WEB

DOMAINS = {domain.policy.domain: domain for domain in (GRID, CONTROL, WEB)}


def domain_of(env: Any) -> Domain:
    """Return the kind of planning task that `env` is."""
    for domain in DOMAINS.values():
        if domain.fits(env):
            return domain
    raise NodeQError(
        "A planning model needs the spaces of nodeq/GridWorld-v0, nodeq/Navigation-v0 or "
        "nodeq/WebNav-v0. For other tasks, use `nodeq train` with the model nodeq."
    )
