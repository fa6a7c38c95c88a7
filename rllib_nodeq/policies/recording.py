"""Writing down what a policy, or any controller, does in an environment."""

import copy
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rllib_nodeq.data.logs import Origin
from rllib_nodeq.data.logs.minari_sets import write_minari
from rllib_nodeq.data.logs.trajectories import Trajectory, stack_infos, stack_members
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.options import is_plain, plain
from rllib_nodeq.policies.evaluation import open_for
from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.rollouts.adapters import Agent
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.environments import registered_id
from rllib_nodeq.rollouts.episode import Episode, Seat
from rllib_nodeq.rollouts.rollout import Rollout
from rllib_nodeq.spaces.masks import MASK_KEY

#: Takes an observation, and returns an action.
type Controller = Callable[[Any], Any]

_KEPT_METADATA = ("parameter_map", "gamma", "discount_by_duration", "reward_timing")


def record(
    policy: Policy | Controller,
    env: str | Callable[..., Any],
    steps: int,
    path: str | Path,
    seed: int = 0,
    env_config: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Play `steps` steps, and write them as a Minari data set. The last episode is cut off.

    Args:
        policy: A trained policy, or a function from an observation to an action.
        env: A name or a constructor. Each agent's trajectory becomes an episode.
        steps: Of the environment.
        path: A new folder.
        seed: Fixes the episodes. None of them is one that `evaluate` plays.
        env_config: The environment's keyword arguments.

    Returns:
        How many `episodes` ended, and their `return_mean`.
    """
    path, arguments, returns = Path(path), dict(env_config or {}), list[float]()
    if steps < 1 or seed < 0:
        raise NodeQError("steps must be at least 1, and seed at least 0.")
    if path.is_file() or any(path.glob("*")):
        raise NodeQError(f"{path} is already in use. Choose another folder.")
    any_policy: Any = policy
    with open_for(any_policy, env, arguments, 1) as copies:
        task = copies.description
        spaces, *others = task.spaces.values()
        if any(other != spaces for other in others):
            raise NodeQError("A data set has one pair of spaces, but these agents' spaces differ.")
        name = (registered_id(env) or env) if isinstance(env, str) and is_plain(arguments) else None
        said = {key: task.metadata[key] for key in _KEPT_METADATA if key in task.metadata}
        said = json.loads(json.dumps(said, default=plain))
        origin = Origin(*spaces, said, task.time_limit, name, arguments if name else {})
        write_minari(path, origin, play_trajectories(policy, copies, steps, seed, returns))
    return {"episodes": len(returns), "return_mean": float(np.mean(returns)) if returns else None}


def play_trajectories(
    policy: Policy | Controller, copies: Copies, steps: int, seed: int, returns: list[float]
) -> Iterator[Trajectory]:
    """Yield the trajectories of `steps` steps, and add each whole episode's to `returns`."""
    seat = policy.fitted_to(copies).seat if isinstance(policy, Policy) else _Rule(policy).seat
    rng, running = np.random.default_rng(seed), dict[Episode, _Notes]()

    def begin(index: int) -> tuple[Episode, int]:
        episode = Episode(0, index, functools.partial(seat, copy=index))
        episode.observer = running[episode] = _Notes(copies.description.spaces)
        return episode, int(rng.integers(2**31))

    rollout = Rollout(copies, begin)
    while steps > 0:
        for episode in rollout.step(steps):
            steps -= 1
            if episode.done:
                returns.append(episode.outcome().total_return)
                yield from running.pop(episode).trajectories()
    for notes in running.values():
        yield from notes.trajectories()


class _Rule:
    """A controller as an `Actor`."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def seat(self, agent: Agent, copy: int) -> Seat:
        return Seat("controller", self, copy=copy)

    def observe(self, seat: Seat, observation: Any, info: Any) -> None:
        seat.seen = observation

    def decide(self, seats: Sequence[Seat]) -> list[Any]:
        return [self._controller(seat.seen) for seat in seats]


class _Notes:
    """Observes an episode. It keeps copies, since an environment may reuse its arrays."""

    def __init__(self, spaces: Mapping[Agent, Any]) -> None:
        self._spaces = spaces
        self._turns: dict[Agent, list[Any]] = {}
        self._actions: dict[Agent, list[Any]] = {}

    def __call__(self, episode: Episode, actions: dict[Agent, Any] | None) -> None:
        for agent, action in (actions or {}).items():
            self._actions.setdefault(agent, []).append(copy.deepcopy(action))
        for turn in episode.turns:
            own = self._turns.setdefault(turn.agent, [])
            seen = own[-1].observation if turn.observation is None and own else turn.observation
            info = {key: turn.info[key] for key in ("duration", MASK_KEY) if key in turn.info}
            seen, info = copy.deepcopy((seen, info))
            reward = episode.seats[turn.agent].arrival.reward
            own.append(turn._replace(observation=seen, reward=reward, info=info))

    def trajectories(self) -> Iterator[Trajectory]:
        for agent, actions in self._actions.items():
            turns, (seen, done) = self._turns[agent][: len(actions) + 1], self._spaces[agent]
            if len(turns) > 1:
                yield Trajectory(
                    stack_members(seen, [turn.observation for turn in turns], "observation"),
                    stack_members(done, actions[: len(turns) - 1], "action"),
                    np.array([turn.reward for turn in turns[1:]]),
                    bool(turns[-1].terminated),
                    stack_infos([turn.info for turn in turns]),
                )
