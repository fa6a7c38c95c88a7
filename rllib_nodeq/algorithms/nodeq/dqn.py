"""The paper's plug-and-play claim: the one piece that stock DQN needs besides `NodeQModule`."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import TD_ERROR_KEY
from torch import Tensor

from rllib_nodeq.algorithms.nodeq.module import PREDICTION
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.node.td import td_loss, td_target
from rllib_nodeq.nn.node.trainer import TrainerOptions


class NodeQDQNLearner(DQNTorchLearner):
    """RLlib's DQN learner with the NODE Q-network's loss.

    `learner_config_dict` may hold `target_noise` and `solver_error_weight`.
    """

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Any], fwd_out: dict[str, Any]
    ) -> Tensor:
        """Return the TD loss, and log the errors that prioritised replay needs."""
        if config.normalize_actions:
            raise NodeQError(
                "NodeQModule's actions are already in the environment's units. "
                "Call config.environment(normalize_actions=False)."
            )
        module, options = (
            self.module[module_id].unwrapped(),
            TrainerOptions.among(config.learner_config_dict),
        )
        reward, prediction = batch[Columns.REWARDS], fwd_out[PREDICTION]
        noise = torch.randn(len(reward), module.network.actions.max_parameters, device=self.device)
        target = td_target(
            module.network,
            module.target,
            reward=reward,
            discount=config.gamma ** batch["n_step"] * ~batch[Columns.TERMINATEDS].bool(),
            next_rows=module.rows(batch[Columns.NEXT_OBS]),
            noise=noise * options.target_noise,
        )
        errors = (prediction.q.detach() - target).abs()
        self.metrics.log_value((module_id, TD_ERROR_KEY), errors, reduce="item_series")
        return td_loss(prediction, target, options.solver_error_weight, batch["weights"])
