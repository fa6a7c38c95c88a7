"""The configuration of the NodeQ algorithm."""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any, Literal, Self, TypeVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.policy.policy import PolicySpec

from rllib_nodeq.algorithms import private
from rllib_nodeq.algorithms.nodeq.assignment import Assignment, open_environment
from rllib_nodeq.algorithms.nodeq.env_runner import NodeQEnvRunner
from rllib_nodeq.algorithms.nodeq.experience import replay_capacity
from rllib_nodeq.algorithms.nodeq.learner import NodeQLearner
from rllib_nodeq.algorithms.nodeq.module import NodeQModule
from rllib_nodeq.algorithms.nodeq.options import AlgorithmOptions
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NetworkOptions
from rllib_nodeq.options import Options, refuse_unknown

_Group = TypeVar("_Group", bound=Options)


class _Resources(Options):
    """RLlib's own settings that `NodeQConfig.set` reaches and checks."""

    seed: NonNegativeInt | None
    num_env_runners: NonNegativeInt
    num_envs_per_env_runner: PositiveInt
    rollout_fragment_length: PositiveInt
    num_cpus_per_env_runner: NonNegativeFloat
    custom_resources_per_env_runner: dict[str, float]
    num_learners: NonNegativeInt
    num_cpus_per_learner: NonNegativeFloat | Literal["auto"]
    num_gpus_per_learner: NonNegativeFloat
    num_cpus_for_main_process: NonNegativeFloat
    metrics_num_episodes_for_smoothing: PositiveInt


class NodeQConfig(AlgorithmConfig):
    """Configures `NodeQ`, as any RLlib config does its algorithm.

    `training` also takes the fields of `AlgorithmOptions`, and `rl_module(model_config=...)`
    those of `NetworkOptions`:

        config = (
            NodeQConfig()
            .environment("nodeq/Platform-v0")
            .training(total_steps=20_000)
            .rl_module(model_config={"field": "mlp"})
        )
    """

    def __init__(self, algo_class: type | None = None) -> None:
        # The algorithm's module needs this one, so the import waits until now.
        from rllib_nodeq.algorithms.nodeq.algorithm import NodeQ

        super().__init__(algo_class=algo_class or NodeQ)
        for name, value in AlgorithmOptions.parse({}):
            setattr(self, name, value)
        self.env_runners(
            env_runner_cls=NodeQEnvRunner,
            num_env_runners=0,
            num_envs_per_env_runner=16,
            rollout_fragment_length=4,
            max_requests_in_flight_per_env_runner=2,
        )
        # A lost runner is looked for once an iteration; training must not wait for it.
        self.fault_tolerance(env_runner_health_probe_timeout_s=0.05)
        self.reporting(log_gradients=False, metrics_num_episodes_for_smoothing=100)
        self.normalize_actions = False
        self.log_sys_usage = False
        # Weights travel with each request for samples, and there are no connector states.
        private.stop_syncing_env_runners(self)

    def training(self, **settings: Any) -> Self:
        """Set fields of `AlgorithmOptions`, or RLlib's own training settings."""
        if "train_batch_size" in settings:
            raise NodeQError("train_batch_size has no effect. Set train_batch_size_per_learner.")
        for name in AlgorithmOptions.model_fields.keys() & settings.keys():
            setattr(self, name, settings.pop(name))
        inherited = inspect.signature(AlgorithmConfig.training).parameters
        refuse_unknown(settings, [*AlgorithmOptions.model_fields, *inherited])
        return super().training(**settings)

    def set(self, **settings: Any) -> Self:
        """Set network, training and resource settings by their bare names, as `--set` does."""
        groups = (NetworkOptions, AlgorithmOptions, _Resources)
        refuse_unknown(settings, [name for group in groups for name in group.model_fields])
        for name, value in settings.items():
            if name in NetworkOptions.model_fields:
                self.rl_module(model_config=self.model_config | {name: value})
            else:
                setattr(self, name, value)
        return self

    def settings(self) -> dict[str, Any]:
        """Return every setting that `set` takes, validated, with defaults filled in."""
        groups = (NetworkOptions.parse(self.model_config), self.options, self._parse(_Resources))
        return {name: value for group in groups for name, value in group}

    @property
    def options(self) -> AlgorithmOptions:
        """The validated training settings."""
        return self._parse(AlgorithmOptions)

    def _parse(self, group: type[_Group]) -> _Group:
        return group.parse({name: getattr(self, name) for name in group.model_fields})

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """Also accept `model_config`, or its entries by name, so that Tune can search them."""
        rest = dict(config_dict)
        network = dict(rest.pop("model_config", {}))
        network |= {name: rest.pop(name) for name in NetworkOptions.model_fields if name in rest}
        super().update_from_dict(rest)
        return self.rl_module(model_config=self.model_config | network) if network else self

    def validate(self) -> None:
        """Refuse bad values, and features of RLlib that NodeQ would otherwise ignore."""
        self.settings()
        if self.env is None:
            raise NodeQError("No environment is set. Call config.environment(...).")
        if private.has_connectors(self) or self.clip_rewards:
            raise NodeQError(
                "NodeQ converts and normalises data itself, and runs no connectors or reward "
                "clipping. Use an environment wrapper or your own encoder instead."
            )
        super().validate()

    def rehearse(self, resume: bool = False) -> None:
        """Build the environment and the networks once, to find bad input before Ray starts."""
        self.validate()
        with contextlib.closing(open_environment(self)) as env:
            spaces = Assignment(self, env).spaces
        modules = self.get_multi_rl_module_spec(spaces=spaces, inference_only=True).build()
        replay_capacity([module.network for module in modules.values()], self.options)
        for module in () if resume else modules.values():
            module.initialize_encoder()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        """Return the spec of a `NodeQModule`."""
        return RLModuleSpec(module_class=NodeQModule)

    def get_default_learner_class(self) -> type:
        """Return `NodeQLearner`."""
        return NodeQLearner

    def get_multi_rl_module_spec(
        self, *, spaces: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> MultiRLModuleSpec:
        """Return one module per policy in `spaces`, which may be more than `policies` names."""
        if spaces is not None:
            kwargs["policy_dict"] = {
                name: PolicySpec(observation_space=pair[0], action_space=pair[1])
                for name, pair in spaces.items()
                if name != INPUT_ENV_SPACES
            }
        return super().get_multi_rl_module_spec(spaces=spaces, **kwargs)
