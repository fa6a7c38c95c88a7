"""NodeQ's Learner: it keeps the replay, and takes many gradient steps in one call."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from ray.rllib.core import COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE
from torch import Tensor

from rllib_nodeq.algorithms.learner import BaseLearner, non_finite_loss
from rllib_nodeq.algorithms.nodeq.module import PREDICTION
from rllib_nodeq.algorithms.nodeq.q_learning import QLearning, has_diverged
from rllib_nodeq.data.discounting import Discounting
from rllib_nodeq.data.steps import Steps
from rllib_nodeq.nn.node.td import td_loss
from rllib_nodeq.nn.node.trainer import QTrainer

_LEARNING = "learning"


class Report(NamedTuple):
    """How things stand on a learner, each by module id."""

    weights: dict[str, Any]
    statistics: dict[str, dict[str, float]]
    used: dict[str, dict[str, Any]]
    discounting: dict[str, Discounting]


class NodeQLearner(BaseLearner):
    """Runs Q-learning for each module. To change the loss, override `compute_loss_for_module`.

    Attributes:
        learning: By module id.
    """

    def build(self) -> None:
        """Build the modules and their trainers."""
        self.learning: dict[str, QLearning] = {}
        self._seed = np.random.SeedSequence(self.config.seed).entropy
        self._step = 0
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: Any) -> None:
        """Give the module its trainer and its replay."""
        module = self.placed(module_id)
        options = config.options.suited_to(module.network.codec.actions)

        def loss(batch: dict[str, Tensor], prediction: Any) -> Tensor:
            return self.compute_loss_for_module(
                module_id=module_id, config=config, batch=batch, fwd_out={PREDICTION: prediction}
            )

        trainer = QTrainer(module.network, module.target, options, loss, self.replicas)
        self.optimizers[module_id] = trainer.optimizer
        horizon = options.horizon(self.config.description)
        logged = self.config.logged_decisions
        self.learning[module_id] = QLearning(trainer, options, horizon, len(self.module), logged)

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Tensor], fwd_out: dict[str, Any]
    ) -> Tensor:
        """Return the loss, from `fwd_out["prediction"].q` and `batch["target"]`, both [B].

        `batch` also has the observations' blocks, `choice` and `parameters`.
        """
        return td_loss(fwd_out[PREDICTION], batch["target"], config.solver_error_weight)

    def install(self, module_id: str, spec: Any) -> None:
        """Add a module, or replace one."""
        spec.inference_only = False
        self.module.add_module(module_id, spec.build(), override=True)
        self.configure_optimizers_for_module(
            module_id, self.config.get_config_for_module(module_id)
        )

    def remove_module(self, module_id: str, **kwargs: Any) -> Any:
        """Remove a module, with its replay."""
        del self.learning[module_id], self.optimizers[module_id]
        self._module_optimizers.setdefault(module_id, [])
        return super().remove_module(module_id, **kwargs)

    def learn(self, steps: Mapping[str, list[Steps]], since: int, step: int) -> Report | None:
        """Store `steps`, and take the updates that fell due from the count `since` to `step`.

        A GPU goes on working after this returns, so there the report is of the previous call.
        """
        earlier = self.report() if self.device.type == "cuda" else None
        self._step = step
        for index, (module_id, learning) in enumerate(self.learning.items()):
            if self.should_module_be_updated(module_id):
                for each in steps.get(module_id, ()):
                    learning.experience.add(each)
                entropy: Any = [self._seed, step % 2**63, self.rank, index]
                learning.train(
                    since, step, np.random.SeedSequence(entropy).generate_state(1).item()
                )
        report = earlier or self.report()
        return None if self.rank else report

    def report(self) -> Report:
        """Return how things stand once every update has ended, or raise if one has diverged."""
        learning = self.learning.items()
        statistics = {name: each.statistics() for name, each in learning}
        for name in statistics:
            if has_diverged(statistics[name]):
                raise non_finite_loss(name, self._step)
        return Report(
            self.module.get_state(inference_only=True),
            statistics,
            {name: dict(each.used) for name, each in learning},
            {name: each.experience.discounting for name, each in learning},
        )

    def replay_shard(self) -> dict[str, Steps]:
        """Return a copy of each replay that holds anything."""
        replays = ((name, each.experience.replay) for name, each in self.learning.items())
        return {name: replay.steps() for name, replay in replays if replay.columns}

    def refill(self, steps: Mapping[str, list[Steps]] | None) -> None:
        """Add stored steps, which have been measured already. None empties every replay."""
        for name, learning in self.learning.items():
            learning.forget_calibration()
            if steps is None:
                learning.experience.replay.clear()
            for each in (steps or {}).get(name, ()):
                learning.experience.replay.add(each)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> Any:
        """Add what the steps have shown, to a full snapshot."""
        state = super().get_state(components, not_components=not_components, **kwargs)
        if COMPONENT_OPTIMIZER in state:
            state[_LEARNING] = {name: each.get_state() for name, each in self.learning.items()}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state`."""
        super().set_state(state)
        for name in state.get(COMPONENT_RL_MODULE, {}).keys() & self.learning.keys():
            self.learning[name].forget_calibration()
        for name in state.get(_LEARNING, {}).keys() & self.learning.keys():
            self.learning[name].set_state(state[_LEARNING][name])
