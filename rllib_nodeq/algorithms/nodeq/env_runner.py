"""NodeQ's EnvRunner: one for single- and multi-agent tasks, which returns raw steps."""

import contextlib
import functools
import logging
import os
import time
import traceback
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import ray
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics import NUM_EPISODES

from rllib_nodeq.algorithms.environment import env_context, maker
from rllib_nodeq.algorithms.nodeq.assignment import Assignment
from rllib_nodeq.algorithms.nodeq.every_copy import Changes, EveryCopy
from rllib_nodeq.algorithms.nodeq.metrics import episode_statistics, summarize
from rllib_nodeq.algorithms.nodeq.recording import EPISODE_EVENTS, Recording
from rllib_nodeq.data.steps import Steps
from rllib_nodeq.errors import EndlessEpisodeError, EnvironmentFailure, NodeQError
from rllib_nodeq.rollouts import rollout
from rllib_nodeq.rollouts.actors import ExploringActor, GreedyActor
from rllib_nodeq.rollouts.adapters import Agent
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.episode import Episode, Outcome, Seat
from rllib_nodeq.rollouts.exploration import Exploration
from rllib_nodeq.rollouts.opening import open_copies
from rllib_nodeq.rollouts.watchdog import Stalled, Watchdog

logger = logging.getLogger(__name__)

#: In a runner's state: each module's spec, and the mapping from agents to them.
ROSTER = "roster"
# A failing environment is replaced, unless it fails so often that its data would be biased.
_MAX_FAILURES, _FAILURE_WINDOW_STEPS = 3, 10_000


class Request(NamedTuple):
    """All that a runner needs to sample, so that a replaced one needs no catching up.

    Attributes:
        weights, exploration: By policy id.
        epoch: Changes when the algorithm is restored; running episodes are then dropped.
    """

    steps: int
    weights: dict[str, Any]
    exploration: dict[str, Exploration]
    seed: int
    epoch: int


class Samples(NamedTuple):
    """What a request yielded: `steps` by policy id, and what callbacks logged as `metrics`."""

    env_steps: int
    agent_steps: Counter[int]
    steps: dict[str, Steps]
    outcomes: list[Outcome]
    metrics: dict[str, Any]
    seconds: float


class NodeQEnvRunner(EnvRunner):
    """Plays copies of an environment, which it opens when they are first needed.

    Attributes:
        watchdog: Ends a call of the environment that passes `sample_timeout_s`.
    """

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._options = self.config.options
        self._callbacks = [cls() for cls in force_list(self.config.callbacks_class)]
        self._is_observed = any(map(self._has_callback, (*EPISODE_EVENTS, "on_sample_end")))
        self.assignment = Assignment(self.config)
        self._numbers = {agent: number for number, agent in enumerate(self.assignment.agents)}
        self.module = self.config.get_multi_rl_module_spec(inference_only=True).build()
        self._actors: dict[str, ExploringActor] = {}
        self._copies: Copies | None = None
        self._rollout: rollout.Rollout | None = None
        self._changes: Changes = {}
        self._rng, self._epoch = np.random.default_rng(self._seed), 0
        self._evaluation_seeds = rollout.evaluation_seeds(int(self._rng.integers(2**31, 2**63)))
        self._failures: deque[int] = deque(maxlen=_MAX_FAILURES + 1)
        self.watchdog = Watchdog(self._options.sample_timeout_s)
        if self.worker_index:  # Ray replaces a runner that exits.
            self.watchdog.on_stuck = lambda: os._exit(1)

    @property
    def env(self) -> EveryCopy:
        """Every copy of the environment."""
        return EveryCopy(self._opened(), self._changes)

    @env.setter
    def env(self, _: None) -> None:
        """Ignore the None that RLlib's constructor assigns."""

    def make_env(self) -> None:
        """Build the copies afresh, from `config.env_config` as it now is."""
        self.stop()
        self._changes.clear()
        self._opened()

    def _opened(self) -> Copies:
        if self._copies is None:
            self._copies = self._open(self._options.copies(self.config.description))
        return self._copies

    def _open(self, count: int) -> Copies:
        options, share_process = self._options, None
        if options.gym_env_vectorize_mode == "async":
            share_process = False
        elif (options.num_envs_per_env_runner or 1) > 1:
            share_process = True
        make, task = maker(self.config, self.worker_index or 0), self.config.description
        return open_copies(make, lambda _: count, task, share_process, self._on_open)

    def _on_open(self, index: int, env: Any) -> None:
        context = env_context(self.config, self.worker_index or 0, index)
        self._notify("on_environment_created", env=env, env_context=context)
        for change in self._changes.values():
            change(env)

    def collect(self, request: Request) -> Samples:
        """Take `request.steps` exploring steps, going on from the previous call."""
        started, self._request = time.perf_counter(), request
        self.module.set_state(request.weights)
        self._rng = np.random.default_rng(request.seed)
        if request.epoch != self._epoch:
            self._epoch, self._rollout, self._actors = request.epoch, None, {}
        for policy in list(self._actors):
            self._explorer(policy)
        steps, finished = 0, []
        with self._timed():
            while steps < request.steps and not self.watchdog.is_hurried:
                if self._rollout is None:
                    begin = functools.partial(self._begin, copies=self._opened(), training=True)
                    self._rollout = rollout.Rollout(
                        self._opened(), begin, self._recover, self.watchdog
                    )
                stepped = self._rollout.step(request.steps - steps)
                steps += len(stepped)
                self.num_env_steps_sampled_lifetime += len(stepped)
                finished += [episode for episode in stepped if episode.done]
        rows = {policy: each.steps.take() for policy, each in self._actors.items() if each.steps}
        deciders = (each["agent"][~each["last"]].tolist() for each in rows.values())
        agent_steps = sum(map(Counter, deciders), Counter[int]())
        self._announce_samples(finished)
        outcomes, seconds = [each.outcome() for each in finished], time.perf_counter() - started
        return Samples(steps, agent_steps, rows, outcomes, self.get_metrics(), seconds)

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        try:
            with self.watchdog.armed():
                yield
        except Stalled:
            report, self._rollout = traceback.format_exc(), None
            if not self.watchdog.is_hurried:
                raise EnvironmentFailure(
                    f"The environment passed sample_timeout_s={self.watchdog.limit:g} in one call."
                    f" It was here:\n{report}"
                ) from None

    def _explorer(self, policy: str) -> ExploringActor | None:
        """Return a policy's actor, set up for the present request."""
        if policy not in self.module:  # It has been removed, and its episodes end with it.
            del self._actors[policy]
            self._rollout = None
            return None
        network = self.module[policy].network
        if policy not in self._actors or self._actors[policy].network is not network:
            self._actors[policy] = ExploringActor(network.eval())
        actor, exploration = self._actors[policy], self._request.exploration
        # A module may have been added since the request was made.
        actor.exploration, actor.rng = exploration.get(policy, Exploration(0, 0)), self._rng
        return actor

    def _recover(self, index: int, error: Exception) -> None:
        """Replace a failed environment, or give up."""
        if isinstance(error, NodeQError):
            raise error
        report = "".join(traceback.format_exception(error))
        self._failures.append(self.num_env_steps_sampled_lifetime)
        span = self._failures[-1] - self._failures[0]
        if len(self._failures) > _MAX_FAILURES and span < _FAILURE_WINDOW_STEPS:
            raise EnvironmentFailure(f"The environment keeps failing:\n{report}") from None
        logger.warning("Replacing an environment that raised %r.", error)
        self._opened().replace(index)

    def _begin(
        self, copy: int, copies: Copies, training: bool, seeds: Iterator[int] | None = None
    ) -> tuple[Episode, int]:
        """Return a copy's next episode and its seed. Callbacks see none that has `seeds` given."""
        is_multi_agent, recording = copies.description.is_multi_agent, None
        if seeds is None and (self._is_observed or not training):
            context: dict[str, Any] = {
                "env": EveryCopy(copies, self._changes, copy),
                "env_index": copy,
            }
            notify = functools.partial(self._notify, rl_module=self.module, **context)
            recording = Recording(is_multi_agent, self.assignment.policy_for, notify)
        if recording and is_multi_agent:
            policy_for = recording.episode.module_for
        else:
            blank = MultiAgentEpisode() if self.config.is_multi_agent else None
            policy_for = functools.partial(self.assignment.policy_for, episode=blank)

        def seat_for(agent: Agent) -> Seat:
            if (policy := policy_for(agent)) not in self.module:
                raise NodeQError(
                    f"policy_mapping_fn gave {policy!r} for {agent}; that is no policy."
                )
            actor: Any = (self._actors if training else self._greedy).get(policy)
            actor = actor or self._explorer(policy)
            seat, network = Seat(policy, actor, self._numbers[agent], copy), actor.network
            if training and network.options.team == "mixer" and network.roster.state_size:
                seat.world = lambda: np.array(copies.env(copy).state()).ravel()
            return seat

        if training:  # Seeding every episode makes the environments' randomness the algorithm's.
            key, seed = self._rng.integers([2**62, 2**31]).tolist()
        else:
            key, seed = 0, next(seeds or self._evaluation_seeds)
        episode = Episode(key, copy, seat_for)
        episode.observer = recording
        return episode, seed

    def _play(
        self, copies: Copies, episodes: int, max_steps: int, seeds: Iterator[int] | None = None
    ) -> list[Episode]:
        self._greedy = {
            name: GreedyActor(each.network.eval()) for name, each in self.module.items()
        }
        if copies is self._copies:
            self._rollout = None
        begin = functools.partial(self._begin, copies=copies, training=False, seeds=seeds)
        played: list[Episode] = []
        with self._timed():
            greedy = rollout.Rollout(copies, begin, watchdog=self.watchdog)
            played += greedy.play(episodes, max_steps)
        return played

    def score(
        self, weights: dict[str, Any], episodes: int, max_steps: int, seed: int
    ) -> tuple[list[Outcome], int, int]:
        """Return greedy episodes' outcomes, how many were cut off, and the steps that this cost.

        They are played in further copies if that is safe. Otherwise the running episodes are lost.
        """
        self.module.set_state(weights)
        task, cost = self.config.description, 0
        with contextlib.ExitStack() as stack:
            if task.is_independent:
                count = min(episodes, self._options.copies(task))
                copies = stack.enter_context(contextlib.closing(self._open(count)))
            else:
                copies, cost = self._opened(), self._rollout.running_steps if self._rollout else 0
            played = self._play(copies, episodes, max_steps, rollout.evaluation_seeds(seed))
        cost += sum(each.length for each in played)
        return [each.outcome() for each in played], sum(not each.done for each in played), cost

    def sample(
        self, *, num_timesteps: int | None = None, num_episodes: int | None = None, **_: Any
    ) -> list[Any]:
        """Play whole greedy episodes, as RLlib's evaluation asks, and return them."""
        played: list[Episode] = []
        wanted, limit = num_episodes or 0, rollout.MAX_EPISODE_STEPS
        while wanted or sum(each.length for each in played) < (num_timesteps or 0):
            played += self._play(self._opened(), wanted or 1, limit)
            if self.watchdog.is_hurried:
                break
            if not all(each.done for each in played):
                raise EndlessEpisodeError(limit)
            wanted = 0
        self.metrics.log_value(NUM_EPISODES, len(played), reduce="sum")
        for key, value in episode_statistics([summarize(e.outcome()) for e in played]).items():
            reduce = next((kind for kind in ("min", "max") if key[0].endswith(kind)), "mean")
            self.metrics.log_value(key, value, reduce=reduce, window=1)
        return self._announce_samples(played)

    def _announce_samples(self, finished: list[Episode]) -> list[Any]:
        samples = [
            each.observer.episode for each in finished if isinstance(each.observer, Recording)
        ]
        self._notify("on_sample_end", samples=samples)
        return samples

    def _has_callback(self, event: str) -> bool:
        default = getattr(RLlibCallback, event)
        overridden = any(getattr(type(each), event) is not default for each in self._callbacks)
        return overridden or bool(getattr(self.config, f"callbacks_{event}"))

    def _notify(self, event: str, **arguments: Any) -> None:
        arguments |= {"env_runner": self, "metrics_logger": self.metrics}
        functions = getattr(self.config, f"callbacks_{event}")
        make_callback(event, self._callbacks, functions, kwargs=arguments)

    def get_spaces(self) -> dict[str, Any]:
        """Return each policy's spaces."""
        spaces = self.assignment.spaces
        return {INPUT_ENV_SPACES: next(iter(spaces.values())), **spaces}

    def get_metrics(self) -> dict[str, Any]:
        """Return what callbacks and `sample` have logged since the last call."""
        return self.metrics.reduce() if self.metrics.stats else {}

    def get_state(self, components: Any = None, **_: Any) -> dict[str, Any]:
        """Return the weights and, for a runner that replaces a lost one, all else that it needs."""
        state = {COMPONENT_RL_MODULE: self.module.get_state()}
        if components is None:
            state[ROSTER] = dict(self.module.rl_module_specs), self.config.policy_mapping_fn
            state["env"] = dict(self.config.env_config), self._changes
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """Load weights, older ones too: RLlib's own runners ignore those."""
        if ROSTER in state:
            specs, mapping = state[ROSTER]
            for name, spec in specs.items():
                spec.inference_only = True
                self.module.add_module(name, spec.build(), override=True)
            self.config.policy_mapping_fn = mapping
        if "env" in state:
            self.config.env_config, self._changes = state["env"]
        weights = state.get(COMPONENT_RL_MODULE, {})
        self.module.set_state(ray.get(weights) if isinstance(weights, ray.ObjectRef) else weights)

    def assert_healthy(self) -> None:
        """Fail unless the module exists."""
        assert self.module is not None

    def stop(self) -> None:
        """Close the environments. They are opened again if they are needed."""
        copies, self._copies, self._rollout = self._copies, None, None
        if copies is not None:
            with contextlib.suppress(Stalled), self.watchdog.armed(), self.watchdog:
                copies.close()
