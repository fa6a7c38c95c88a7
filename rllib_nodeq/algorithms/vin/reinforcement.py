"""Reinforcement: `VINModule` under RLlib's own PPO and DQN."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rllib_nodeq.algorithms import runtime
from rllib_nodeq.algorithms.vin.experiment import PlanningConfig, PlanningOptions, PlanningRun
from rllib_nodeq.algorithms.vin.module import VINModule, with_next_observations
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import refuse_unknown
from rllib_nodeq.planning.domains import domain_of
from rllib_nodeq.planning.grid.domain import GRID
from rllib_nodeq.rollouts.environments import make_environment
from rllib_nodeq.run_folder import STEPS

_LEARNING_RATES = {"vin": 0.02, "cnn": 5e-4, "fcn": 5e-4}
_PAPER_LEARNING_RATE, _FINAL_LR_FRACTION = 0.003, 0.05


class ReinforcementOptions(PlanningOptions):
    """A step is one move in the environment."""

    algorithm: Literal["ppo", "dqn"] = "ppo"
    total_steps: PositiveInt = 60_000
    gamma: float = Field(0.9, ge=0, le=1)
    num_env_runners: NonNegativeInt = 0
    num_envs_per_env_runner: PositiveInt = 32
    num_cpus_per_env_runner: NonNegativeFloat = 1
    num_learners: NonNegativeInt = 0
    rllib: dict[str, Any] = Field(default_factory=dict)


class ReinforcementConfig(PlanningConfig):
    """Configures PPO or DQN for a planning task. `rllib_config` gives the stock config itself."""

    options_class = ReinforcementOptions

    def _defaults(self) -> dict[str, Any]:
        model = str(self._given.get("model", "vin"))
        return {"lr": _LEARNING_RATES.get(model, _PAPER_LEARNING_RATE)}

    def rllib_config(self) -> Any:
        """Return a `PPOConfig` or a `DQNConfig`, which also runs under Tune."""
        options = self.options
        with contextlib.closing(self.make_env()) as env:
            if domain_of(env) is not GRID:
                raise NodeQError(f"Train a planning model for {self.env} with `nodeq imitate`.")
            # An environment may name defaults for reinforcement, such as its curriculum.
            arguments = env.metadata.get("reinforcement_config", {}) | self.env_config
        config = (_ppo if options.algorithm == "ppo" else _dqn)(options)
        name = f"rllib-nodeq/{self.env}"
        tune.register_env(name, functools.partial(_create, self.env))
        config.environment(name, env_config=arguments, disable_env_checking=True)
        config.rl_module(
            rl_module_spec=RLModuleSpec(VINModule, model_config=dict(self.planner_options))
        )
        schedule = [[0, options.lr], [options.total_steps, _FINAL_LR_FRACTION * options.lr]]
        config.training(lr=schedule, gamma=options.gamma, grad_clip=1.0)
        config.env_runners(
            num_env_runners=options.num_env_runners,
            num_envs_per_env_runner=options.num_envs_per_env_runner,
            num_cpus_per_env_runner=options.num_cpus_per_env_runner,
        )
        config.learners(
            num_learners=options.num_learners, num_gpus_per_learner=options.num_gpus_per_learner
        )
        # PPO leaves the critic's Q head unused, which several learners must be told to expect.
        config.framework(torch_ddp_kwargs={"find_unused_parameters": True})
        config.debugging(seed=options.seed, log_sys_usage=False)
        refuse_unknown(options.rllib, vars(config).keys() | dir(config))
        return config.update_from_dict(options.rllib)

    def rehearse(self, resume: bool = False) -> None:
        """Also check the settings that are passed on to RLlib."""
        super().rehearse()
        self.rllib_config()

    def build_algo(self) -> "Reinforcement":
        """Start Ray if need be, and return an untrained run."""
        return Reinforcement(self)


def _create(name: str, arguments: Mapping[str, Any]) -> Any:
    return make_environment(name, arguments)


def _ppo(options: ReinforcementOptions) -> PPOConfig:
    learners = max(1, options.num_learners)
    config = PPOConfig().learners(learner_connector=with_next_observations)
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
    config = DQNConfig().env_runners(rollout_fragment_length=1)
    return config.training(
        train_batch_size_per_learner=64,
        epsilon=[[0, 0.5], [options.total_steps, 0.05]],
        target_network_update_freq=256,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 20_000},
    )


class Reinforcement(PlanningRun):
    """Holds the stock Algorithm, as `rllib`."""

    def __init__(self, config: ReinforcementConfig) -> None:
        super().__init__(config)
        runtime.start_ray()
        stock = config.rllib_config()
        runtime.require_room(stock)
        torch.set_num_threads(1)  # Threads slow these small tensors down.
        self.rllib = stock.build_algo()

    def get_module(self) -> VINModule:
        """Return the local env runner's module."""
        return self.rllib.get_module()

    def train(self) -> dict[str, Any]:
        """Run one of RLlib's iterations."""
        result = self.rllib.train()
        self.steps = int(result[STEPS])
        return result

    def stop(self) -> None:
        """End the env runners and the learners."""
        self.rllib.stop()
