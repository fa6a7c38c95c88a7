"""NodeQ: double Q-learning with a NODE Q-network, as an RLlib Algorithm."""

from ray import tune

from rllib_nodeq.algorithms.nodeq.algorithm import NodeQ

tune.register_trainable("NodeQ", NodeQ)
