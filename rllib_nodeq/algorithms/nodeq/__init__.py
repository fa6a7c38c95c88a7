"""NodeQ: double Q-learning with a NODE Q-network, as an RLlib Algorithm."""

from ray import tune

from rllib_nodeq.algorithms.nodeq.algorithm import NodeQ
from rllib_nodeq.algorithms.nodeq.config import NodeQConfig

NodeQConfig.default_algo_class = NodeQ
tune.register_trainable("NodeQ", NodeQ)
