"""What imitation and reinforcement share, so that `train` runs either in a run folder."""

import abc
import contextlib
import copy
import json
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.files import read_json, refuse_newer
from rllib_nodeq.nn.vin import PlannerOptions
from rllib_nodeq.planning.domains import domain_of
from rllib_nodeq.planning.grid.domain import GRID
from rllib_nodeq.planning.grid.policy import rules_of
from rllib_nodeq.planning.policy import PlanningPolicy, PlanningTask
from rllib_nodeq.rollouts.environments import make_environment

FORMAT_VERSION = 1
_STATE_FILE, _RLLIB_FOLDER = "nodeq.json", "rllib"


class PlanningOptions(PlannerOptions):
    """The settings of both ways to train. `docs/reference.md` explains each."""

    seed: NonNegativeInt = 0
    total_steps: PositiveInt
    lr: PositiveFloat
    gamma: float = 0.99
    num_gpus_per_learner: NonNegativeFloat = 0
    checkpoint_seconds: PositiveFloat = 300.0
    checkpoints_to_keep: PositiveInt = 2


class PlanningConfig(abc.ABC):
    """An environment and settings, with the methods of `NodeQConfig` that `train` uses."""

    options_class: ClassVar[type[PlanningOptions]]

    def __init__(self) -> None:
        self.env = "nodeq/GridWorld-v0"
        self.env_config: dict[str, Any] = {}
        self._given: dict[str, Any] = {}

    def environment(self, env: str | None = None, env_config: Mapping[str, Any] = {}) -> Self:
        """Name the environment as the command line does, and add to its keyword arguments."""
        self.env, self.env_config = env or self.env, self.env_config | dict(env_config)
        return self

    def set(self, **settings: Any) -> Self:
        """Change settings by name, as `--set` does."""
        self._given = self._given | settings
        return self

    @property
    def options(self) -> Any:
        """The validated settings."""
        return self.options_class.parse(self._defaults() | self._given)

    def settings(self) -> dict[str, Any]:
        """Return every setting, with defaults filled in."""
        return dict(self.options)

    @property
    def planner_options(self) -> PlannerOptions:
        """The settings of the model alone."""
        return PlannerOptions.among(self.settings())

    def make_env(self) -> Any:
        """Build the environment as given."""
        return make_environment(self.env, self.env_config)

    def rehearse(self, resume: bool = False) -> None:
        """Build the environment and the model once, to find bad input early."""
        options = self.planner_options
        with contextlib.closing(self.make_env()) as env:
            domain_of(env).build(env, options)

    @abc.abstractmethod
    def _defaults(self) -> dict[str, Any]:
        """Return the defaults that depend on other settings."""

    @abc.abstractmethod
    def build_algo(self) -> "PlanningRun":
        """Return an untrained run."""


class PlanningRun(abc.ABC):
    """Trains a planning model with one of RLlib's checkpointable parts: a Learner or an Algorithm.

    Attributes:
        rllib: That part.
        steps: How far training has come, in the unit of `total_steps`.
    """

    rllib: Any

    def __init__(self, config: PlanningConfig) -> None:
        self.config, self.options, self.steps = config, config.options, 0
        with contextlib.closing(config.make_env()) as env:
            # An environment may name other arguments for evaluation, such as held-out maps.
            arguments = config.env_config | env.metadata.get("evaluation_config", {})
            self._domain = domain_of(env)
            rules = rules_of(env) if self._domain is GRID else None
            self._task = PlanningTask(config.env, arguments, self.options.gamma, rules)

    @abc.abstractmethod
    def train(self) -> dict[str, Any]:
        """Run one iteration, and return its metrics."""

    @abc.abstractmethod
    def get_module(self) -> Any:
        """Return the RLModule, whose `planner` has the present weights."""

    def interrupt(self) -> None:  # noqa: B027
        """Do nothing: iterations are short."""

    def stop(self) -> None:  # noqa: B027
        """Release resources."""

    def greedy_policy(self) -> PlanningPolicy:
        """Return a snapshot of the present policy, which needs no Ray."""
        planner = copy.deepcopy(self.get_module().planner).cpu()
        return self._domain.policy(planner, self.config.planner_options, self._task)

    def export_policy(self, folder: str | os.PathLike[str]) -> Path:
        """Save the present policy into `folder` for `load_policy`, and return its file."""
        return self.greedy_policy().save(folder)

    def save_to_path(self, path: str | os.PathLike[str]) -> None:
        """Write RLlib's checkpoint, with our format version and the steps beside it."""
        folder = Path(path).absolute()
        self.rllib.save_to_path(str(folder / _RLLIB_FOLDER))
        state = {"format_version": FORMAT_VERSION, "steps": self.steps}
        (folder / _STATE_FILE).write_text(json.dumps(state))

    def restore_from_path(self, path: str | os.PathLike[str]) -> None:
        """Go on from a checkpoint."""
        folder = Path(path).absolute()
        state = read_json(folder / _STATE_FILE)
        refuse_newer(folder, state.get("format_version", 0), FORMAT_VERSION)
        try:
            # RLlib passes over missing weights in silence.
            next(folder.rglob("rl_module/*/module_state.*"))
            self.rllib.restore_from_path(str(folder / _RLLIB_FOLDER))
            self.steps = state["steps"]
        except (StopIteration, KeyError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise NodeQError(f"The checkpoint {path} is damaged: {error!r}") from error
