"""Imitation on RLlib's Learner. It starts no Ray processes."""

import contextlib
import time
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import PositiveInt
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from torch import Tensor

from rllib_nodeq.algorithms.vin.experiment import PlanningConfig, PlanningOptions, PlanningRun
from rllib_nodeq.algorithms.vin.module import VINModule
from rllib_nodeq.errors import NodeQError, NonFiniteError
from rllib_nodeq.nn.vin import GridTask
from rllib_nodeq.planning import demonstrations
from rllib_nodeq.run_folder import LOSS, STEPS

_DEFAULTS = {
    "vin": {"total_steps": 12_000, "lr": 0.02, "maps_per_batch": 8, "maps": 2000},
    "cnn": {"total_steps": 30_000, "lr": 0.002, "maps_per_batch": 16},
    "fcn": {"total_steps": 120_000, "lr": 0.002, "maps_per_batch": 16},
}
_PAPER_DEFAULTS = {"total_steps": 30_000, "lr": 0.004, "maps_per_batch": 12}
_WARM_UP_SHARE, _BATCHES_PER_ITERATION = 0.03, 50


class ImitationOptions(PlanningOptions):
    """A step is one map in a batch."""

    algorithm: Literal["imitation"] = "imitation"
    maps: PositiveInt = 5000
    maps_per_batch: PositiveInt
    demonstrations: str | None = None


class ImitationConfig(PlanningConfig):
    """Configures imitation of the environment's expert, or of a file of demonstrations."""

    options_class = ImitationOptions

    def _defaults(self) -> dict[str, Any]:
        return dict(_DEFAULTS.get(str(self._given.get("model", "vin")), _PAPER_DEFAULTS))

    def build_algo(self) -> "Imitation":
        """Gather the demonstrations, and return an untrained run."""
        return Imitation(self)


class ImitationLearner(TorchLearner):
    """Minimises `VINModule`'s imitation loss. A row of its batches is a whole map."""

    def configure_optimizers_for_module(self, module_id: str, config: Any) -> None:
        """Use Adam with a short memory, as gradients shrink fast once few moves are wrong."""
        parameters = list(self.module[module_id].planner.parameters())
        optimizer = torch.optim.Adam(parameters, betas=(0.9, 0.99), fused=True)
        self.register_optimizer(
            module_id=module_id, optimizer=optimizer, params=parameters, lr_or_lr_schedule=config.lr
        )

    def compute_loss_for_module(self, *, fwd_out: dict[str, Tensor], **_: Any) -> Tensor:
        """Return the loss that the module computed."""
        return fwd_out["imitation_loss"]


class Imitation(PlanningRun):
    """Each update plans a few maps once, and learns from every demonstrated cell of them."""

    def __init__(self, config: ImitationConfig) -> None:
        super().__init__(config)
        options = self.options
        if options.num_gpus_per_learner and not torch.cuda.is_available():
            raise NodeQError("This run needs 1 GPU, but this machine has 0.")
        torch.set_num_threads(1)  # Threads slow these small tensors down.
        with contextlib.closing(config.make_env()) as env:
            self.data = _gather(env, options)
            observations = dict(env.observation_space.spaces)
            observations["map"] = spaces.Box(-np.inf, np.inf, self.data.maps.shape[1:])
            spec = config.module_spec(
                observation_space=spaces.Dict(observations), action_space=env.action_space
            )
        settings = AlgorithmConfig().debugging(seed=options.seed).reporting(log_gradients=False)
        settings.learners(num_gpus_per_learner=options.num_gpus_per_learner)
        settings.training(lr=options.lr, grad_clip=1.0, grad_clip_by="global_norm")
        torch.manual_seed(options.seed)
        self.rllib = ImitationLearner(config=settings, module_spec=spec)
        self.rllib.build()

    def get_module(self) -> VINModule:
        """Return the learner's module."""
        return self.rllib.module[DEFAULT_MODULE_ID]

    def train(self) -> dict[str, Any]:
        """Take some gradient steps, and return their mean loss."""
        started, options = time.perf_counter(), self.options
        last = min(
            self.steps + _BATCHES_PER_ITERATION * options.maps_per_batch, options.total_steps
        )
        losses = []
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
        picks = rng.integers(len(self.data.maps), size=count)
        columns = {name: values[picks] for name, values in self.data._asdict().items()}
        columns["supervised"] = _supervised(columns["moves"], self.get_module().planner, rng)
        middle = (self.steps + count / 2) / options.total_steps
        [group] = self.rllib.get_optimizer().param_groups
        group["lr"] = options.lr * np.interp(middle, [0, _WARM_UP_SHARE, 1], [0, 1, 0]).item()
        batch = MultiAgentBatch({DEFAULT_MODULE_ID: SampleBatch(columns)}, env_steps=count)
        result = self.rllib.update(batch=batch)
        self.steps += count
        return float(result[DEFAULT_MODULE_ID]["total_loss"].peek())


def _gather(env: Any, options: ImitationOptions) -> demonstrations.Demonstrations:
    if options.demonstrations is None:
        return demonstrations.from_expert(env, min(options.maps, options.total_steps), options.seed)
    task = GridTask.of(env.observation_space, env.action_space)
    rules = getattr(env.unwrapped, "rules", None)
    return demonstrations.from_file(Path(options.demonstrations), task.channels, rules, task.moves)


def _supervised(moves: np.ndarray, planner: Any, rng: np.random.Generator) -> np.ndarray:
    """[M, A, H, W] demonstrated moves -> [M, H, W] flags of the cells to learn from."""
    shown = moves.any(axis=1)
    if planner.cells_per_map is None:
        return shown
    keys = (rng.random(shown.shape) * shown).reshape(len(shown), -1)
    least = np.sort(keys)[:, -min(planner.cells_per_map, keys.shape[1]), None]
    return shown & (keys >= least).reshape(shown.shape)
