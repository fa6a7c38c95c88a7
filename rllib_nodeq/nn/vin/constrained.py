"""A VIN whose reward and transitions form a true MDP, so that it plans on maps of any size."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from nodeq_envs.planning.grid import OFFSETS, State, moved
from rllib_nodeq.nn.vin.base import GridTask, Planner
from rllib_nodeq.nn.vin.convergence import converge, reached
from rllib_nodeq.nn.vin.iteration import iterate, point_kernels
from rllib_nodeq.nn.vin.local import LocalNetwork, in_bands

_INITIAL_CERTAINTY = 6.0  # The logit of an action's own offset.
# Most moves that a demonstration leaves out were possible, so each is weak evidence.
_WEIGHT_OF_ABSENCE = 0.002
_CAUTIOUS_RATIOS = (0.1, 1000)  # Beyond these, float32 sums would lose the cheap moves.


class ConstrainedVIN(Planner):
    """f_R gives each action in each cell a positive cost and a chance of being available.

    f_P gives each action a probability distribution over the 3 x 3 neighbours, started at its own
    offset. The goal is absorbing, and f_R does not see it. Training differentiates some rounds
    of value iteration. Acting takes the most likely MDP, in which an action is available or not
    and has one outcome, and iterates until nothing changes. With D headings, A below counts each
    move D times, and f_P also spreads over the headings.

    Args:
        task: The sizes.
        hidden: The number of features of a cell.
        iterations: The rounds that gradients pass through.
        caution: In acting, each cost's ratio to the map's median is raised to this power. An
            expert who knows the obstacles passes close to them, which an unsure agent should not.
        kernels: `"random"` starts f_P with no knowledge of where the moves lead, as an ablation.
    """

    learns_availability = True

    def __init__(
        self,
        task: GridTask,
        hidden: int = 8,
        iterations: int = 8,
        caution: float = 1,
        kernels: str = "moves",
    ) -> None:
        super().__init__(task)
        self.iterations, self.caution = iterations, caution
        logits = _INITIAL_CERTAINTY * point_kernels(_true_outcomes(task), task.headings)
        self.log_cost = LocalNetwork(task.channels, hidden, len(logits))
        self.availability = LocalNetwork(task.channels, hidden, len(logits))
        self.transitions = nn.Parameter(logits if kernels == "moves" else torch.randn_like(logits))
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def costs(self, maps: Tensor) -> Tensor:
        """[M, C, H, W] maps -> [M, A, H, W] positive costs."""
        return self.log_cost(maps).clamp(-5, 10).exp()

    def available(self, maps: Tensor) -> Tensor:
        return self.availability(maps)

    def complexity(self) -> Tensor:
        return self.availability.get_parameter("2.weight").abs().sum(dim=(1, 2, 3)).mean()

    def outcomes(self) -> Tensor:
        """Return each action's most likely [A, 3] change of row and column, and new heading."""
        mode = self.transitions.flatten(1).argmax(dim=1)
        return torch.stack([mode // 3 % 3 - 1, mode % 3 - 1, mode // 9], dim=1)

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        """Return [M, A, H, W] sharpened Q under the uncertain transitions."""
        q = self._unroll(self.costs(maps), goals)
        return q[:, : -self.task.headings] * self.log_sharpness.exp()

    def _unroll(self, costs: Tensor, goals: Tensor) -> Tensor:
        """Return [M, A + D, H, W] Q, whose last action is to stop."""
        # Starting near the fixed point lets a few rounds serve a map of any size.
        start = self._converge(costs, goals)
        # Values count up from that of being lost, which is also the 0 that lies off the map.
        prize = 1 - start.nan_to_num(neginf=0).amin(dim=(1, 2, 3), keepdim=True)
        # One more action ends the episode: at the goal with the prize, and elsewhere lost.
        rewards = torch.cat([-costs, (start == 0) * prize], dim=1)
        kernels = self.transitions.flatten(1).softmax(dim=1).view_as(self.transitions)
        kernels = nn.functional.pad(kernels, (0, 0, 0, 0, 0, self.task.headings))
        q = iterate(rewards, kernels, self.iterations, (start + prize).clamp(min=0))
        return q - prize

    def _converge(self, costs: Tensor, goals: Tensor) -> Tensor:
        states = nn.functional.pad(goals, (0, 3 - goals.shape[1]))
        return converge(costs, self.outcomes(), states, self.task.headings)

    def plan(self, maps: Tensor, goals: Tensor) -> Tensor:
        """Return [M, A, H, W] converged Q: minus infinity for a move that leads nowhere."""
        costs, values = self._solve(maps, goals)
        return reached(values, self.outcomes()).sub_(costs).mul_(self.log_sharpness.exp())

    def compass(self, survey: Tensor) -> Callable[[State], int]:
        """Read the scores as an array, which is far quicker along a long path."""
        scores = survey[0].unflatten(0, (self.task.moves, -1)).movedim(1, 3).cpu().numpy()
        return lambda state: int(scores[:, *state].argmax())

    def imitation_loss(self, maps: Tensor, goals: Tensor, queries: Tensor, shown: Tensor) -> Tensor:
        """Also make a move unavailable in surroundings where demonstrations never take it.

        A wall that is merely costly is crossed once the detour is longer than any in training.
        """
        logits = self.attend(self.availability(maps), queries)
        weights = torch.where(shown, 1.0, _WEIGHT_OF_ABSENCE)
        loss = nn.functional.binary_cross_entropy_with_logits(logits, shown.to(logits), weights)
        return loss + super().imitation_loss(maps, goals, queries, shown)

    def explain(self, maps: Tensor, goals: Tensor) -> dict[str, Tensor]:
        """Return the reward of the best move into each cell, and the converged value."""
        costs, values = self._solve(maps, goals)
        return {"reward": -self._entering(costs), "value": values.amax(dim=1)}

    def outlook(self, maps: Tensor, goals: Tensor, exact: bool) -> Tensor:
        """Return the [M, H, W] value of entering each cell, in moves over empty ground.

        `exact` uses the most likely MDP, through which no gradient passes.
        """
        if exact:
            costs, values = self._solve(maps, goals)
        else:
            costs = self.costs(maps)
            values = self._unroll(costs, goals)
        unit = self.costs(maps.new_zeros(1, maps.shape[1], 1, 1))[:, :4].mean()
        return (values.amax(dim=1) - self._entering(costs)) / unit

    def _entering(self, costs: Tensor) -> Tensor:
        """[M, A, H, W] costs -> the [M, H, W] cost of the cheapest move into each cell."""
        pairs = zip(costs.unbind(dim=1), self.outcomes()[:, :2].tolist(), strict=True)
        return torch.stack([cost.roll(offset, dims=(1, 2)) for cost, offset in pairs]).amin(dim=0)

    def _solve(self, maps: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
        costs = in_bands(self.costs, maps)
        if self.caution != 1:
            usual = costs.flatten(2).median(dim=2).values[..., None, None]
            costs = usual * (costs / usual).pow(self.caution).clamp(*_CAUTIOUS_RATIOS)
        costs.masked_fill_(in_bands(lambda band: self.availability(band) < 0, maps), torch.inf)
        return costs, self._converge(costs, goals)


def _true_outcomes(task: GridTask) -> Sequence[State]:
    if task.headings == 1:
        return OFFSETS[: task.moves]
    return [moved((0, 0, d), move) for move in range(task.moves) for d in range(task.headings)]
