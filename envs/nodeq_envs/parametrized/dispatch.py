"""Power dispatch: twelve unlike plants share one reward, and their optimum is known exactly."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from nodeq_envs.canvas import Frame
from nodeq_envs.parametrized.bars import draw_bars
from nodeq_envs.parametrized.base import Action, Interval, action_space, box, read_action
from nodeq_envs.team import Infos, Observation, Outcomes, TeamTask

_HOURS, _MIN_LOAD = 24, 0.1
_PRICES, _FUEL_COSTS, _WEARS = (40.0, 80.0), (10.0, 90.0), (15.0, 45.0)
_STANDING_COST, _IMBALANCE_COST = 2.0, 0.03
#: About what a random team wastes in an hour.
_WASTE_SCALE = 17_500.0


class Plant(NamedTuple):
    """A plant's capacity in megawatts, and how many fuels it can burn."""

    capacity: float
    fuels: int

    @property
    def bounds(self) -> list[tuple[Interval, ...]]:
        return [(), *[((_MIN_LOAD * self.capacity, self.capacity),)] * self.fuels]

    def profit(self, view: list[float], choice: int, output: float) -> float:
        price, wear, *fuel_costs = view
        if not choice:
            return 0.0
        margin = price - fuel_costs[choice - 1] - wear * output / self.capacity
        return margin * output - _STANDING_COST * self.capacity

    def best_response(self, view: list[float]) -> tuple[int, float]:
        """Return the choice and the output with the most profit."""
        price, wear, *fuel_costs = view
        cheapest = min(fuel_costs)
        choice = 1 + fuel_costs.index(cheapest)
        output = self.capacity * min(max((price - cheapest) / (2 * wear), _MIN_LOAD), 1.0)
        return (choice, output) if self.profit(view, choice, output) > 0 else (0, 0.0)


PLANTS = {f"plant_{index}": Plant(40.0 + 10 * index, 1 + index % 4) for index in range(12)}


class PowerDispatch(TeamTask, ParallelEnv):
    """Twelve power plants meet a demand together, as cheaply as they can, hour after hour.

    Plants have capacities `C` from 40 to 150 MW, and one to four fuels. An output of `q` costs
    `fuel cost * q + wear * q^2 / C + 2 C`, and nothing if the plant is off. Each hour is drawn
    afresh. Its demand is what the plants would supply if each maximised its own profit at the
    hour's price. A shortfall of `d` MW, which may be negative, costs `price * d + 0.03 d^2`.

    That price clears the market, so the team does best exactly when each plant maximises its own
    profit, which it can do from its own observation. But no plant is told its profit: it has to
    find its part in the one reward.

    Observation:
        The plant's capacity, the price, its wear, and the cost of each fuel: 4 to 7 numbers.

    State:
        The price, the demand, and then each plant's wear and fuel costs.

    Action:
        `Tuple(Discrete(1 + fuels), Tuple(Box, ...))`: off, which has no parameter, or a fuel and an
        output, clipped to `[C / 10, C]`.

    Reward:
        Every plant receives `(1 - waste / scale) / 24`, where the waste is the team's cost above
        the least possible. The best return is 1, and the scale puts a random team near 0.

    End:
        All plants are truncated after 24 hours.

    Args:
        render_mode: None, or "rgb_array" for the outputs of the last hour.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 (PettingZoo declares it an instance variable)
        "name": "PowerDispatch-v0",
        "independent_copies": True,
        "parameter_map": "in_order",
        "shared_reward": True,
        "render_modes": ["rgb_array"],
        "render_fps": 1,
    }
    optimal_return = 1.0

    def __init__(self, *, render_mode: str | None = None) -> None:
        capacities = (0.0, max(plant.capacity for plant in PLANTS.values()))
        private = {name: [_WEARS] + [_FUEL_COSTS] * plant.fuels for name, plant in PLANTS.items()}
        super().__init__(
            {
                name: (box([capacities, _PRICES, *private[name]]), action_space(plant.bounds))
                for name, plant in PLANTS.items()
            },
            render_mode,
        )
        demands = (0.0, sum(plant.capacity for plant in PLANTS.values()))
        ranges = [_PRICES, demands, *(each for name in PLANTS for each in private[name])]
        self.state_space: spaces.Box = box(ranges)
        self._played: list[tuple[int, float, float]] = []

    def optimal_action(self, observation: Observation) -> Action:
        """Returns the action that earns `optimal_return` when every plant takes its own."""
        capacity, *view = observation.tolist()
        plant = Plant(capacity, len(view) - 2)
        choice, output = plant.best_response(view)
        outputs = np.full((plant.fuels, 1), max(output, _MIN_LOAD * plant.capacity), np.float32)
        return choice, (np.zeros(0, np.float32), *outputs)

    def state(self) -> Observation:
        return self._state.copy()

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], Infos]:
        self._begin_episode(seed)
        self._hour, self._played = 0, []
        return self._new_hour(), {name: {} for name in PLANTS}

    def step(self, actions: dict[str, Action]) -> Outcomes:
        self._require_episode()
        if missing := [name for name in PLANTS if name not in actions]:
            raise ValueError(f"Every plant acts every hour, but {missing[0]} has no action.")
        forgone = shortfall = 0.0
        self._played = []
        for name, plant in PLANTS.items():
            choice, parameters = read_action(actions[name], plant.bounds)
            view, best, output = self._views[name], self._best[name], sum(parameters)
            forgone += plant.profit(view, *best) - plant.profit(view, choice, output)
            shortfall += best[1] - output
            self._played.append((choice, output, best[1]))
        waste = forgone + _IMBALANCE_COST * shortfall**2

        self._hour += 1
        is_over = self._hour == _HOURS
        if is_over:
            self.agents = []
        return (
            self._new_hour(),
            dict.fromkeys(PLANTS, (1 - waste / _WASTE_SCALE) / _HOURS),
            dict.fromkeys(PLANTS, False),
            dict.fromkeys(PLANTS, is_over),
            {name: {} for name in PLANTS},
        )

    def _new_hour(self) -> dict[str, Observation]:
        space = self.state_space
        self._state = self.np_random.uniform(space.low, space.high).astype(np.float32)
        price, _, *private = self._state.tolist()
        self._views = {}
        for name, plant in PLANTS.items():
            self._views[name] = [price, *private[: 1 + plant.fuels]]
            del private[: 1 + plant.fuels]
        self._best = {name: PLANTS[name].best_response(view) for name, view in self._views.items()}
        self._state[1] = sum(output for _, output in self._best.values())
        return {
            name: np.array([PLANTS[name].capacity, *view], np.float32)
            for name, view in self._views.items()
        }

    def _draw(self) -> Frame:
        choices, outputs, optima = ([each[column] for each in self._played] for column in range(3))
        caption = f"hour {self._hour}    supply {sum(outputs):.0f} MW, demand {sum(optima):.0f} MW"
        names = ("off", "fuel 1", "fuel 2", "fuel 3", "fuel 4")
        return draw_bars(map(int, choices), outputs, optima, names, caption)
