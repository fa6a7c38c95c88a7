"""The NodeQ algorithm: sample, store, train, in rounds."""

import copy
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
import tree
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_LEARNER_GROUP, COMPONENT_RL_MODULE
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as names
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_nodeq.algorithms import private, runtime
from rllib_nodeq.algorithms.nodeq.assignment import portable_name
from rllib_nodeq.algorithms.nodeq.checkpoints import VersionedAlgorithm
from rllib_nodeq.algorithms.nodeq.config import NodeQConfig
from rllib_nodeq.algorithms.nodeq.env_runner import Harvest, Request
from rllib_nodeq.algorithms.nodeq.experience import Experience, replay_capacity
from rllib_nodeq.algorithms.nodeq.learner import STATISTICS
from rllib_nodeq.algorithms.nodeq.metrics import Progress
from rllib_nodeq.algorithms.nodeq.sampler import Sampler
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.policy import Policy, Task

logger = logging.getLogger(__name__)

_COMPONENT = "nodeq"


class NodeQ(VersionedAlgorithm):
    """Double Q-learning with a NODE Q-network. Build it with `NodeQConfig.build_algo`.

    Each `train()` takes `steps_per_iteration` environment steps, stopping short once to land
    exactly on `total_steps`.
    """

    config: Any

    @classmethod
    def get_default_config(cls) -> NodeQConfig:
        """Return the default config."""
        return NodeQConfig()

    @classmethod
    def default_resource_request(cls, config: Any) -> Any:
        """Return what one Tune trial needs, unless the cluster could never supply it."""
        request = super().default_resource_request(config)
        if ray.is_initialized():
            runtime.require_resources(request.required_resources)
        return request

    def __init__(self, config: Any = None, **kwargs: Any) -> None:
        runtime.start_ray()
        super().__init__(config, **kwargs)

    def setup(self, config: NodeQConfig) -> None:
        """Build runners, learners and replay."""
        runtime.require_room(config)
        # Threads slow small networks down, and would take cores that Ray gives to others.
        torch.set_num_threads(max(1, int(config.num_cpus_for_main_process)))
        super().setup(config)
        self._options = self.config.options
        networks = {name: module.network for name, module in self.env_runner.module.items()}
        capacity = replay_capacity(networks.values(), self._options)
        self._experience = {name: Experience(each, capacity) for name, each in networks.items()}
        fragment = self.config.num_envs_per_env_runner * self.config.rollout_fragment_length
        runners = max(1, self.config.num_env_runners)
        self._parallel_episodes = runners * self.config.num_envs_per_env_runner
        self._sampler = Sampler(self.env_runner_group, fragment)
        self._rng = np.random.default_rng(self.config.seed)
        self._progress = Progress(self.config.metrics_num_episodes_for_smoothing)
        self._epoch, self._interrupted = 0, False
        self._sync_weights()
        if any(network.actions.shares_slots for network in networks.values()):
            logger.warning(
                "The action space does not say which parameters belong to which choice, so every "
                "choice gets all of them. That is always right; parameter_map is faster."
            )

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Start afresh in this process, so that Tune can reuse it for another trial."""
        self.cleanup()
        self.config = self.get_default_config().update_from_dict(new_config)
        self.config.validate()
        self.config.freeze()
        self.metrics = MetricsLogger(root=True, stats_cls_lookup=self.config.stats_cls_lookup)
        self.setup(self.config)
        return True

    @property
    def steps(self) -> int:
        """The environment steps taken so far."""
        return self._progress.steps

    def interrupt(self) -> None:
        """End the running iteration after its present round. Safe in a signal handler."""
        self._interrupted = True

    def step(self) -> dict[str, Any]:
        """Return RLlib's results, with NumPy's numbers as Python's so that JSON takes them."""
        result = super().step()
        for level in (result, result[names.ENV_RUNNER_RESULTS]):
            level[names.NUM_ENV_STEPS_SAMPLED_LIFETIME] = self.steps  # RLlib makes it a float.
        return tree.map_structure(lambda x: x.item() if isinstance(x, np.generic) else x, result)

    def training_step(self) -> None:
        """Run one iteration's rounds, and log their metrics."""
        start, goal = self.steps, self._iteration_end(self.steps)
        self._interrupted = False
        self._sync_weights()
        if not start:
            self._initialize_encoders()
        while self.steps < goal and not (self._interrupted and self.steps > start):
            updates_done = self._options.updates_due(self.steps)
            with self._progress.timing("sampling"):
                for harvest in self._sampler.finish(goal - self.steps, self._request):
                    self._store(harvest)
                if self.steps != self._options.total_steps:
                    self._sampler.start(self._iteration_end(self.steps) - self.steps, self._request)
            self._learn(self._options.updates_due(self.steps) - updates_done)
        # Remote runners get weights with their next request; `get_module` reads the local one.
        self.env_runner.module.set_state(self._weights)
        self._progress.log(self.metrics, self._experience)

    def _initialize_encoders(self) -> None:
        modules = self.env_runner.module.items()
        if weights := {name: w for name, each in modules if (w := each.initialize_encoder())}:
            self.learner_group.set_weights(weights)
            self._sync_weights()

    def _iteration_end(self, step: int) -> int:
        size, total = self._options.steps_per_iteration, self._options.total_steps
        end = (step // size + 1) * size
        return min(end, total) if step < total else end

    def _request(self, steps: int) -> Request:
        seed = int(self._rng.integers(2**63))
        return Request(
            steps, self._weights, self._options.exploration(self.steps), seed, self._epoch
        )

    def _store(self, harvest: Harvest) -> None:
        self._progress.add(harvest.steps, harvest.agent_steps, harvest.outcomes)
        for name, columns in harvest.transitions.items():
            self._experience[name].add(columns)
        if harvest.metrics:
            self.metrics.aggregate([harvest.metrics], key=names.ENV_RUNNER_RESULTS)

    def _learn(self, due: int) -> None:
        """Take `due` gradient steps for each policy that has data."""
        learning = {
            name: experience
            for name, experience in self._experience.items()
            if len(experience.replay) and self._is_trained(name)
        }
        if not due or not learning:
            return
        with self._progress.timing("replay"):
            batches = {
                name: SampleBatch(each.sample(due * self._batch_size(name), self._rng))
                for name, each in learning.items()
            }
            scales = {name: each.running_scales.scales() for name, each in learning.items()}
        with self._progress.timing("learning"):
            try:
                result, *_ = self.learner_group.update(
                    batch=MultiAgentBatch(batches, env_steps=due),
                    timesteps={names.NUM_ENV_STEPS_SAMPLED_LIFETIME: self.steps},
                    scales=scales,
                    episode_length=self._progress.episode_length(self._parallel_episodes),
                    return_state=True,
                )
            except ray.exceptions.RayTaskError as error:
                raise error.cause if isinstance(error.cause, NodeQError) else error from None
        self._weights = result[COMPONENT_RL_MODULE]
        self._progress.learner_statistics |= result[STATISTICS]
        for experience in learning.values():
            experience.updates += due

    def _batch_size(self, policy: str) -> int:
        return self.config.get_config_for_module(policy).total_train_batch_size

    def _is_trained(self, policy: str) -> bool:
        rule = self.config.policies_to_train
        return rule is None or (rule(policy, None) if callable(rule) else policy in rule)

    def _sync_weights(self) -> None:
        component = f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}"
        state = self.learner_group.get_state(components=component, inference_only=True)
        self._weights = state[COMPONENT_LEARNER][COMPONENT_RL_MODULE]
        self.env_runner.module.set_state(self._weights)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        """Add replay, scales, counters and random state to RLlib's snapshot."""
        state = super().get_state(components, not_components=not_components, **kwargs)
        if private.is_wanted(self, _COMPONENT, components, not_components):
            state[_COMPONENT] = {
                "experience": {name: each.get_state() for name, each in self._experience.items()},
                "progress": self._progress.get_state(),
                "rng": self._rng.bit_generator.state,
            }
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state`, also over a live algorithm that has gone further."""
        self._sampler.drain()
        super().set_state(state)
        if _COMPONENT in state:
            for name, experience in state[_COMPONENT]["experience"].items():
                self._experience[name].set_state(experience)
            self._progress.set_state(state[_COMPONENT]["progress"])
            self._rng.bit_generator.state = state[_COMPONENT]["rng"]
            self._epoch += 1
        self._sync_weights()

    def get_checkpointable_components(self) -> list[tuple[str, Any]]:
        """Return the learners alone: env runners keep nothing that must outlive them."""
        return [(COMPONENT_LEARNER_GROUP, self.learner_group)]

    def greedy_policy(self) -> Policy:
        """Return a snapshot of the present policy, which needs no Ray."""
        self._sync_weights()
        runner, name = self.env_runner, portable_name(self.config)
        networks = {key: copy.deepcopy(module.network) for key, module in runner.module.items()}
        task = Task(name, dict(self.config.env_config) if name else {}, *runner.discounting)
        return Policy(networks, runner.assignment.agents, task)

    def export_policy(self, folder: str | os.PathLike[str]) -> Path:
        """Save the present policy into `folder` for `load_policy`, and return its file."""
        return self.greedy_policy().save(folder)
