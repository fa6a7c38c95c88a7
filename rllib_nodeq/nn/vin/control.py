"""Continuous control: a view of the map, and a force as the output."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor, nn

from rllib_nodeq.nn.vin.base import Imitator
from rllib_nodeq.nn.vin.views import Pose, ValueView, View, nearest_cells


class ControlTask(NamedTuple):
    """The size that a controller is built for. It reads maps of any shape."""

    channels: int


class Controller(Imitator):
    """Gives a force along each axis, from the view at a position and a velocity."""

    def __init__(self, view_class: type[View], task: ControlTask, hidden: int = 128) -> None:
        super().__init__(task)
        self.view = view_class(task.channels, extras=2, hidden=hidden)  # type: ignore[call-arg]
        self.force = nn.Linear(hidden, 2)

    def forward(self, planes: Tensor, pose: Pose) -> Tensor:
        """[N, F, H, W] each agent's survey -> [N, 2] forces."""
        return self.force(self.view(planes, pose))

    def explain(self, maps: Tensor, goals: Tensor) -> dict[str, Tensor]:
        """Return what the view's planner has learned, if it has one."""
        return self.view.planner.explain(maps, goals) if isinstance(self.view, ValueView) else {}

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Learn from [M, S, 2] `positions`, `velocities` and `forces` on M `maps` with `goals`.

        The error is absolute: where two routes tie, a squared one would steer between them.
        """
        maps, goals, states = batch["maps"].float(), batch["goals"], batch["forces"].shape[1]
        planes = self.view.survey(maps, nearest_cells(goals, maps))
        observations = {
            "goal": goals.repeat_interleave(states, dim=0),
            "position": batch["positions"].flatten(0, 1),
            "velocity": batch["velocities"].flatten(0, 1),
        }
        forces = self(planes.repeat_interleave(states, dim=0), Pose.of(observations))
        return nn.functional.smooth_l1_loss(forces, batch["forces"].flatten(0, 1).float(), beta=0.1)
