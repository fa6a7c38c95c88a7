"""Edge offloading: many devices choose at once, and the best joint action is known exactly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray
from scipy.special import lambertw

from nodeq_envs.arguments import checked_integer
from nodeq_envs.canvas import DrawnEnv, Frame
from nodeq_envs.parametrized.bars import draw_bars
from nodeq_envs.parametrized.base import Observation, task_metadata

#: For each device, its choice and that choice's parameter.
Action = Sequence[tuple[int, ArrayLike]]
Floats = NDArray[np.float64]

LOCAL, EDGE, CLOUD = range(3)
_MAX_DEVICES, _ROUNDS = 256, 20
#: The ranges of a job's megabits, gigacycles, channel gain in decibels a watt, and urgency.
_JOB_LOW, _JOB_HIGH = np.array([[0.5, 0.2, 0.0, 0.2], [8.0, 2.0, 25.0, 3.0]], np.float32)
#: The ranges of each choice's parameter: gigahertz, watts and watts.
_LOW, _HIGH = np.array([0.2, 0.02, 0.02]), np.array([2.0, 2.0, 2.0])
_CHIP_ENERGY, _MEGAHERTZ, _EDGE_GIGAHERTZ_PER_DEVICE, _CLOUD_SECONDS = 0.5, 2.0, 1.2, 0.6


class EdgeOffloading(DrawnEnv[Observation, Action]):
    """Each of N devices has a job, and runs it itself, on a shared edge server or in the cloud.

    A job of `b` megabits and `c` gigacycles costs its energy in joules plus its urgency `w` times
    its seconds. Every step brings new jobs, whatever was done with the last ones.

    Observation:
        [N, 4]: each job's `b`, `c`, channel gain `h` in decibels, and `w`, all uniformly drawn.

    Action:
        `Tuple([OneOf(Box, Box, Box)] * N)`. Parameters are clipped to their ranges.

        0. local, at `f` in [0.2, 2] GHz. It takes `c / f` seconds and `c f^2 / 2` joules.
        1. edge, sent at `p` in [0.02, 2] W and so at `2 log2(1 + h p)` megabits a second. The
           server's `1.2 N` GHz are split evenly among all who send to it.
        2. cloud, sent in the same way. It answers 0.6 seconds later, however many send.

    Reward:
        The least possible total cost over the actual one, divided by the 20 steps of an episode,
        so the best return is 1. `info` has the `cost` and the `optimal_cost`.

    Ending:
        Truncated after 20 steps.

    Args:
        devices: N, from 1 to 256.
        render_mode: ``"rgb_array"`` or None.
    """

    metadata = task_metadata("local", "edge", "cloud", fps=1)
    optimal_return = 1.0

    def __init__(self, devices: int = 10, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.devices = checked_integer("devices", devices, 1, _MAX_DEVICES)
        rows = (self.devices, 1)
        self.observation_space = spaces.Box(np.tile(_JOB_LOW, rows), np.tile(_JOB_HIGH, rows))
        self.action_space = spaces.Tuple(
            spaces.OneOf(spaces.Box(low, high, (1,)) for low, high in zip(_LOW, _HIGH, strict=True))
            for _ in range(self.devices)
        )
        self._played: tuple[NDArray[np.intp], Floats, Floats] | None = None

    def optimal_action(self, observation: Observation) -> Action:
        """Return the joint action of least total cost."""
        return _action(*_optimum(observation))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._round, self._played = 0, None
        return self._new_jobs(), {}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        choices, parameters = self._read(action)
        costs, best = (
            _costs(self._jobs, choices, parameters),
            _costs(self._jobs, *_optimum(self._jobs)),
        )
        self._played = choices, costs, best
        self._round += 1
        info = {"cost": float(costs.sum()), "optimal_cost": float(best.sum())}
        reward = info["optimal_cost"] / info["cost"] / _ROUNDS
        return self._new_jobs(), reward, False, self._round >= _ROUNDS, info

    def _new_jobs(self) -> Observation:
        draws = self.np_random.uniform(_JOB_LOW, _JOB_HIGH, (self.devices, len(_JOB_LOW)))
        self._jobs = draws.astype(np.float32)
        return self._jobs.copy()

    def _read(self, action: Action) -> tuple[NDArray[np.intp], Floats]:
        refusal = (
            f"An action is {self.devices} pairs, each a choice of 0, 1 or 2 and one finite number."
        )
        try:
            indices, values = zip(*action, strict=True)
            choices, parameters = np.array(indices), np.array(values, float).reshape(self.devices)
        except (TypeError, ValueError) as error:
            raise ValueError(refusal) from error
        is_valid = choices.shape == parameters.shape and set(choices.tolist()) <= {
            LOCAL,
            EDGE,
            CLOUD,
        }
        if not is_valid or not np.isfinite(parameters).all():
            raise ValueError(refusal)
        choices = choices.astype(np.intp)
        return choices, np.clip(parameters, _LOW[choices], _HIGH[choices])

    def _frame(self) -> Frame:
        choices, costs, best = self._played or ((), (), ())
        caption = f"cost {sum(costs):.1f}, at best {sum(best):.1f}" if self._played else "start"
        return draw_bars(choices, costs, best, self.metadata["choice_names"], caption)


def heuristic(observation: Observation) -> Action:
    """Each device takes its cheapest choice at 1 GHz or 1 W, expecting half of all at the edge."""
    parameters = np.ones((len(observation), 3))
    costs, per_sender = _separate_costs(observation, parameters)
    costs[:, EDGE] += per_sender * max(len(observation) / 2, 1)
    return _action(costs.argmin(axis=1), parameters[:, 0])


def _separate_costs(jobs: Observation, parameters: Floats) -> tuple[Floats, Floats]:
    """Return [N, 3] costs without the edge server's time, and [N] its cost for each sender."""
    bits, cycles, decibels, urgency = jobs.T.astype(np.float64)[..., None]
    frequency, power = parameters[:, :EDGE], parameters[:, EDGE:]
    local = cycles * (urgency / frequency + _CHIP_ENERGY * frequency**2)
    sent = (urgency + power) * bits / (_MEGAHERTZ * np.log2(1 + 10 ** (decibels / 10) * power))
    costs = np.hstack((local, sent + urgency * (0, _CLOUD_SECONDS)))
    return costs, (urgency * cycles)[:, 0] / (_EDGE_GIGAHERTZ_PER_DEVICE * len(jobs))


def _costs(jobs: Observation, choices: NDArray[np.intp], parameters: Floats) -> Floats:
    costs, per_sender = _separate_costs(jobs, parameters[:, None].repeat(3, axis=1))
    costs[:, EDGE] += per_sender * np.count_nonzero(choices == EDGE)
    return costs[np.arange(len(jobs)), choices]


def _optimum(jobs: Observation) -> tuple[NDArray[np.intp], Floats]:
    """Return [N] choices and [N] parameters.

    No parameter affects another device, and each has one minimum, in closed form. Given that `k`
    devices use the edge, they should be the `k` that gain most by it, so each `k` is tried.
    """
    _, _, decibels, urgency = jobs.T.astype(np.float64)
    gain = 10 ** (decibels / 10)
    power = np.expm1(1 + lambertw((gain * urgency - 1) / np.e).real) / gain
    frequency = np.cbrt(urgency / (2 * _CHIP_ENERGY))
    parameters = np.clip(np.column_stack((frequency, power, power)), _LOW, _HIGH)

    costs, per_sender = _separate_costs(jobs, parameters)
    devices = np.arange(len(jobs))
    choices = np.where(costs[:, LOCAL] <= costs[:, CLOUD], LOCAL, CLOUD)
    senders = np.arange(len(jobs) + 1)[:, None]
    extra = costs[:, EDGE] - costs[devices, choices] + senders * per_sender
    count = int(np.sum(np.sort(extra) * (devices < senders), axis=1).argmin())
    choices[np.argsort(extra[count])[:count]] = EDGE
    return choices, parameters[devices, choices]


def _action(choices: NDArray[np.intp], parameters: Floats) -> Action:
    return tuple(zip(choices, parameters.astype(np.float32)[:, None], strict=True))
