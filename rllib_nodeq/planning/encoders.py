"""Encoders for the NODE Q-network that read a map: one that plans, and its reactive baseline."""

from collections.abc import Mapping
from pathlib import Path

import torch
from gymnasium import spaces
from torch import Tensor, nn

from nodeq_envs.planning.grid import Rules
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin import SharedPlans
from rllib_nodeq.nn.vin.views import PictureView, Pose, ValueView, View, nearest_cells
from rllib_nodeq.planning.grid.grid_policy import GridPolicy
from rllib_nodeq.policies.policy_file import StoredPolicy
from rllib_nodeq.spaces.observations import PLANNING_KEYS, has_planning_keys


def _sizes(space: spaces.Dict) -> tuple[int, int]:
    """Return the map's channels, and the size of the parts that are not map, goal or pose."""
    if not has_planning_keys(space) or len(space["map"].shape or ()) != 3:
        raise NodeQError("This encoder needs a Dict of map [C, H, W], goal [2] and position [2].")
    others = space.keys() - {*PLANNING_KEYS, "heading"}
    return (space["map"].shape or ())[0], sum(spaces.flatdim(space[key]) for key in others)


class _MapEncoder(nn.Module):
    # Positions index the map, so they must keep their units. Any size of map will do.
    takes_raw_observations = True

    def __init__(self, view: View, keep: bool) -> None:
        super().__init__()
        self.view, self._plans = view, SharedPlans(view.survey, keep)

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        """A batch of observations -> [B, width] features."""
        maps, pose = observations["map"], Pose.of(observations)
        planes, index = self._plans.surveys(maps, nearest_cells(pose.goal, maps))
        return self.view(planes[index], pose)


class CNNEncoder(_MapEncoder):
    """Convolutions over the map as the agent sees it, with no planning."""

    def __init__(self, observation_space: spaces.Dict, width: int = 128) -> None:
        super().__init__(PictureView(*_sizes(observation_space), width), keep=False)


class VINEncoder(_MapEncoder):
    """A VIN's values around the agent.

    Args:
        observation_space: A Dict of `map`, `goal`, `position` and, if the agent turns, `heading`.
            Other parts are passed on as they are.
        planner: A `vin` policy from imitation, without corner cutting, whose weights then stay
            fixed. It is read once, when training starts. By default, the planner is trained by
            the TD loss, which costs far more.
        width: The number of features.
    """

    def __init__(
        self, observation_space: spaces.Dict, planner: str | None = None, width: int = 128
    ) -> None:
        view = ValueView(*_sizes(observation_space), width, trained=planner is None)
        super().__init__(view, keep=planner is not None)
        self._source, self._planned_with = planner, torch.empty(0)

    def initialize(self) -> None:
        """Take the weights of the imitation-trained planner, if there is one."""
        if self._source is None:
            return
        file = StoredPolicy(Path(self._source))
        if file.contents.get("domain") != GridPolicy.domain:
            raise NodeQError(
                f"{self._source} holds no grid planner. Train one with `nodeq imitate`."
            )
        GridPolicy.load(file, {}).require_rules(Rules(8, False), "a robot that moves freely")
        file.load_weights("planner", self.view.get_submodule("planner"))

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        """A batch of observations -> [B, width] features."""
        if self._source is not None:
            # Plans are kept from call to call, but RLlib replaces weights without telling.
            weights = nn.utils.parameters_to_vector(self.view.get_submodule("planner").parameters())
            if not weights.cpu().equal(self._planned_with):
                self._planned_with = weights.cpu()
                self._plans.clear()
        return super().forward(observations)
