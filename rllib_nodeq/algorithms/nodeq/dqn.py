"""The paper's plug-and-play claim: the one piece that stock DQN needs besides `NodeQModule`."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import TD_ERROR_KEY
from torch import Tensor

from rllib_nodeq.algorithms.nodeq.module import PREDICTION
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.node.td import next_value, td_loss
from rllib_nodeq.nn.node.trainer import TrainerOptions


class NodeQDQNLearner(DQNTorchLearner):
    """RLlib's DQN learner with the NODE Q-network's loss.

    `learner_config_dict` may hold `target_noise` and `solver_error_weight`.
    """

    def build(self) -> None:
        """Build the modules, and give their encoders any pretrained weights."""
        super().build()
        for module in self.module.values():
            if weights := module.unwrapped().begin_run():
                module.unwrapped().set_state(weights)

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
        parts, _, legs = module.network.codec.actions.shape
        noise = torch.randn(len(reward), parts, legs, device=self.device) * options.target_noise
        following = module.seen(batch[Columns.NEXT_OBS])
        discount = config.gamma ** batch["n_step"] * ~batch[Columns.TERMINATEDS].bool()
        target = reward + discount * next_value(module.network, module.target, following, noise)
        errors = (prediction.q.detach() - target).abs()
        self.metrics.log_value((module_id, TD_ERROR_KEY), errors, reduce="item_series")
        return td_loss(prediction, target, options.solver_error_weight, batch["weights"])
