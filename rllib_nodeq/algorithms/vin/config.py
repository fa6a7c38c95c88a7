"""What the configs and algorithms of imitation and of reinforcement share."""

import contextlib
from typing import Any, NamedTuple

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from ray.rllib.core import DEFAULT_MODULE_ID

from rllib_nodeq.algorithms.base import BaseAlgorithm
from rllib_nodeq.algorithms.config import BaseConfig, RunOptions
from rllib_nodeq.algorithms.environment import maker, portable_name
from rllib_nodeq.nn.vin import PlannerOptions, build_planner
from rllib_nodeq.planning.domains import DOMAINS, domain_of
from rllib_nodeq.planning.grid.domain import GRID
from rllib_nodeq.planning.grid.grid_policy import rules_of
from rllib_nodeq.planning.planning_policy import PlanningPolicy, PlanningTask
from rllib_nodeq.rollouts.adapters import adapt
from rllib_nodeq.rollouts.environments import Description
from rllib_nodeq.storage import trust as trusting


class PlanningOptions(RunOptions):
    """The training settings of both ways. `docs/reference.md` explains each."""

    seed: NonNegativeInt = 0
    total_steps: PositiveInt
    lr: PositiveFloat
    gamma: float = 0.99


class Survey(NamedTuple):
    """What is read from a planning environment.

    Attributes:
        domain: The name of its kind.
        sizes: What a model is built for.
        defaults: The settings of imitation, for the chosen model.
    """

    description: Description
    domain: str
    sizes: Any
    rules: Any
    defaults: dict[str, Any]


class PlanningConfig(BaseConfig):
    """Configures a planning model, on nodeq/GridWorld-v0 unless another task is set."""

    network_options = PlannerOptions

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class)
        self.env = "nodeq/GridWorld-v0"

    def make_env(self) -> Any:
        """Build the environment as given."""
        return maker(self)(0)

    @property
    def model_name(self) -> str:
        """The setting `model`. The attribute of that name is RLlib's own."""
        return str(self.model_config.get("model", "vin"))

    @property
    def survey(self) -> Survey:
        """What the environment decides. It is opened for this once."""

        def read() -> Survey:
            with contextlib.closing(self.make_env()) as env, torch.random.fork_rng(devices=[]):
                domain, model = domain_of(env), self.model_name
                sizes = domain.build(env, PlannerOptions.parse({"model": model})).task
                rules = rules_of(env) if domain is GRID else None
                facts = (
                    domain.policy.domain,
                    sizes,
                    rules,
                    domain.defaults(env, self.model_config.get("model")),
                )
                return Survey(Description.of(adapt(env)), *facts)

        return self.known_of_task(f"survey for {self.model_config.get('model')}", read)

    @property
    def description(self) -> Description:
        """What the environment says about itself."""
        return self.survey.description

    def dry_run(self, resume: bool = False) -> None:
        """Build the environment and the model once, to find bad input early."""
        self.validate()
        build_planner(self.survey.sizes, self.network)


class PlanningAlgorithm(BaseAlgorithm):
    """Trains a module that holds a planning model as `planner`."""

    def policy_with(self, weights: dict[str, Any]) -> PlanningPolicy:
        """Return a policy with the `weights` of the module."""
        recipe, prefix = self.recipe, "planner."
        survey, name = recipe.survey, portable_name(recipe)
        planner = build_planner(survey.sizes, recipe.network)
        stored = weights[DEFAULT_MODULE_ID]
        planner.load_state_dict({k: torch.tensor(stored[prefix + k]) for k in planner.state_dict()})
        # An environment may name other arguments for evaluation, such as held-out maps.
        held_out = survey.description.metadata.get("evaluation_config", {})
        arguments = recipe.env_config | held_out if name else {}
        trusting.remember(name, arguments)
        task = PlanningTask(name, arguments, recipe.options.gamma, survey.rules)
        return DOMAINS[survey.domain].policy(planner, recipe.network, task)
