"""Keeping Q low for the actions that logs have never tried (CQL: Kumar et al., 2020)."""

import torch
from torch import Tensor

from rllib_nodeq.nn.node.curves import Curves, sum_of_terms
from rllib_nodeq.nn.node.fields import Solution

#: Of the soft maximum, in the network's units.
TEMPERATURE = 0.05


def penalized(
    curves: Curves, features: Tensor, legal: Tensor | None, choice: Tensor, parameters: Tensor
) -> tuple[Solution, Tensor]:
    """Return [B] Q of logged actions, and by how much a soft maximum over all actions exceeds it.

    CQL samples actions to estimate that maximum. Here it is a sum over the curves' grids, for
    each decision within an action, given the logged ones before it. The logged action is a term
    too, so the excess is never negative, and a peak between grid points gains nothing.
    """
    leads = [curves.first_leads(features, legal, choice, parameters)]
    prediction = curves(features, choice, parameters, leads)
    padded = (torch.nn.functional.pad(each / TEMPERATURE, (0, 1)) for each in leads)
    excess = TEMPERATURE * torch.stack([each.logsumexp(dim=1) for each in padded]).sum(dim=0)
    return prediction, sum_of_terms(excess, curves.parts)
