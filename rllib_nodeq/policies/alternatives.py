"""What it is worth to depart from the best action in one of its parts."""

import numpy as np
import torch

from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.node.curves import scaled_sum
from rllib_nodeq.nn.node.network import as_tensors
from rllib_nodeq.nn.node.td import shortfall
from rllib_nodeq.nn.normalization import worth
from rllib_nodeq.spaces import Columns


@torch.inference_mode()
def q_of_alternatives(
    network: NodeQNetwork, row: Columns, choices: np.ndarray, parameters: np.ndarray
) -> np.ndarray:
    """Return [n, P] Q, in units of reward, with one part as given and all others at their best.

    Q is a sum of terms, so one pass serves every part.

    Args:
        network: Gives Q.
        row: One encoded observation.
        choices: [n, P].
        parameters: [n, P, D], in [0, 1]; unused ones must be zero.
    """
    seen, curves = as_tensors(network.codec.stack([row])), network.curves
    features, legal = network.features(seen), network.legal(seen)
    bent = bool(network.normalizer.is_bent)
    best = curves.best(features, legal)
    best_terms = curves.terms(features, best.choice, best.parameters).q
    given = torch.tensor(choices), torch.tensor(parameters, dtype=features.dtype)
    terms = curves.terms(features.expand(len(choices), -1), *given).q.view(choices.shape)
    q = worth(scaled_sum(terms + (best_terms.sum() - best_terms), curves.parts), bent)
    if network.action_gap:  # Give back what training took from the targets.
        q += network.action_gap * shortfall(curves, features, legal, q, bent)
    return (q * network.normalizer.value_scale).numpy()
