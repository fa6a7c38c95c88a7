"""NodeQ's Learner: many gradient steps per call, on ready-made columns."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import torch
from ray.rllib.core import COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_nodeq.errors import NonFiniteError
from rllib_nodeq.nn.node.trainer import QTrainer
from rllib_nodeq.nn.normalization import Scales

STATISTICS = "statistics"
_TORCH_RNG = "torch_rng"


class NodeQLearner(TorchLearner):
    """Runs a `QTrainer` for each module. Several learners average their gradients."""

    def build(self) -> None:
        """Build the modules and their trainers."""
        self._trainers: dict[str, QTrainer] = {}
        self._options: dict[str, Any] = {}
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: Any) -> None:
        """Give the module its trainer, and register the optimiser for checkpoints."""
        module = self.module[module_id].unwrapped().to(self.device)
        self._options[module_id] = options = config.options
        replicas = max(1, self.config.num_learners)
        self._trainers[module_id] = trainer = QTrainer(
            module.network, module.target, options, replicas
        )
        self.register_optimizer(
            module_id=module_id, optimizer=trainer.optimizer, params=[trainer.weights]
        )

    def compute_loss_for_module(self, **_: Any) -> NoReturn:
        """Refuse: `QTrainer` owns the loss, so that targets can span several minibatches."""
        raise NotImplementedError("To change the loss, subclass NodeQDQNLearner instead.")

    def update(
        self,
        *,
        training_data: Any,
        timesteps: Mapping[str, int],
        scales: Mapping[str, Scales],
        episode_length: float,
        return_state: bool = False,
    ) -> dict[str, Any]:
        """Take a gradient step for every minibatch of each module's columns.

        Returns:
            Each module's mean statistics and, if `return_state`, the weights for env runners.
        """
        step, statistics = timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME], {}
        for module_id, columns in training_data.batch.policy_batches.items():
            trainer, options = self._trainers[module_id], self._options[module_id]
            lr, action_gap = options.learning_rate(step), options.action_gap_for(episode_length)
            trainer.online.normalizer.load(scales[module_id])
            # Arrays from Ray's object store are read-only, which torch does not support.
            batch = {
                name: torch.from_numpy(np.require(values, requirements="W")).to(self.device)
                for name, values in columns.items()
            }
            means = trainer.train(batch, batch.pop("noise"), lr, action_gap)
            statistics[module_id] = {name: float(mean) for name, mean in means.items()}
            # Gradients are shared, so with several learners all of them stop together.
            if not math.isfinite(statistics[module_id]["grad_norm"]):
                raise NonFiniteError(
                    f"The loss of {module_id} or its gradient became NaN or infinite near step "
                    f"{step:,}, from finite data. Lower lr, or check a custom encoder or field."
                )
            statistics[module_id] |= {"learning_rate": lr, "action_gap": action_gap}
        weights = self.module.get_state(inference_only=True) if return_state else None
        return {STATISTICS: statistics, COMPONENT_RL_MODULE: weights}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Add torch's random state, which an encoder's dropout uses, to a full snapshot."""
        state = super().get_state(*args, **kwargs)
        if COMPONENT_OPTIMIZER in state:
            state[COMPONENT_OPTIMIZER] = copy.deepcopy(state[COMPONENT_OPTIMIZER])
            state[_TORCH_RNG] = torch.get_rng_state().numpy()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state`, sharing no memory with it."""
        super().set_state(copy.deepcopy(state))
        if _TORCH_RNG in state:
            torch.set_rng_state(torch.tensor(state[_TORCH_RNG]))
