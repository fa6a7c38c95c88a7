"""Loading a policy of either kind, with neither Ray nor pickle."""

from collections.abc import Collection
from typing import Any

import torch

from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.policies.policy_file import StoredPolicy
from rllib_nodeq.policies.q_policy import QPolicy
from rllib_nodeq.storage.locations import Location


def load_policy(path: Location, *, trust: Collection[str] = (), **overrides: Any) -> Any:
    """Load a `Policy` from a run folder, an exported folder, a Tune trial or the file itself.

    Args:
        path: Where it is: a path or a URI.
        trust: Names of classes and environments that a file made elsewhere may run.
        **overrides: `solver`, `solver_steps`, `rtol`, `atol`, `resolution` or `ascent_steps`,
            to run the same weights another way; `encoder` or `field`, to supply your own class.
            For a planning model, `iterations` or `caution`.
    """
    file = StoredPolicy(path)
    policy: Policy
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb the caller's seed.
        if "planner" in file.contents:
            # Imported only here, since it brings in Numba and SciPy.
            from rllib_nodeq.planning.domains import DOMAINS

            policy = DOMAINS[file.contents["domain"]].policy.load(file, overrides)
        else:
            policy = QPolicy.load(file, overrides, trust)
    policy.trust = trust
    return policy
