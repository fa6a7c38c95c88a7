"""NodeQ's EnvRunner: one for single- and multi-agent tasks, returning columns of transitions."""

import contextlib
import functools
import logging
import traceback
from collections import Counter, defaultdict, deque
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

from rllib_nodeq.algorithms.nodeq.assignment import Assignment, open_environment
from rllib_nodeq.algorithms.nodeq.metrics import episode_statistics
from rllib_nodeq.algorithms.nodeq.recording import EPISODE_EVENTS, Recording
from rllib_nodeq.errors import EnvironmentFailure, NodeQError
from rllib_nodeq.rollouts.adapters import Adapter, Agent
from rllib_nodeq.rollouts.episode import Discounting, Episode, Outcome, Player
from rllib_nodeq.rollouts.exploration import Exploration
from rllib_nodeq.rollouts.stepping import MAX_EPISODE_STEPS, decide, play
from rllib_nodeq.rollouts.transitions import Columns, Trail, Transition, to_columns

logger = logging.getLogger(__name__)

# A failing environment is replaced, unless it fails so often that its data would be biased.
_MAX_FAILURES, _FAILURE_WINDOW_STEPS = 3, 10_000


class Request(NamedTuple):
    """All that a runner needs to sample, so that a replaced one needs no catching up.

    Attributes:
        epoch: Changes when the algorithm is restored; running episodes are then dropped.
    """

    steps: int
    weights: dict[str, Any]
    exploration: Exploration
    seed: int
    epoch: int


class Harvest(NamedTuple):
    """What a request yielded. `transitions` and `metrics` are by policy id and by key."""

    steps: int
    agent_steps: Counter[Agent]
    transitions: dict[str, Columns]
    outcomes: list[Outcome]
    metrics: dict[str, Any]


class NodeQEnvRunner(EnvRunner):
    """Steps `num_envs_per_env_runner` environments, batching inference over all their agents."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._callbacks = [cls() for cls in force_list(self.config.callbacks_class)]
        self._is_observed = any(map(self._has_callback, (*EPISODE_EVENTS, "on_sample_end")))
        self._envs: list[Adapter] = []
        self._episodes: list[Episode | None] = [None] * self.config.num_envs_per_env_runner
        self._sinks: defaultdict[str, list[Transition]] = defaultdict(list)
        self._finished: list[Episode] = []
        self._rng = np.random.default_rng(self._seed)
        self._epoch = self._next_env = 0
        self._failures: deque[int] = deque(maxlen=_MAX_FAILURES + 1)

        first = self._environment(0)
        self.env = first.env
        self.assignment = Assignment(self.config, first)
        self.discounting = Discounting.of(
            first, self.config.gamma, self.config.discount_by_duration
        )
        self._n_step = self.config.n_step or self.discounting.default_n_step
        spec = self.config.get_multi_rl_module_spec(spaces=self.get_spaces(), inference_only=True)
        self.module = spec.build()
        for module in self.module.values():
            module.eval()

    def collect(self, request: Request) -> Harvest:
        """Take exactly `request.steps` exploring steps, going on from the previous call."""
        self.module.set_state(request.weights)
        self._rng = np.random.default_rng(request.seed)
        if request.epoch != self._epoch:
            self._epoch, self._next_env = request.epoch, 0
            self._episodes = [None] * len(self._episodes)
        agent_steps: Counter[Agent] = Counter()
        steps, width = 0, len(self._episodes)
        while steps < request.steps:
            count = min(width, request.steps - steps)
            indices = [(self._next_env + offset) % width for offset in range(count)]
            self._next_env = (self._next_env + count) % width
            episodes = [self._running_episode(index) for index in indices]
            decisions = decide(episodes, (request.exploration, self._rng))
            for index, episode, actions in zip(indices, episodes, decisions, strict=True):
                if self._advance(index, episode, actions):
                    steps += 1
                    agent_steps.update(actions.keys())

        transitions = {policy: to_columns(sink) for policy, sink in self._sinks.items() if sink}
        for sink in self._sinks.values():
            sink.clear()
        finished, self._finished = self._finished, []
        self._announce_samples(finished)
        outcomes = [episode.outcome() for episode in finished]
        return Harvest(steps, agent_steps, transitions, outcomes, self.get_metrics())

    def _running_episode(self, index: int) -> Episode:
        while (episode := self._episodes[index]) is None:
            try:
                self._episodes[index] = self._begin(self._environment(index), training=True)
            except Exception as error:
                self._recover(index, error)
        return episode

    def _advance(self, index: int, episode: Episode, actions: dict[Agent, Any]) -> bool:
        """Step one episode, and return whether that worked."""
        try:
            episode.step(actions)
        except Exception as error:
            self._recover(index, error)
            return False
        self.num_env_steps_sampled_lifetime += 1
        if episode.env.done:
            self._finished.append(episode)
            self._episodes[index] = None
        return True

    def _recover(self, index: int, error: Exception) -> None:
        """Replace a failed environment and drop its episode, or give up."""
        if isinstance(error, NodeQError):
            raise error
        report = "".join(traceback.format_exception(error))
        self._failures.append(self.num_env_steps_sampled_lifetime)
        span = self._failures[-1] - self._failures[0]
        if len(self._failures) > _MAX_FAILURES and span < _FAILURE_WINDOW_STEPS:
            raise EnvironmentFailure(f"The environment keeps failing:\n{report}") from None
        logger.warning("Replacing an environment that raised %r.", error)
        self._episodes[index] = None
        if index < len(self._envs):
            with contextlib.suppress(Exception):
                self._envs[index].close()
            self._envs[index] = self._open(index)

    def _environment(self, index: int) -> Adapter:
        # Built on demand: the driver's own runner needs just one while remote ones sample.
        while len(self._envs) <= index:
            self._envs.append(self._open(len(self._envs)))
        return self._envs[index]

    def _open(self, index: int) -> Adapter:
        adapter = open_environment(self.config, self.worker_index or 0, index)
        self._notify("on_environment_created", env=adapter.env, env_context=self.config.env_config)
        return adapter

    def _begin(self, env: Adapter, training: bool) -> Episode:
        recording = None
        if self._is_observed or not training:
            context = {"env": env.env, "env_index": self._envs.index(env), "rl_module": self.module}
            notify = functools.partial(self._notify, **context)
            recording = Recording(env.is_multi_agent, self.assignment.policy_for, notify)
        if recording and env.is_multi_agent:
            policy_for = recording.episode.module_for
        else:
            blank = MultiAgentEpisode() if self.config.is_multi_agent else None
            policy_for = functools.partial(self.assignment.policy_for, episode=blank)

        def enlist(agent: Agent) -> Player:
            policy = policy_for(agent)
            trail = Trail(self._n_step, self._sinks[policy]) if training else None
            return Player(policy, self.module[policy].network, trail)

        # Seeding every episode makes the environments' randomness part of the algorithm's.
        return Episode(env, int(self._rng.integers(2**31)), self.discounting, enlist, recording)

    def sample(
        self, *, num_timesteps: int | None = None, num_episodes: int | None = None, **_: Any
    ) -> list[Any]:
        """Play whole greedy episodes, as RLlib's evaluation asks, and return them."""
        width = len(self._episodes)
        self._episodes = [None] * width

        def play_episodes(count: int) -> list[Episode]:
            envs = [self._environment(index) for index in range(min(count, width))]
            start = functools.partial(self._begin, training=False)
            return list(play(envs, count, start, MAX_EPISODE_STEPS))

        finished = play_episodes(num_episodes or 0)
        while sum(episode.length for episode in finished) < (num_timesteps or 0):
            finished += play_episodes(1)
        self.metrics.log_value(NUM_EPISODES, len(finished), reduce="sum")
        for key, value in episode_statistics(each.outcome() for each in finished).items():
            reduce = next((kind for kind in ("min", "max") if key[0].endswith(kind)), "mean")
            self.metrics.log_value(key, value, reduce=reduce, window=1)
        return self._announce_samples(finished)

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

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **_: Any
    ) -> dict[str, Any]:
        """Return the weights, if they are asked for; a runner has no other lasting state."""
        wanted = components is None or COMPONENT_RL_MODULE in force_list(components)
        if not wanted or COMPONENT_RL_MODULE in force_list(not_components):
            return {}
        return {COMPONENT_RL_MODULE: self.module.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Load weights, older ones too: RLlib's own runners ignore those."""
        weights = state.get(COMPONENT_RL_MODULE, {})
        self.module.set_state(ray.get(weights) if isinstance(weights, ray.ObjectRef) else weights)

    def assert_healthy(self) -> None:
        """Fail unless the environment and the module exist."""
        assert self._envs
        assert self.module is not None

    def stop(self) -> None:
        """Close the environments."""
        while self._envs:
            self._envs.pop().close()
