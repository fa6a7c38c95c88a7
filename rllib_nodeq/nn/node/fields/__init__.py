"""Vector fields f of equation 5, which carry the state [h, Q] along the parameter x."""

from rllib_nodeq.nn.node.fields.base import Solution, VectorField
from rllib_nodeq.nn.node.fields.linear import LinearField
from rllib_nodeq.nn.node.fields.mlp import MLPField

FIELDS: dict[str, type] = {"linear": LinearField, "mlp": MLPField}

__all__ = ["FIELDS", "LinearField", "MLPField", "Solution", "VectorField"]
