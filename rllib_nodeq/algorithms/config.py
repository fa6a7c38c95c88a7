"""What the configs of all ways to train share: settings by name, and a guard on RLlib's others."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.policy.policy import PolicySpec

from rllib_nodeq.algorithms.environment import maker
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import Options, refuse_unknown
from rllib_nodeq.rollouts.environments import Description
from rllib_nodeq.rollouts.opening import describe

# RLlib's own bookkeeping, and settings that its Algorithm or Tune act on for any algorithm.
_ALWAYS_HONOURED = {
    *("algo_class", "_is_frozen", "_per_module_overrides", "_model_config", "_validate_config"),
    *("env", "env_config", "simple_optimizer", "_is_atari", "_prior_exploration_config"),
    *("disable_env_checking", "placement_strategy", "custom_resources_for_main_process"),
    *("custom_resources_per_learner", "local_gpu_idx", "_learner_class", "learner_config_dict"),
    *("callbacks_class", "callbacks_on_algorithm_init", "callbacks_on_train_result"),
    *("callbacks_on_checkpoint_loaded", "callbacks_on_evaluate_start", "callbacks_on_evaluate_end"),
    *("evaluation_interval", "evaluation_duration", "evaluation_config", "in_evaluation"),
    *("min_time_s_per_iteration", "min_sample_timesteps_per_iteration"),
    *("log_level", "log_sys_usage", "stats_cls_lookup"),
}
# RLlib sets these itself in the config of an evaluation, which is always greedy.
_EVALUATION = {"batch_mode", "explore", "rollout_fragment_length"}
_HINTS = {
    "train_batch_size": "Set train_batch_size_per_learner.",
    "input_": "Only NodeQ learns from logged data.",
    "num_gpus": "Set num_gpus_per_learner.",
    **dict.fromkeys(
        ("_env_to_module_connector", "_module_to_env_connector", "_learner_connector"),
        "It runs no connectors: use an environment wrapper, or your own encoder.",
    ),
}


class RunOptions(Options):
    """The settings that every way to train has. `docs/reference.md` explains each."""

    total_steps: PositiveInt = 100_000
    seed: NonNegativeInt | None = None
    num_learners: NonNegativeInt = 0
    num_cpus_per_learner: NonNegativeFloat | Literal["auto"] = "auto"
    num_gpus_per_learner: NonNegativeFloat = 0
    num_cpus_for_main_process: NonNegativeFloat = 1
    checkpoint_seconds: PositiveFloat = 300.0
    checkpoints_to_keep: PositiveInt = 2


class BaseConfig(AlgorithmConfig):
    """An RLlib config whose settings all have bare names, and which ignores none in silence.

    Attributes:
        network_options: The settings that are kept in `model_config`.
        training_options: Those that are attributes. Where None, the task may decide.
        honoured: RLlib's other attributes that the algorithm obeys.
    """

    network_options: ClassVar[type[Options]]
    training_options: ClassVar[type[RunOptions]]
    honoured: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        for name, field in self.training_options.model_fields.items():
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            setattr(self, name, default)
        self.log_sys_usage = False
        self._known: dict[str, Any] = {}

    def set(self, **settings: Any) -> Self:
        """Change settings by their bare names, as `--set` does."""
        network = self.network_options.model_fields
        if "steps" in settings:
            raise NodeQError("The budget is total_steps, and a planner's K is iterations.")
        refuse_unknown(settings, [*network, *self.training_options.model_fields])
        for name, value in settings.items():
            if name in network:
                self.rl_module(model_config=self.model_config | {name: value})
            else:
                setattr(self, name, value)
        return self

    def training(self, **settings: Any) -> Self:
        """Set fields of `training_options`, or RLlib's own training settings."""
        own = self.training_options.model_fields
        refuse_unknown(settings, [*own, *inspect.signature(AlgorithmConfig.training).parameters])
        self.set(**{name: settings.pop(name) for name in own if name in settings})
        return super().training(**settings)

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """Also accept `model_config`, or its entries by name, so that Tune can search them."""
        rest = {name: value for name, value in config_dict.items() if not name.startswith("__")}
        network = dict(rest.pop("model_config", {}))
        for name in self.network_options.model_fields.keys() & rest.keys():
            if name != "model" or not isinstance(rest[name], dict):  # RLlib has a `model` too.
                network[name] = rest.pop(name)
        own = self.training_options.model_fields.keys() & rest.keys()
        training = {name: rest.pop(name) for name in own}
        super().update_from_dict(rest)
        return self.set(**network | training)

    def to_dict(self) -> dict[str, Any]:
        """Return RLlib's dict, without what has been read from the environment."""
        return {name: value for name, value in super().to_dict().items() if name != "_known"}

    def get_config_for_module(self, module_id: str) -> Self:
        """Return this config with a module's overrides. RLlib's own fails on a frozen one."""
        overrides = self.algorithm_config_overrides_per_module.get(module_id)
        return self.copy(copy_frozen=False).update_from_dict(overrides) if overrides else self

    @property
    def options(self) -> Any:
        """The validated training settings."""
        values = {name: getattr(self, name) for name in self.training_options.model_fields}
        return self._parse(self.training_options, values)

    @property
    def network(self) -> Any:
        """The validated settings of the network."""
        return self._parse(self.network_options, self.model_config)

    def _parse(self, group: type[Options], values: Mapping[str, Any]) -> Any:
        defaults = self.task_defaults().items()
        open_to_task = {
            k: v for k, v in defaults if k in group.model_fields and values.get(k) is None
        }
        return group.parse({**values, **open_to_task})

    def task_defaults(self) -> dict[str, Any]:
        """Return the values for settings that are None, where the environment decides them."""
        return {}

    def settings(self) -> dict[str, Any]:
        """Return every setting that `set` takes, validated, with defaults filled in."""
        return dict(self.network) | dict(self.options)

    @property
    def description(self) -> Description:
        """What the environment says about itself. It is opened for this once."""
        return self.known_of_task("description", lambda: describe(maker(self)))

    def known_of_task(self, name: str, find: Any) -> Any:
        """Return the result of `find`, which is kept until the environment changes."""
        task = repr((self.env, self.env_config))
        if self._known.get("task") != task:
            self._known.clear()
        if name not in self._known:
            self._known.update({name: find(), "task": task})
        return self._known[name]

    def changed(self) -> dict[str, Any]:
        """Return the attributes, apart from settings with bare names, that are not as new."""
        own = self.training_options.model_fields
        return {
            name: value
            for name, value in differences(self, type(self)()).items()
            if name.lstrip("_") not in own and name != "_known"
        }

    def validate(self) -> None:
        """Refuse bad values, and any setting of RLlib's that this algorithm would ignore."""
        self.require_task()
        if not isinstance(self.policies, dict):  # `add_module` needs a dict.
            object.__setattr__(
                self, "policies", {name: PolicySpec() for name in sorted(self.policies)}
            )
        self.settings()
        self.refuse_ignored()
        super().validate()

    def require_task(self) -> None:
        """Raise if there is nothing to learn from."""
        if self.env is None:
            raise NodeQError("No environment is set. Call config.environment(...).")

    def refuse_ignored(self) -> None:
        """Raise for a changed attribute that is not on the list of those that are obeyed."""
        stock, obeyed = AlgorithmConfig(), _ALWAYS_HONOURED | self.honoured
        changed = self.changed().keys() - obeyed - (_EVALUATION if self.in_evaluation else set())
        own = [*self.network_options.model_fields, *self.training_options.model_fields]
        refuse_unknown(sorted(changed), [*vars(type(self)()), *own])
        for name in sorted(changed & differences(self, stock).keys() & vars(stock).keys()):
            raise NodeQError(
                f"{name.strip('_')} has no effect on {type(self).__name__}, so leave it at its "
                f"default. {_HINTS.get(name, '')}".strip()
            )

    def dry_run(self, resume: bool = False) -> None:
        """Find bad input before anything slow starts."""
        self.validate()


def differences(config: Any, usual: Any) -> dict[str, Any]:
    """Return the attributes of `config` that `usual` lacks, or has other values for."""
    # Copying a config adds its class, and turns the default policy's spec into a dict.
    theirs, absent = vars(usual) | {"class": vars(config).get("class")}, object()
    if not config.is_multi_agent:
        theirs["policies"] = config.policies
    return {k: v for k, v in vars(config).items() if not _same(v, theirs.get(k, absent))}


def _same(value: Any, usual: Any) -> bool:
    try:
        return bool(value == usual)
    except (ValueError, AttributeError):  # Arrays, and specs beside other things.
        return False
