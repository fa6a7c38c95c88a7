"""What NodeQ's learner and imitation's share: flat optimisers, and state that is only arrays."""

from collections.abc import Mapping
from typing import Any

import torch
from ray.rllib.core import COMPONENT_OPTIMIZER

from rllib_nodeq.algorithms import private
from rllib_nodeq.errors import NodeQError, NonFiniteError
from rllib_nodeq.nn.optimizer import FlatAdam


class BaseLearner(private.UnwrappedLearner):
    """Keeps a `FlatAdam` for each module. Several learners average their gradients.

    Attributes:
        optimizers: By module id. `configure_optimizers_for_module` fills it.
    """

    def build(self) -> None:
        """Build the modules and their optimisers."""
        self.optimizers: dict[str, FlatAdam] = {}
        self.replicas = max(1, self.config.num_learners)
        self.rank = torch.distributed.get_rank() if self.replicas > 1 else 0
        if self.config.num_learners:
            cpus = self.config.num_cpus_per_learner
            torch.set_num_threads(1 if cpus == "auto" else max(1, int(cpus)))
        super().build()

    def placed(self, module_id: str) -> Any:
        """Return a module on this learner's device, with the same weights on every learner."""
        module = self.module[module_id].to(self.device)
        if self.replicas > 1:
            for tensor in module.state_dict().values():
                torch.distributed.broadcast(tensor, src=0)
        return module

    def update(self, *args: Any, **kwargs: Any) -> Any:
        """Refuse RLlib's batches: this learner draws its own, from the data that it holds."""
        raise NodeQError("This learner draws its own batches. Call algo.train() instead.")

    def _get_optimizer_state(self) -> dict[str, Any]:
        return {name: each.get_state() for name, each in self.optimizers.items()}

    def _set_optimizer_state(self, state: Mapping[str, Any]) -> None:
        for name in state.keys() & self.optimizers.keys():
            self.optimizers[name].set_state(state[name])

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> Any:
        """Add torch's random state, which an encoder's dropout uses, to a full snapshot."""
        state = super().get_state(components, not_components=not_components, **kwargs)
        if COMPONENT_OPTIMIZER in state:
            state["torch_rng"] = torch.get_rng_state().numpy()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state`."""
        super().set_state(state)
        if "torch_rng" in state:
            torch.set_rng_state(torch.tensor(state["torch_rng"]))


def non_finite_loss(module_id: str, step: int) -> NonFiniteError:
    """Return the error for a gradient that is not finite. All learners meet it together."""
    return NonFiniteError(
        f"The loss of {module_id} or its gradient became NaN or infinite near step {step:,}, from "
        "finite data. Lower lr, or check a custom encoder or field."
    )
