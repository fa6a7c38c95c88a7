"""Neural-ODE Q-networks and Value Iteration Networks, on Ray RLlib.

Names are imported on first use, so that running a policy never pays for importing Ray.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rllib_nodeq.algorithms.nodeq.algorithm import NodeQ
    from rllib_nodeq.algorithms.nodeq.config import NodeQConfig
    from rllib_nodeq.algorithms.nodeq.dqn import NodeQDQNLearner
    from rllib_nodeq.algorithms.nodeq.learner import NodeQLearner
    from rllib_nodeq.algorithms.nodeq.module import NodeQModule
    from rllib_nodeq.algorithms.runtime import start_ray
    from rllib_nodeq.algorithms.vin.imitation import Imitation, ImitationConfig
    from rllib_nodeq.algorithms.vin.module import VINModule
    from rllib_nodeq.algorithms.vin.reinforcement import ReinforcementConfig
    from rllib_nodeq.errors import NodeQError
    from rllib_nodeq.experiments.seeds import train_seeds
    from rllib_nodeq.experiments.training import train
    from rllib_nodeq.planning.encoders import CNNEncoder, VINEncoder
    from rllib_nodeq.planning.planning_policy import PlanningPolicy
    from rllib_nodeq.policies.estimation import estimate
    from rllib_nodeq.policies.evaluation import evaluate
    from rllib_nodeq.policies.interface import Policy
    from rllib_nodeq.policies.loading import load_policy
    from rllib_nodeq.policies.onnx_file import export_onnx
    from rllib_nodeq.policies.recording import record

__all__ = [
    "CNNEncoder",
    "Imitation",
    "ImitationConfig",
    "NodeQ",
    "NodeQConfig",
    "NodeQDQNLearner",
    "NodeQError",
    "NodeQLearner",
    "NodeQModule",
    "PlanningPolicy",
    "Policy",
    "ReinforcementConfig",
    "VINEncoder",
    "VINModule",
    "estimate",
    "evaluate",
    "export_onnx",
    "load_policy",
    "record",
    "start_ray",
    "train",
    "train_seeds",
]

_MODULES = {
    "CNNEncoder": "planning.encoders",
    "Imitation": "algorithms.vin.imitation",
    "ImitationConfig": "algorithms.vin.imitation",
    "NodeQ": "algorithms.nodeq.algorithm",
    "NodeQConfig": "algorithms.nodeq.config",
    "NodeQDQNLearner": "algorithms.nodeq.dqn",
    "NodeQError": "errors",
    "NodeQLearner": "algorithms.nodeq.learner",
    "NodeQModule": "algorithms.nodeq.module",
    "PlanningPolicy": "planning.planning_policy",
    "Policy": "policies.interface",
    "ReinforcementConfig": "algorithms.vin.reinforcement",
    "VINEncoder": "planning.encoders",
    "VINModule": "algorithms.vin.module",
    "estimate": "policies.estimation",
    "evaluate": "policies.evaluation",
    "export_onnx": "policies.onnx_file",
    "load_policy": "policies.loading",
    "record": "policies.recording",
    "start_ray": "algorithms.runtime",
    "train": "experiments.training",
    "train_seeds": "experiments.seeds",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
