"""What decides for an agent in a rollout."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rllib_nodeq.data.steps import StepWriter
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.node import memory
from rllib_nodeq.nn.node.mixing import WORLD
from rllib_nodeq.rollouts.exploration import Exploration, Explorer
from rllib_nodeq.spaces import Columns

if TYPE_CHECKING:
    from rllib_nodeq.rollouts.episode import Seat


class Actor(Protocol):
    """Plays any number of agents, across episodes, in one batch."""

    def observe(self, seat: "Seat", observation: Any, info: Mapping[str, Any] | None) -> None:
        """Take in what the agent of `seat` now sees, and `seat.arrival`, which led there."""

    def decide(self, seats: Sequence["Seat"]) -> list[Any]:
        """Return an action for each seat."""


class GreedyActor:
    """Takes a Q-network's best actions. `seat.memory` holds what a recurrent one remembers."""

    def __init__(self, network: NodeQNetwork) -> None:
        self.network, self._codec = network, network.codec

    def observe(self, seat: "Seat", observation: Any, info: Mapping[str, Any] | None) -> None:
        """Encode the observation. An agent that ends without one keeps its last."""
        if info is None and self.network.needs_mask and not self._codec.masks.in_observation:
            raise NodeQError('This policy obeys info["action_mask"], so pass info=... as well.')
        if observation is not None or not seat.arrival.last:
            seat.seen = self._codec.observe(observation, info or {}, seat.number)
            if self.network.memory is not None:
                seat.seen |= self._remembered(seat, self.network.memory, info or {})

    def _remembered(
        self, seat: "Seat", recurrent: memory.Memory, info: Mapping[str, Any]
    ) -> Columns:
        parts, _, legs = self._codec.actions.shape
        blank = (
            np.zeros(recurrent.state_size, "f4"),
            np.full(parts, -1),
            np.zeros((parts, legs), "f4"),
        )
        elapsed = 0.0
        if seat.memory is not None and recurrent.time_gain:
            if "duration" not in info and not seat.arrival.last:
                raise NodeQError('This policy reads info["duration"], so pass info=... as well.')
            elapsed = np.asarray(info.get("duration", 0)).item()
        names = (memory.STATE, memory.LAST_CHOICE, memory.LAST_PARAMETERS)
        return dict(zip(names, seat.memory or blank, strict=True)) | {
            memory.ELAPSED: np.array(elapsed, "f4")
        }

    def decide(self, seats: Sequence["Seat"]) -> list[Any]:
        """Return an action for each seat."""
        columns = self._codec.stack([seat.seen for seat in seats])
        choices, parameters = self._choose(seats, columns)
        if memory.STATE in columns:
            for seat, *remembered in zip(
                seats, columns[memory.STATE], choices, parameters, strict=True
            ):
                seat.memory = remembered
        return self._codec.decode(choices, parameters, [seat.number for seat in seats])

    def _choose(self, seats: Sequence["Seat"], columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        return self.network.act(columns)


class ExploringActor(GreedyActor):
    """Explores, and writes down what happens.

    Attributes:
        exploration, rng: How to explore. The owner sets them.
        steps: The rows so far.
    """

    exploration: Exploration
    rng: np.random.Generator

    def __init__(self, network: NodeQNetwork) -> None:
        super().__init__(network)
        self.steps = StepWriter(network.codec)
        self._explorer = Explorer(network.codec.actions.free)

    def observe(self, seat: "Seat", observation: Any, info: Mapping[str, Any] | None) -> None:
        """Encode the observation, and write a trajectory's last row."""
        super().observe(seat, observation, info)
        if seat.world is not None and seat.seen is not None:
            seat.seen = seat.seen | {WORLD: seat.world()}
        if seat.arrival.last and seat.seen is not None:
            self.steps.add(seat.arrival, seat.seen)

    def _choose(self, seats: Sequence["Seat"], columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        groups, repeats = np.array([seat.copy for seat in seats]), [seat.repeats for seat in seats]
        perturbation, explored = self._explorer.draw(self.exploration, self.rng, groups, repeats)
        choices, parameters = self.network.act(columns, perturbation)
        for seat, *action in zip(seats, choices, parameters, explored, strict=True):
            self.steps.add(seat.arrival, seat.seen, action)
        return choices, parameters
