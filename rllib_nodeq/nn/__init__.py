"""The networks, in plain PyTorch. Nothing here imports Ray."""

from rllib_nodeq.nn.encoders import DefaultEncoder
from rllib_nodeq.nn.node.architecture import NetworkOptions
from rllib_nodeq.nn.node.fields import LinearField, MLPField, VectorField
from rllib_nodeq.nn.node.network import NodeQNetwork
from rllib_nodeq.nn.node.solvers import Solver

__all__ = [
    "DefaultEncoder",
    "LinearField",
    "MLPField",
    "NetworkOptions",
    "NodeQNetwork",
    "Solver",
    "VectorField",
]
