"""The configuration of the NodeQ algorithm."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rllib_nodeq.algorithms.config import BaseConfig
from rllib_nodeq.algorithms.nodeq.assignment import Assignment
from rllib_nodeq.algorithms.nodeq.env_runner import NodeQEnvRunner
from rllib_nodeq.algorithms.nodeq.hyperparameters import (
    DATA_UPDATES,
    AlgorithmOptions,
    DataOptions,
    PolicyOptions,
)
from rllib_nodeq.algorithms.nodeq.learner import NodeQLearner
from rllib_nodeq.algorithms.nodeq.module import NodeQModule
from rllib_nodeq.algorithms.nodeq.offline import description_of
from rllib_nodeq.algorithms.nodeq.recording import RUNNER_EVENTS
from rllib_nodeq.data.logs import Logs, Origin, open_logs
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NetworkOptions
from rllib_nodeq.rollouts.environments import Description
from rllib_nodeq.spaces import Codec


class NodeQConfig(BaseConfig):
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

    #: The package sets this, since the algorithm's module needs this one.
    default_algo_class: ClassVar[type]
    network_options, training_options = NetworkOptions, AlgorithmOptions
    honoured = frozenset({
        *("policies", "policy_mapping_fn", "policies_to_train", "_rl_module_spec"),
        *("algorithm_config_overrides_per_module", "env_runner_cls"),
        *(f"callbacks_{event}" for event in (*RUNNER_EVENTS, "on_env_runners_recreated")),
        *("evaluation_duration_unit", "evaluation_num_env_runners", "evaluation_sample_timeout_s"),
        *("evaluation_parallel_to_training", "custom_evaluation_function"),
        *("restart_failed_env_runners", "ignore_env_runner_failures"),
        "env_runner_restore_timeout_s",
        *("env_runner_health_probe_timeout_s", "max_num_env_runner_restarts"),
        "validate_env_runners_after_construction",
    })  # fmt: skip

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or self.default_algo_class)
        self.env_runners(env_runner_cls=NodeQEnvRunner, max_requests_in_flight_per_env_runner=2)
        # A lost runner is looked for once an iteration; training must not wait for it.
        self.fault_tolerance(env_runner_health_probe_timeout_s=0.05)
        self.normalize_actions = False
        # Weights travel with each request for samples, and there are no connector states.
        self.merge_env_runner_states = self.broadcast_env_runner_states = False

    def offline_data(
        self, *, input_: str | Path | None = None, online: bool | None = None, **settings: Any
    ) -> Self:
        """Learn from logs. A step is then a gradient step, and 4,000 are the default budget.

        Args:
            input_: A Minari data set, RLlib's episodes, or CSV or Parquet tables.
            online: Whether to go on in the environment, whose steps are then the budget.
                Otherwise an environment gives the spaces, and is stepped only to evaluate.
            **settings: Other fields of `DataOptions`, or RLlib's own settings.
        """
        own = {name: settings.pop(name) for name in DataOptions.model_fields.keys() & settings}
        if input_ is not None:
            if not isinstance(input_, str | Path):
                raise NodeQError("input_ must be one path: a file, or a folder of them.")
            own |= {"data": str(Path(input_).absolute()), "online": False}
        self.set(**own | ({} if online is None else {"online": online}))
        settings.pop("input_read_episodes", None)  # The files themselves show this.
        return super().offline_data(**settings)

    def set(self, **settings: Any) -> Self:
        """Also shorten the default budget, if steps become gradient steps."""
        # Only a budget that nobody has chosen is the default's very object.
        default = AlgorithmOptions.model_fields["total_steps"].default
        if settings.get("online") is False and self.total_steps is default:
            settings = {"total_steps": DATA_UPDATES} | settings
        return super().set(**settings)

    @property
    def logs(self) -> Logs:
        """Those that `data` names."""
        given = self.options
        arguments = (given.data, given.data_columns, given.actions_in_input_normalized)
        return self.known_of_task(f"logs {arguments}", lambda: open_logs(*arguments))

    @property
    def origin(self) -> Origin:
        """What the logs say of their task."""
        return self._known_of_logs("origin", lambda: self.logs.origin())

    @property
    def logged_decisions(self) -> int:
        """How many decisions the logs hold, if there are any."""
        return self._known_of_logs("decisions", self._count_logged) if self.data else 0

    def _known_of_logs(self, name: str, find: Any) -> Any:
        return self.known_of_task(f"{name} {self.data} {self.data_columns}", find)

    def _count_logged(self) -> int:
        spec, *others = self.get_multi_rl_module_spec().rl_module_specs.values()
        if others:
            raise NodeQError("Logs train one policy, and this run has several.")
        if "roster" in spec.model_config:
            raise NodeQError(
                "Logs do not say who acted beside whom. They need agents with the same spaces, "
                "team=independent and no agent_ids."
            )
        network = NetworkOptions.parse(spec.model_config)
        reading = (network.parameter_map, network.action_structure, network.pictures)
        return self.logs.count(Codec(spec.observation_space, spec.action_space, *reading))

    @property
    def description(self) -> Description:
        """What the environment says about itself or, with none, what the logs say."""
        if self.env is None and self.data:
            return description_of(self.origin)
        return super().description

    def require_task(self) -> None:
        """A run that is not online needs logs, and an environment only for RLlib's evaluation."""
        options = self.options
        if options.online or self.evaluation_interval:
            super().require_task()
        if not (options.online or options.data):
            raise NodeQError("online=false needs data, the logs to learn from.")
        if not options.online and options.num_env_runners:
            raise NodeQError("A run that is not online samples nothing: leave num_env_runners 0.")

    def changed(self) -> dict[str, Any]:
        """Leave out a spec of plain `NodeQModule`s, since checkpoints describe those themselves."""
        changed = super().changed()
        spec = changed.get("_rl_module_spec")
        specs = spec.rl_module_specs.values() if isinstance(spec, MultiRLModuleSpec) else [spec]
        if all(getattr(each, "module_class", None) in (None, NodeQModule) for each in specs):
            changed.pop("_rl_module_spec", None)
        return changed

    def refuse_ignored(self) -> None:
        """Also refuse to override, for one module, a setting of the whole run."""
        super().refuse_ignored()
        allowed = {*NetworkOptions.model_fields, *PolicyOptions.model_fields, "model_config"}
        for module_id, overrides in self.algorithm_config_overrides_per_module.items():
            for name in sorted({name.lstrip("_") for name in overrides} - allowed):
                raise NodeQError(f"{name} cannot be set for the module {module_id!r} alone.")
            self.get_config_for_module(module_id).settings()

    def dry_run(self, resume: bool = False) -> None:
        """Open the environment and build the networks once, to find bad input early."""
        self.validate()
        _ = self.logged_decisions
        modules = self.get_multi_rl_module_spec(inference_only=True).build()
        for module in () if resume else modules.values():
            module.begin_run()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        """Return the spec of a `NodeQModule`."""
        return RLModuleSpec(module_class=NodeQModule)

    def get_default_learner_class(self) -> type:
        """Return `NodeQLearner`."""
        return NodeQLearner

    def get_multi_rl_module_spec(self, *, inference_only: bool = False, **_: Any) -> Any:
        """Return one module for each policy, which may be more than `policies` names."""
        spaces = Assignment(self).spaces
        specs = {name: self.module_spec(name, *pair) for name, pair in spaces.items()}
        for spec in specs.values():
            spec.inference_only = inference_only
        return MultiRLModuleSpec(rl_module_specs=specs)

    def module_spec(
        self, module_id: str, observations: Any, actions: Any, given: Any = None
    ) -> RLModuleSpec:
        """Complete the `given` spec of a module, or the one in this config."""
        given = given or self._rl_module_spec or RLModuleSpec()
        if isinstance(given, MultiRLModuleSpec):
            given = given.rl_module_specs.get(module_id, RLModuleSpec())
        module_class = given.module_class or NodeQModule
        if not issubclass(module_class, NodeQModule):
            raise NodeQError(f"NodeQ needs a NodeQModule, not {module_class.__name__}.")
        settings: Mapping[str, Any] = self.get_config_for_module(module_id).model_config
        settings = {**settings, **(given.model_config or {})}
        if settings.get("parameter_map") is None:
            settings = {**settings, "parameter_map": self.description.metadata.get("parameter_map")}
        if "roster" not in settings:  # A copy of another module has one.
            NetworkOptions.parse(settings)
            settings = {
                **settings,
                **Assignment(self).teamwork(module_id, (observations, actions), settings),
            }
        return RLModuleSpec(module_class, observations, actions, model_config=settings)
