"""A VIN for overhead pictures, which tells costly ground from ground that may be blocked."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, logsigmoid, softplus

from nodeq_envs.planning.grid import OFFSETS
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin.base import GridTask, Planner, marks
from rllib_nodeq.nn.vin.convergence import converge, reached, route_totals
from rllib_nodeq.nn.vin.iteration import point_kernels
from rllib_nodeq.nn.vin.perception import CellReader

_KINDS = 8
_PRIOR_LOG_ODDS, _MOST_LOG_ODDS = -1.5, 12.0
_OUT_OF_THE_QUESTION = 1e4  # A cost above that of any route in training.
_RIVALS_CAUTION = 0.5  # The routes that a demonstration must beat are cheap, and likely to be open.
_CLEARLY_CHEAPER = 2.0  # In log-odds. A route that merely ties was passed over for no reason.
_CHANCE_OF_A_SLIP = 1e-3  # That a demonstration misses a better route.
_NEGLIGIBLE_ODDS = 3 * _CHANCE_OF_A_SLIP  # Training cannot tell these from none.


class PictureVIN(Planner):
    """f_R reads two things off each cell's pixels: a cost, and the odds that it is blocked.

    The cost is a blend of a few learned ones, so that ground of one kind gets one cost exactly. A
    move costs its length times the mean of the two cells that it joins. The moves are built in,
    and values are iterated until nothing changes.

    Args:
        task: The sizes.
        hidden: The number of features of a cell.
        caution: In acting, even odds of a blocked cell are worth a detour of `caution` cubed moves.
        mirror: Learn from turned and mirrored pictures too, which makes few paths go further.
    """

    learns_from_rewards = False
    outcomes: Tensor
    crossed: Tensor
    touched: Tensor

    def __init__(
        self, task: GridTask, hidden: int = 32, caution: float = 5, mirror: bool = False
    ) -> None:
        if task.scale == 1:
            raise NodeQError("The model vin-pictures needs several pixels to a cell. Use vin.")
        super().__init__(task)
        self.caution, self.mirror = caution, mirror
        self.reader = CellReader(task, 1 + _KINDS, hidden)
        self.log_costs = nn.Parameter(torch.linspace(-0.3, 0.3, _KINDS))
        self.log_sharpness = nn.Parameter(torch.zeros(()))

        offsets = OFFSETS[: task.moves]
        ends, here = point_kernels(offsets), point_kernels([(0, 0)])
        touched = ends.clone()
        if not task.corner_cutting:
            for kernel, (down, right) in zip(touched[4:], offsets[4:], strict=True):
                kernel += point_kernels([(down, 0), (0, right)]).sum(dim=0)
        outcomes = nn.functional.pad(torch.tensor(offsets), (0, 1))
        crossed = outcomes.float().norm(dim=1).view(-1, 1, 1) * (here + ends) / 2
        self.register_buffer("outcomes", outcomes, persistent=False)
        self.register_buffer("crossed", crossed[:, None], persistent=False)
        self.register_buffer("touched", touched[:, None], persistent=False)

    def see(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """[M, C, H * scale, W * scale] pictures -> [M, 1, H, W] costs, and log-odds of a block."""
        blocked, kinds = self.reader(maps).split([1, _KINDS], dim=1)
        # Scaled so that one learning rate suits both the network and these few numbers.
        log_cost = 3 * (kinds.softmax(dim=1) * self.log_costs.view(-1, 1, 1)).sum(1, keepdim=True)
        return log_cost.clamp(-5, 5).exp(), (blocked + _PRIOR_LOG_ODDS).clamp(max=_MOST_LOG_ODDS)

    def _see_turned(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Like `see`, through one of the square's eight symmetries."""
        turns, flips = divmod(int(torch.randint(8, ())), 2)
        axes = [3] * flips
        seen = self.see(maps.flip(axes).rot90(turns, (2, 3)))
        ground, log_odds = (each.rot90(-turns, (2, 3)).flip(axes) for each in seen)
        return ground, log_odds

    def survey(self, maps: Tensor, goals: Tensor) -> Tensor:
        """Return [M, A, H, W] converged Q, which counts both the cost and the risk."""
        return self._solve(self._cautious_costs(*self.see(maps), goals), goals)[0]

    def explain(self, maps: Tensor, goals: Tensor) -> dict[str, Tensor]:
        """Return each cell's reward, its chance of being blocked, and its value."""
        ground, log_odds = self.see(maps)
        _, values = self._solve(self._cautious_costs(ground, log_odds, goals), goals)
        return {"reward": -ground[:, 0], "risk": log_odds[:, 0].sigmoid(), "value": values[:, 0]}

    def _cautious_costs(self, ground: Tensor, log_odds: Tensor, goals: Tensor) -> Tensor:
        odds = (log_odds.exp() - _NEGLIGIBLE_ODDS).relu() * (1 - marks(goals, log_odds))
        risks = conv2d(odds.double(), self.touched.double(), padding=1)
        return conv2d(ground, self.crossed, padding=1) + self.caution**3 * risks

    def _solve(self, costs: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
        """[M, A, H, W] costs -> Q of the same shape, and [M, 1, H, W] values."""
        values = converge(costs, self.outcomes, nn.functional.pad(goals, (0, 1)))
        return reached(values, self.outcomes) - costs, values

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return how unlikely the demonstrations are, if each took the cheapest open route.

        The cells that they touch are open. Each move that they passed over starts a rival route,
        which must be either dearer or blocked somewhere.
        """
        goals, moves = batch["goals"].long(), batch["moves"]
        ground, log_odds = (self._see_turned if self.mirror else self.see)(batch["maps"].float())
        visited = moves.any(dim=1, keepdim=True)
        is_open = visited | (conv_transpose2d(moves.to(ground), self.touched, padding=1) > 0.5)
        hazards = softplus(log_odds)  # -log P(open), which adds up along a route.
        unit = ground[visited].mean()
        costs = conv2d(ground / unit, self.crossed, padding=1)
        risks = conv2d(hazards * ~is_open, self.touched, padding=1)

        with torch.no_grad():  # A rival that meets a demonstration follows it from there.
            strays = _OUT_OF_THE_QUESTION * (visited & ~moves)
            q, values = self._solve((costs + _RIVALS_CAUTION * risks).double() + strays, goals)
        parts = torch.stack([costs, risks])
        totals = route_totals(parts, q.argmax(dim=1), self.outcomes, values[:, 0] == 0)
        cost, risk, shown = (
            each.movedim(1, 3)[visited[:, 0]]
            for each in (
                costs + reached(totals[0, :, None], self.outcomes, _OUT_OF_THE_QUESTION),
                risks + reached(totals[1, :, None], self.outcomes, _OUT_OF_THE_QUESTION),
                moves,
            )
        )
        paid = cost.masked_fill(~shown, torch.inf).amin(dim=1, keepdim=True)
        cheaper = (1 + 2 * self.log_sharpness).exp() * (paid - cost)
        risk = torch.where(cheaper > _CLEARLY_CHEAPER, risk, risk.detach())
        blocked = (_CHANCE_OF_A_SLIP - torch.expm1(-risk)).log()
        excused = torch.logaddexp(logsigmoid(-cheaper), logsigmoid(cheaper) + blocked)
        surprise = (hazards[is_open].sum() - excused[~shown].sum()) / len(shown)
        # Only ratios of costs show in paths, so the mean cell that they cross is made to cost 1.
        return surprise + 0.1 * unit.log().square()
