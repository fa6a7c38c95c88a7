"""Imitation, as an RLlib Algorithm whose learners hold the demonstrations."""

import contextlib
import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS
from torch import Tensor

from rllib_nodeq.algorithms.learner import BaseLearner, non_finite_loss
from rllib_nodeq.algorithms.vin.config import PlanningAlgorithm, PlanningConfig, PlanningOptions
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.optimizer import FlatAdam
from rllib_nodeq.nn.vin import PlannerOptions, build_planner
from rllib_nodeq.planning.domains import DOMAINS
from rllib_nodeq.policies.evaluation import evaluate

LOSS = "imitation_loss"
_WARM_UP_SHARE, _BATCHES_PER_ITERATION = 0.03, 50


class ImitationOptions(PlanningOptions):
    """A step is one problem in a batch: a map, or a query."""

    algorithm: Literal["imitation"] = "imitation"
    maps: PositiveInt
    maps_per_batch: PositiveInt
    demonstrations: str | None = None


class ImitationModule(TorchRLModule):
    """Holds the model of any planning domain, as `planner`."""

    def setup(self) -> None:
        """Build the model."""
        options = PlannerOptions.among(self.model_config)
        self.planner = build_planner(self.model_config["sizes"], options)

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {LOSS: self.planner.loss(batch)}


class ImitationLearner(BaseLearner):
    """Holds demonstrations. A row of its batches is a whole problem, such as a map."""

    def configure_optimizers_for_module(self, module_id: str, config: Any) -> None:
        """Use Adam with a short memory, as gradients shrink fast once few moves are wrong."""
        parameters = self.placed(module_id).parameters()
        self.optimizers[module_id] = FlatAdam(parameters, 1.0, self.replicas, betas=(0.9, 0.99))

    def compute_loss_for_module(self, *, fwd_out: dict[str, Tensor], **_: Any) -> Tensor:
        """Return the loss that the model computed on `batch`."""
        return fwd_out[LOSS]

    def gather(self) -> None:
        """Read or draw this learner's demonstrations."""
        options, domain = self.config.options, DOMAINS[self.config.survey.domain]
        with contextlib.closing(self.config.make_env()) as env:
            if options.demonstrations is None:
                count = math.ceil(min(options.maps, options.total_steps) / self.replicas)
                data = domain.from_expert(env, count, options.seed + self.rank * 2**32)
            elif domain.read is None:
                raise NodeQError(
                    "This task takes no demonstrations: its links show the best paths."
                )
            else:
                data = domain.read(Path(options.demonstrations), env)
            # A model may hold tables of its task, such as a site's links.
            torch.manual_seed(options.seed)
            untrained = domain.build(env, self.config.network).state_dict()
        self.module[DEFAULT_MODULE_ID].planner.load_state_dict(untrained)
        self._options, self.demonstrations = options, data

    def learn(self, since: int, step: int) -> float:
        """Take the gradient steps between two counts of problems, and return their mean loss."""
        size = self._options.maps_per_batch * self.replicas
        losses = [self._update(at, min(size, step - at)) for at in range(since, step, size)]
        loss, norm = torch.stack(losses).mean(dim=0).tolist()
        if not math.isfinite(norm):
            raise non_finite_loss("the planner", step)
        return loss

    def _update(self, step: int, count: int) -> Tensor:
        options, optimizer = self._options, self.optimizers[DEFAULT_MODULE_ID]
        # Seeded by the step, so that a resumed run goes on exactly as an unbroken one.
        rng = np.random.default_rng([options.seed, step, self.rank])
        problems = len(next(iter(self.demonstrations.values())))
        picks = rng.integers(problems, size=math.ceil(count / self.replicas))
        batch = {
            k: torch.from_numpy(v[picks]).to(self.device) for k, v in self.demonstrations.items()
        }
        batch = {k: v.float() if v.dtype == torch.float64 else v for k, v in batch.items()}
        torch.manual_seed(int(rng.integers(2**63)))
        middle = (step + count / 2) / options.total_steps
        optimizer.lr.fill_(options.lr * np.interp(middle, [0, _WARM_UP_SHARE, 1], [0, 1, 0]).item())
        outputs = self.module[DEFAULT_MODULE_ID].forward_train(batch)
        loss = self.compute_loss_for_module(
            module_id=DEFAULT_MODULE_ID, config=self.config, batch=batch, fwd_out=outputs
        )
        return torch.stack([loss.detach(), optimizer.step(loss)])


class ImitationConfig(PlanningConfig):
    """Configures imitation of the environment's expert, or of a file of demonstrations."""

    training_options = ImitationOptions

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or Imitation)
        self._is_online = False  # So RLlib builds no env runners.

    def task_defaults(self) -> dict[str, Any]:
        """Return the settings that suit the task and the model."""
        return {"maps": 5000} | self.survey.defaults

    def get_default_learner_class(self) -> type:
        """Return `ImitationLearner`."""
        return ImitationLearner

    def get_multi_rl_module_spec(self, **_: Any) -> MultiRLModuleSpec:
        """Return the spec of the one module."""
        [spaces], settings = self.description.spaces.values(), dict(self.network)
        spec = RLModuleSpec(
            ImitationModule, *spaces, model_config=settings | {"sizes": self.survey.sizes}
        )
        return MultiRLModuleSpec(rl_module_specs={DEFAULT_MODULE_ID: spec})


class Imitation(PlanningAlgorithm):
    """Each update plans a few problems once each, and learns from many states of them."""

    kind = "imitation"

    @classmethod
    def get_default_config(cls) -> ImitationConfig:
        """Return the default config."""
        return ImitationConfig(cls)

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: Any) -> bool:
        return False

    def finish_setup(self) -> None:
        """Let the learners gather their demonstrations."""
        self._options = self.config.options
        self.call_learners([lambda learner: learner.gather()])

    def training_step(self) -> None:
        """Take some gradient steps, and log their mean loss."""
        since, options = self.steps, self._options
        step = since + _BATCHES_PER_ITERATION * options.maps_per_batch * max(
            1, options.num_learners
        )
        step = min(step, options.total_steps) if since < options.total_steps else step
        losses = self.call_learners([lambda learner: learner.learn(since, step)])
        self.steps = step
        self.metrics.log_value(LOSS, float(np.mean(losses)), window=1)
        self.log_steps()

    def evaluate(self, *_: Any, **__: Any) -> dict[str, Any]:
        """Score the policy on `evaluation_duration` episodes."""
        self._notify("on_evaluate_start")
        config, policy = self.evaluation_config, self.greedy_policy()
        is_usual = policy.task.env and config.env_config == self.config.env_config
        scores = evaluate(
            policy, config.evaluation_duration, env=None if is_usual else config.make_env
        )
        results = {ENV_RUNNER_RESULTS: scores | {"episode_return_mean": scores["return_mean"]}}
        self._notify("on_evaluate_end", evaluation_metrics=results)
        return results

    def _notify(self, event: str, **arguments: Any) -> None:
        arguments |= {"algorithm": self, "metrics_logger": self.metrics}
        make_callback(
            event, self.callbacks, getattr(self.config, f"callbacks_{event}"), kwargs=arguments
        )

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> Any:
        """Return the first learner's module: a copy, if that is remote."""
        return self.call_learners([lambda learner: learner.module[module_id]])[0]
