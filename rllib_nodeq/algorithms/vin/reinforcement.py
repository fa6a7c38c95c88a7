"""Reinforcement: `VINModule` under RLlib's own PPO and DQN."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from ray import tune
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils import metrics as names

from rllib_nodeq.algorithms.checkpoints import Checkpoint
from rllib_nodeq.algorithms.config import differences
from rllib_nodeq.algorithms.environment import portable_name
from rllib_nodeq.algorithms.vin.config import PlanningAlgorithm, PlanningConfig, PlanningOptions
from rllib_nodeq.algorithms.vin.module import VINModule, with_next_observations
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import is_plain, refuse_unknown
from rllib_nodeq.planning.grid.grid_policy import GridPolicy
from rllib_nodeq.rollouts.environments import make_environment

_LEARNING_RATES = {"vin": 0.02, "cnn": 5e-4, "fcn": 5e-4}
_PAPER_LEARNING_RATE, _FINAL_LR_FRACTION, _INDEPENDENT_COPIES = 0.003, 0.05, 32
# What the recipe holds in its own form, or RLlib fills in.
_NOT_PASSED_ON = {"algo_class", "env", "env_config", "policies", "simple_optimizer"}


class ReinforcementOptions(PlanningOptions):
    """A step is one move in the environment."""

    algorithm: Literal["ppo", "dqn"] = "ppo"
    total_steps: PositiveInt = 60_000
    gamma: float = Field(0.9, ge=0, le=1)
    num_env_runners: NonNegativeInt = 0
    num_envs_per_env_runner: PositiveInt
    num_cpus_per_env_runner: NonNegativeFloat = 1
    rllib: dict[str, Any] = Field(default_factory=dict)


class ReinforcementConfig(PlanningConfig):
    """A recipe for PPO or DQN on a planning task. `rllib_config` gives the stock config itself."""

    training_options = ReinforcementOptions

    def task_defaults(self) -> dict[str, Any]:
        """Return the rate that suits the model, and as many copies as are safe."""
        return {
            "lr": _LEARNING_RATES.get(self.model_name, _PAPER_LEARNING_RATE),
            "num_envs_per_env_runner": _INDEPENDENT_COPIES
            if self.description.is_independent
            else 1,
        }

    def rllib_config(self) -> Any:
        """Return a `PPOConfig` or a `DQNConfig`, whose `algo_class` also runs under Tune."""
        if self.survey.domain != GridPolicy.domain:
            raise NodeQError(f"Train a planning model for {self.env} with `nodeq imitate`.")
        options, name = self.options, self.env
        config = (_ppo if options.algorithm == "ppo" else _dqn)(options)
        if portable_name(self):
            tune.register_env(
                name := f"rllib-nodeq/{self.env}", functools.partial(_create, self.env)
            )
        # An environment may name defaults for reinforcement, such as its curriculum.
        arguments = self.description.metadata.get("reinforcement_config", {}) | self.env_config
        config.environment(name, env_config=arguments, disable_env_checking=True)
        config.rl_module(rl_module_spec=RLModuleSpec(VINModule, model_config=dict(self.network)))
        schedule = [[0, options.lr], [options.total_steps, _FINAL_LR_FRACTION * options.lr]]
        config.training(lr=schedule, gamma=options.gamma, grad_clip=1.0)
        # PPO leaves the critic's Q head unused, which several learners must be told to expect.
        config.framework(torch_ddp_kwargs={"find_unused_parameters": True})
        config.log_sys_usage, config.recipe = False, self.copy(copy_frozen=False)
        shared = {k: v for k, v in options if k == "seed" or k.startswith("num_")}
        own = {
            k: v for k, v in self.changed().items() if k not in (*_NOT_PASSED_ON, "_model_config")
        }
        refuse_unknown([*own, *options.rllib], vars(config).keys() | dir(config))
        return config.update_from_dict(shared | own | options.rllib)

    def validate(self) -> None:
        """Check the stock config, which gets every setting of RLlib's that this one has."""
        self.rllib_config().validate()

    def build_algo(self) -> "Reinforcement":
        """Return stock PPO or DQN, with the checkpoints and the policy of this package."""
        return self.rllib_config().build_algo()


def _create(name: str, arguments: Mapping[str, Any]) -> Any:
    return make_environment(name, arguments)


def _ppo(options: ReinforcementOptions) -> PPOConfig:
    learners = max(1, options.num_learners)
    config = PPOConfig(PlanningPPO).learners(learner_connector=with_next_observations)
    return config.training(
        train_batch_size_per_learner=1024 // learners,
        minibatch_size=256 // learners,
        num_epochs=2,
        # In order, an episode's rows fall into one minibatch, where they share a plan.
        shuffle_batch_per_epoch=False,
        lambda_=0.8,
        use_kl_loss=False,
        clip_param=0.2,
        entropy_coeff=0.02,
    )


def _dqn(options: ReinforcementOptions) -> DQNConfig:
    config = DQNConfig(PlanningDQN).env_runners(rollout_fragment_length=1)
    return config.training(
        train_batch_size_per_learner=64,
        epsilon=[[0, 0.5], [options.total_steps, 0.05]],
        target_network_update_freq=256,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 20_000},
    )


class Reinforcement(PlanningAlgorithm):
    """Gives a stock algorithm this package's checkpoints and policy."""

    @functools.cached_property
    def recipe(self) -> ReinforcementConfig:
        """The `ReinforcementConfig`, with any change that was made to the stock config since."""
        recipe = self.config.recipe.copy()
        changed = differences(self.config, recipe.rllib_config()).items()
        since = {
            k: v for k, v in changed if k not in _NOT_PASSED_ON and k[0] != "_" and is_plain(v)
        }
        return recipe.set(rllib=recipe.rllib | since)

    def finish_setup(self) -> None:
        """Forget the recipe of an earlier trial in this process."""
        self.__dict__.pop("recipe", None)

    @classmethod
    def new_recipe(cls) -> ReinforcementConfig:
        """Return a default recipe."""
        return ReinforcementConfig()

    @classmethod
    def from_recipe(cls, recipe: Any, checkpoint: Checkpoint) -> Any:
        """Build the stock algorithm."""
        return cls(config=recipe.rllib_config())

    def training_step(self) -> None:
        """Take the stock algorithm's step, and count."""
        super().training_step()
        key = (names.ENV_RUNNER_RESULTS, names.NUM_ENV_STEPS_SAMPLED_LIFETIME)
        self.steps = int(self.metrics.peek(key, default=0))

    def get_progress(self) -> dict[str, Any]:
        """Add the state of the env runners' connectors."""
        runner = self.env_runner.get_state(not_components=COMPONENT_RL_MODULE)
        return super().get_progress() | {"env_runner": runner}

    def set_progress(self, progress: dict[str, Any]) -> None:
        """Restore the result of `get_progress`."""
        super().set_progress(progress)
        state = progress["env_runner"] | {names.NUM_ENV_STEPS_SAMPLED_LIFETIME: self.steps}
        self.env_runner_group.foreach_env_runner(lambda runner: runner.set_state(state))

    def sync_env_runners(self) -> None:
        """Give the env runners the learners' weights, even if those are older than their own."""
        state = {COMPONENT_RL_MODULE: self.learner_group.get_weights()}
        self.env_runner_group.foreach_env_runner(lambda runner: runner.set_state(state))


class PlanningPPO(Reinforcement, PPO):
    """RLlib's PPO."""

    kind = "ppo"


class PlanningDQN(Reinforcement, DQN):
    """RLlib's DQN, whose checkpoints keep the replay."""

    kind = "dqn"

    def replay_shards(self) -> Iterator[Any]:
        """Yield the driver's replay."""
        yield self.local_replay_buffer.get_state()

    def refill_replay(self, shards: Iterable[Any]) -> None:
        """Replace the replay, if one was stored."""
        for shard in shards:
            self.local_replay_buffer.set_state(shard)
