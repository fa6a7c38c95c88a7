"""Imitation on RLlib's Learner. It starts no Ray processes."""

import contextlib
import time
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from torch import Tensor

from rllib_nodeq.algorithms.vin.experiment import PlanningConfig, PlanningOptions, PlanningRun
from rllib_nodeq.errors import NodeQError, NonFiniteError
from rllib_nodeq.planning.domain import Demonstrations
from rllib_nodeq.planning.domains import domain_of
from rllib_nodeq.run_folder import LOSS, STEPS

_WARM_UP_SHARE, _BATCHES_PER_ITERATION = 0.03, 50


class ImitationOptions(PlanningOptions):
    """A step is one problem in a batch: a map, or a query."""

    algorithm: Literal["imitation"] = "imitation"
    maps: PositiveInt = 5000
    maps_per_batch: PositiveInt
    demonstrations: str | None = None


class ImitationConfig(PlanningConfig):
    """Configures imitation of the environment's expert, or of a file of demonstrations."""

    options_class = ImitationOptions

    def _defaults(self) -> dict[str, Any]:
        with contextlib.closing(self.make_env()) as env:
            return domain_of(env).defaults(env, self._given.get("model"))

    def build_algo(self) -> "Imitation":
        """Gather the demonstrations, and return an untrained run."""
        return Imitation(self)


class ImitationModule(TorchRLModule):
    """Holds the model of any planning domain, as `planner`."""

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {LOSS: self.planner.loss(batch)}


class ImitationLearner(TorchLearner):
    """Minimises the model's own loss. A row of its batches is a whole problem, such as a map."""

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Keep a second, pickled copy of the model out of checkpoints."""
        return (), {}

    def configure_optimizers_for_module(self, module_id: str, config: Any) -> None:
        """Use Adam with a short memory, as gradients shrink fast once few moves are wrong."""
        parameters = list(self.module[module_id].planner.parameters())
        optimizer = torch.optim.Adam(parameters, betas=(0.9, 0.99), fused=True)
        self.register_optimizer(
            module_id=module_id, optimizer=optimizer, params=parameters, lr_or_lr_schedule=config.lr
        )

    def compute_loss_for_module(self, *, fwd_out: dict[str, Tensor], **_: Any) -> Tensor:
        """Return the loss that the module computed."""
        return fwd_out[LOSS]


class Imitation(PlanningRun):
    """Each update plans a few problems once each, and learns from many states of them."""

    def __init__(self, config: ImitationConfig) -> None:
        super().__init__(config)
        options = self.options
        if options.num_gpus_per_learner and not torch.cuda.is_available():
            raise NodeQError("This run needs 1 GPU, but this machine has 0.")
        torch.set_num_threads(1)  # Threads slow these small tensors down.
        torch.manual_seed(options.seed)
        with contextlib.closing(config.make_env()) as env:
            self.data = self._gather(env)
            spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
            modules = ImitationModule(**spaces).as_multi_rl_module()
            modules[DEFAULT_MODULE_ID].planner = self._domain.build(env, config.planner_options)
        settings = AlgorithmConfig().debugging(seed=options.seed).reporting(log_gradients=False)
        settings.learners(num_gpus_per_learner=options.num_gpus_per_learner)
        settings.training(lr=options.lr, grad_clip=1.0, grad_clip_by="global_norm")
        self.rllib = ImitationLearner(config=settings, module=modules)
        self.rllib.build()

    def _gather(self, env: Any) -> Demonstrations:
        options, domain = self.options, self._domain
        if options.demonstrations is None:
            return domain.from_expert(env, min(options.maps, options.total_steps), options.seed)
        if domain.read is None:
            raise NodeQError("This task takes no demonstrations: its links show the best paths.")
        return domain.read(Path(options.demonstrations), env)

    def get_module(self) -> ImitationModule:
        """Return the learner's module."""
        return self.rllib.module[DEFAULT_MODULE_ID]

    def train(self) -> dict[str, Any]:
        """Take some gradient steps, and return their mean loss."""
        started, options = time.perf_counter(), self.options
        last = min(
            self.steps + _BATCHES_PER_ITERATION * options.maps_per_batch, options.total_steps
        )
        losses: list[float] = []
        while self.steps < last or not losses:
            losses.append(self._update(min(options.maps_per_batch, last - self.steps or 1)))
        if not np.isfinite(losses).all():
            raise NonFiniteError(f"The loss became NaN or infinite by step {last:,}. Lower lr.")
        return {
            STEPS: self.steps,
            LOSS: float(np.mean(losses)),
            "time_this_iter_s": time.perf_counter() - started,
        }

    def _update(self, count: int) -> float:
        options = self.options
        # Seeded by the step, so that a resumed run goes on exactly as an unbroken one.
        rng = np.random.default_rng([options.seed, self.steps])
        picks = rng.integers(len(next(iter(self.data.values()))), size=count)
        columns = {name: values[picks] for name, values in self.data.items()}
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        middle = (self.steps + count / 2) / options.total_steps
        [group] = self.rllib.get_optimizer().param_groups
        group["lr"] = options.lr * np.interp(middle, [0, _WARM_UP_SHARE, 1], [0, 1, 0]).item()
        batch = MultiAgentBatch({DEFAULT_MODULE_ID: SampleBatch(columns)}, env_steps=count)
        result = self.rllib.update(batch=batch)
        self.steps += count
        return float(result[DEFAULT_MODULE_ID]["total_loss"].peek())
