"""The NodeQ algorithm: sample and train, in rounds."""

import copy
import functools
import json
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils import metrics as names

from rllib_nodeq.algorithms import private
from rllib_nodeq.algorithms.base import PROGRESS, BaseAlgorithm
from rllib_nodeq.algorithms.checkpoints import Checkpoint
from rllib_nodeq.algorithms.environment import portable_name
from rllib_nodeq.algorithms.nodeq import stored_networks
from rllib_nodeq.algorithms.nodeq.assignment import Assignment
from rllib_nodeq.algorithms.nodeq.config import NodeQConfig
from rllib_nodeq.algorithms.nodeq.env_runner import ROSTER, Request
from rllib_nodeq.algorithms.nodeq.greedy_curve import GreedyCurve
from rllib_nodeq.algorithms.nodeq.learner import Report
from rllib_nodeq.algorithms.nodeq.metrics import Progress
from rllib_nodeq.algorithms.nodeq.offline import Feed
from rllib_nodeq.algorithms.nodeq.sampler import Sampler
from rllib_nodeq.algorithms.nodeq.sharding import Sharding
from rllib_nodeq.options import plain
from rllib_nodeq.policies.q_policy import QPolicy, Task, blueprint
from rllib_nodeq.storage import trust as trusting

logger = logging.getLogger(__name__)

_UPDATES_PER_ROUND = 64


class NodeQ(BaseAlgorithm):
    """Double Q-learning with a NODE Q-network. Build it with `NodeQConfig.build_algo`.

    Each `train()` takes `steps_per_iteration` environment steps, stopping short once to land
    exactly on `total_steps`.
    """

    kind = "nodeq"
    #: Set by a warm start, whose weights an encoder's `initialize` must not replace.
    has_starting_weights = False

    @classmethod
    def get_default_config(cls) -> NodeQConfig:
        """Return the default config."""
        return NodeQConfig(cls)

    def setup(self, config: NodeQConfig) -> None:
        """Read the environment once, for every runner and learner, and build them."""
        self._task, self._logged = self.config.description, self.config.logged_decisions
        super().setup(config)

    def finish_setup(self) -> None:
        """Set up the driver's own state."""
        self._options = options = self.config.options
        rounds = options.steps_per_round(self._task)
        self._sampler = Sampler(self.env_runner_group, rounds, options.total_steps)
        self._sharding = Sharding(max(1, options.num_learners))
        self._progress = Progress(options.metrics_num_episodes_for_smoothing, self._task.spaces)
        has_curve = options.online and not self.config.evaluation_interval
        share = options.evaluation_share if has_curve else 0
        self._curve = GreedyCurve(share, options.total_steps, self._task.time_limit is not None)
        self._rng, self._epoch = np.random.default_rng(options.seed), 0
        self._folded: dict[str, Any] | None = None
        self.sync_env_runners()
        self._feed = self._open_feed() if self._logged else None

    def _open_feed(self) -> Feed:
        options, [(self._logged_policy, module)] = self._options, self.env_runner.module.items()
        capacity = self._report.used[self._logged_policy]["replay_capacity"]
        updates = options.data_updates if options.online else options.total_steps
        room = capacity * max(1, options.num_learners)
        return Feed(self.config.logs, module.network.codec, self._logged, room, updates)

    def interrupt(self) -> None:
        """End the running iteration within seconds, even if the environment hangs."""
        super().interrupt()
        self.env_runner.watchdog.hurry()

    def guard(self, rescue: Callable[[], None]) -> None:
        """Call `rescue`, in another thread, if the environment can no longer be interrupted."""
        self.env_runner.watchdog.on_stuck = rescue

    def step(self) -> dict[str, Any]:
        """Add the latest greedy scores to RLlib's results."""
        try:
            result = super().step()
        finally:
            self.env_runner.watchdog.is_hurried = False
        if latest := self._curve.state["latest"]:
            result[names.EVALUATION_RESULTS] = copy.deepcopy(latest)
        return result

    def training_step(self) -> None:
        """Run one iteration's rounds, and log their metrics."""
        goal = self._iteration_end(self.steps)
        if not self.steps and not self.has_starting_weights:
            modules = self.env_runner.module.items()
            if weights := {name: w for name, each in modules if (w := each.begin_run())}:
                self.set_weights(weights)
        self.sync_env_runners()  # A callback may have changed the learners.
        if not self._options.online:
            self._learn_from_logs(self.steps, goal, first=0)
        elif self._feed and not self.steps:
            self._learn_from_logs(first := -self._options.data_updates, 0, first)
        while self.steps < goal and not self.interrupted:
            self._round(goal)
        self.sync_env_runners()
        self._progress.log(self.metrics, self._discounting, self._report.statistics)
        self.log_steps()
        if self._curve.is_due(self.steps) and not self.interrupted:
            with self._progress.timing("evaluation"):
                score = functools.partial(self._sampler.ask_one, "score", self._report.weights)
                self._curve.measure(self.steps, self._progress.episode_length, score)
        if self.steps == self._options.total_steps and not self._task.is_independent:
            self.env_runner.stop()  # So that the simulator is free for whatever scores the policy.

    def _round(self, goal: int) -> None:
        since = self.steps
        with self._progress.timing("sampling"):
            answers = self._sampler.finish(since, goal, self._request, lambda: self.interrupted)
            for samples in answers:
                self.steps += samples.env_steps
                self._progress.add(samples.env_steps, samples.agent_steps, samples.outcomes)
                if samples.metrics:
                    self.metrics.aggregate([samples.metrics], key=names.ENV_RUNNER_RESULTS)
            if self.steps != self._options.total_steps and not self.interrupted:
                self._sampler.start(self.steps, self._iteration_end(self.steps), self._request)
        self._learn([each.steps for each in answers], since, self.steps)

    def _learn_from_logs(self, step: int, goal: int, first: int) -> None:
        """Learn from the logs alone up to `goal`, in a run of updates that began at `first`."""
        assert self._feed is not None
        while not self.interrupted:
            since, step = step, min(step + _UPDATES_PER_ROUND, goal)
            for steps in self._feed.due(step - first):
                self._learn([{self._logged_policy: steps}], since, since)
            # Step 0 begins the schedules of the online run, so the last rate is kept before it.
            shift = int(step == 0)
            self._learn([], since - shift, step - shift)
            self.steps = max(0, step)
            if step == goal:
                break

    def _learn(self, batches: list[Any], since: int, step: int) -> None:
        with self._progress.timing("learning"):
            shards = self._sharding.divide(batches)
            calls = [functools.partial(_learn, shard, since, step) for shard in shards]
            self._report: Report = self.call_learners(calls)[0]

    def _iteration_end(self, step: int) -> int:
        size, total = self._options.steps_per_iteration, self._options.total_steps
        end = (step // size + 1) * size
        return min(end, total) if step < total else end

    def _request(self, steps: int) -> Request:
        exploration = {
            name: self._module_options[name].exploration(self.steps, self._actions[name], used)
            for name, used in self._report.used.items()
        }
        seed = int(self._rng.integers(2**63))
        return Request(steps, self._report.weights, exploration, seed, self._epoch)

    def sync_env_runners(self) -> None:
        """Fetch the learners' weights. Remote runners get them with their next request."""
        self._report, *_ = self.call_learners([lambda learner: learner.report()])
        self.env_runner.module.set_state(self._report.weights)
        modules = self.env_runner.module.items()
        self._actions = {name: each.network.codec.actions for name, each in modules}
        overridden = self.config.algorithm_config_overrides_per_module
        self._module_options = {}
        for name in self._report.weights:
            own = self.config.get_config_for_module(name).options if name in overridden else None
            self._module_options[name] = (own or self._options).suited_to(self._actions[name])

    @property
    def _discounting(self) -> Any:
        """The task's discounting, as the policy with the most data has found it."""
        statistics = self._report.statistics
        return self._report.discounting[max(statistics, key=lambda k: statistics[k]["replay_size"])]

    def add_module(self, module_id: str, module_spec: Any, **kwargs: Any) -> Any:
        """Add a module as RLlib does. What its spec leaves out comes from the config."""
        usual = next(iter(self.env_runner.module.values()))
        observations = module_spec.observation_space or usual.observation_space
        actions = module_spec.action_space or usual.action_space
        config = self.config.copy(copy_frozen=False)
        config.algorithm_config_overrides_per_module[module_id] = (
            kwargs.get("config_overrides") or {}
        )
        config.refuse_ignored()
        spec = config.module_spec(module_id, observations, actions, module_spec)
        spec.inference_only = True  # For the runners. Learners undo this.
        specs = super().add_module(module_id, spec, **kwargs)
        self.sync_env_runners()
        return specs

    def remove_module(self, module_id: str, **kwargs: Any) -> Any:
        """Remove a module as RLlib does, with its replay."""
        self._sampler.drain()
        specs = super().remove_module(module_id, **kwargs)
        self.sync_env_runners()
        return specs

    def used_settings(self) -> dict[str, Any]:
        """Return every setting. One that differs between policies is given for each."""
        options, by_module = self._options, {}
        for name, module in self.env_runner.module.items():
            own, used, task = (
                self._module_options[name],
                self._report.used[name],
                self._report.discounting[name],
            )
            by_module[name] = (
                dict(own)
                | dict(module.network.options)
                | {
                    **{
                        key: used[key]
                        for key in ("n_step", "action_gap", "replay_capacity")
                        if key in used
                    },
                    "gamma": task.gamma if used["foresight"] > 1 else 0.0,
                    "discount_by_duration": task.by_duration,
                    "reward_timing": task.reward_timing,
                    "max_exploration_repeat": own.longest_repeat(used["foresight"]),
                    "policy_sharing": Assignment(self.config).sharing,
                    "num_envs_per_env_runner": options.copies(self._task),
                    "rollout_fragment_length": options.steps_per_round(self._task)
                    // options.copies(self._task),
                    **own.schedules(self._actions[name], used["episode_length"]),
                }
            )
        first, *others = by_module.values()
        return {
            key: first[key]
            if all(each[key] == first[key] for each in others)
            else {k: v[key] for k, v in by_module.items()}
            for key in self.config.settings()
        }

    def get_progress(self) -> dict[str, Any]:
        """Add the counters, the random state, and all that it takes to rebuild the networks."""
        networks = {name: blueprint(each.network) for name, each in self.env_runner.module.items()}
        return super().get_progress() | {
            "networks": json.loads(json.dumps(networks, default=plain)),
            "counters": self._progress.get_state(),
            "curve": self._curve.state,
            "rng": self._rng.bit_generator.state,
            "folded": self._folded,
            "fed": self._feed.fed if self._feed else 0,
        }

    def set_progress(self, progress: dict[str, Any]) -> None:
        """Restore the result of `get_progress`. Running episodes start again."""
        self._sampler.drain()
        super().set_progress(progress)
        self._progress.set_state(progress["counters"])
        self._curve.state, self._folded = progress["curve"], progress["folded"]
        self._rng.bit_generator.state = progress["rng"]
        self._epoch += 1
        if self._feed:
            self._feed.seek(progress.get("fed", 0))

    def replay_shards(self) -> Iterator[Any]:
        """Yield each learner's replay in turn. That of a dead one is lost."""
        for rank in range(max(1, self.config.num_learners)):
            [shard] = private.call_learners(
                self.learner_group, {rank: lambda each: each.replay_shard()}
            )
            if isinstance(shard, Exception):
                logger.warning("The replay of learner %d is lost with it.", rank)
            else:
                yield self._sharding.without_copies(shard, rank)

    def refill_replay(self, shards: Iterable[Any]) -> None:
        """Divide stored steps among the learners, however many there were."""
        self._sharding = Sharding(max(1, self.config.num_learners))
        self.call_learners([lambda learner: learner.refill(None)])
        for shard in shards:
            divided = self._sharding.divide([shard])
            self.call_learners([functools.partial(_refill, each) for each in divided])

    @classmethod
    def from_recipe(cls, recipe: Any, checkpoint: Checkpoint) -> Any:
        """Build an algorithm whose policies have the spaces of the stored networks."""
        for name, stored in checkpoint.state[PROGRESS]["networks"].items():
            if recipe.is_multi_agent:
                recipe.policies[name] = PolicySpec(None, *stored_networks.spaces_of(stored))
        return cls(config=recipe)

    def restore_checkpoint(self, checkpoint: Checkpoint, trust: Collection[str]) -> None:
        """Rebuild any network that differs from the stored one, and load the checkpoint."""
        stored_networks.require_same_discount(self.config, checkpoint)
        specs = stored_networks.specs_to_build(
            self.config, self.env_runner.module, checkpoint, trust
        )
        self._sampler.drain()
        for name, spec in specs.items():
            self.call_learners([functools.partial(_install, name, spec)])
        state = {ROSTER: (specs, self.config.policy_mapping_fn)}
        for group in filter(None, (self.env_runner_group, self.eval_env_runner_group)):
            group.foreach_env_runner(lambda runner: runner.set_state(state))
        super().restore_checkpoint(checkpoint, trust)

    def policy_with(self, weights: dict[str, Any]) -> QPolicy:
        """Return a policy with the `weights` of each module."""
        runner = self.env_runner
        modules = copy.deepcopy(
            {key: each for key, each in runner.module.items() if key in weights}
        )
        for key, module in modules.items():
            module.set_state(weights[key])
        if is_hearsay := self.config.env is None:
            name, arguments = self.config.origin.env, self.config.origin.env_config or {}
        else:
            name = portable_name(self.config)
            arguments = dict(self.config.env_config) if name else {}
            trusting.remember(name, arguments)
        networks = {key: module.network for key, module in modules.items()}
        task = Task(name, arguments, *self._discounting)
        policy = QPolicy(networks, Assignment(self.config).agents, task)
        policy.trust = () if is_hearsay else None  # Logs may name any code as their environment.
        return policy


def _learn(steps: Any, since: int, step: int, learner: Any) -> Report | None:
    return learner.learn(steps, since, step)


def _refill(steps: Any, learner: Any) -> None:
    learner.refill(steps)


def _install(name: str, spec: Any, learner: Any) -> None:
    learner.install(name, copy.deepcopy(spec))
