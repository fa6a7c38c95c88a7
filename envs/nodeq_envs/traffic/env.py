"""Junctions that each choose a green phase and how long to hold it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from nodeq_envs.arguments import checked_option, checked_positive
from nodeq_envs.canvas import Frame
from nodeq_envs.parametrized.base import Action, action_space, read_action
from nodeq_envs.team import Infos, Observation, Outcomes, TeamTask
from nodeq_envs.traffic.approaches import Approaches, feeding_lanes
from nodeq_envs.traffic.observations import MAX_AGE, MAX_HOLD, MIN_GREEN, Feature
from nodeq_envs.traffic.rendering import RoadMap
from nodeq_envs.traffic.signals import Signal, actuate, green_phases
from nodeq_envs.traffic.simulation import Simulation, libsumo

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TrafficSignals(TeamTask, ParallelEnv):
    """Run the signals of a SUMO network so that vehicles lose little time.

    The agents are the signals that have at least two green phases, under SUMO's names for them.
    Each decides again when its own hold ends. `step` runs until the next junction is due, and
    returns entries only for those that are. Actions for the others are ignored.

    libsumo holds one simulation in a process, so `close` one copy before making another.

    Observation:
        A row for each green phase of the junction's own program, with the columns of `Feature`.

    Action:
        `Tuple(Discrete(K), Tuple(Box, ...))`: a phase, and the seconds for which to hold it,
        clipped to `[min_green, max_hold]` and rounded to SUMO's steps. A change of phase first
        takes the yellow and all-red times of the junction's own program.

    Reward:
        Minus the vehicle-seconds lost on the junction's approaches since its previous decision.
        A vehicle loses the share by which it is below the speed limit, or all of the time that it
        waits to enter the network.

    Info:
        `duration` is the seconds since the junction's previous decision. The last step adds figures
        for the whole network from SUMO's trip records: `delay_per_vehicle` in seconds, `vehicles`,
        `vehicles_arrived` and `vehicles_waiting_to_enter`.

    End:
        All junctions are truncated when the time is up.

    Args:
        config: A `.sumocfg` file. By default, a 2 x 2 grid with random traffic is generated.
        seconds: The length of an episode. By default the configuration's, or else an hour.
        min_green: The shortest hold, in seconds.
        max_hold: The longest hold. Choosing the same phase again extends it.
        render_mode: None, or "rgb_array" for the roads, the lights and the vehicles.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 (PettingZoo declares it an instance variable)
        "name": "TrafficSignals-v0",
        "render_modes": ["rgb_array"],
        "render_fps": 5,
        "discount_by_duration": True,
        "gamma": 0.98,
        "parameter_map": "in_order",
    }

    def __init__(
        self,
        *,
        config: str | os.PathLike[str] | None = None,
        seconds: float | None = None,
        min_green: float = MIN_GREEN,
        max_hold: float = MAX_HOLD,
        render_mode: str | None = None,
    ) -> None:
        holds = checked_positive("min_green", min_green), checked_positive("max_hold", max_hold)
        if max_hold <= min_green:
            raise ValueError(f"max_hold must exceed min_green, {min_green}, but is {max_hold}.")
        checked_option("render_mode", render_mode, ("rgb_array", None))
        self._simulation = Simulation(
            None if config is None else Path(config).expanduser(),
            None if seconds is None else checked_positive("seconds", seconds),
        )
        names = [name for name in libsumo.trafficlight.getIDList() if len(green_phases(name)) > 1]
        if not names:
            self.close()
            raise ValueError(f"{config} has no traffic signal with two or more green phases.")
        feeders = feeding_lanes(names)
        self._signals = {name: Signal(name, self._simulation) for name in names}
        self._approaches = {name: Approaches(name, self._signals[name], feeders) for name in names}
        self._bounds = {name: [(holds,)] * len(self._signals[name].phases) for name in names}
        self._min_steps = self._simulation.ticks(min_green)
        self._roads = RoadMap(names)
        super().__init__(
            {
                name: (_observation_space(len(bounds)), action_space(bounds))
                for name, bounds in self._bounds.items()
            },
            render_mode,
        )

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], Infos]:
        self._start(seed)
        self._due = self.agents.copy()
        self._lost = dict.fromkeys(self.agents, 0.0)
        for name in self.agents:
            self._signals[name].reset()
            self._signals[name].show()
            self._approaches[name].reset()
        return self._observe(), {name: {"duration": 0.0} for name in self.agents}

    def step(self, actions: dict[str, Action]) -> Outcomes:
        self._require_episode()
        simulation = self._simulation
        if missing := [name for name in self._due if name not in actions]:
            raise ValueError(f"These junctions are due, but have no action: {', '.join(missing)}.")
        decisions = {name: read_action(actions[name], self._bounds[name]) for name in self._due}
        for name, (phase, (hold,)) in decisions.items():
            self._signals[name].hold(phase, max(round(hold / simulation.tick), self._min_steps))

        until = min(simulation.length, *(signal.due for signal in self._signals.values()))
        while simulation.elapsed < until:
            self._advance()

        is_over = simulation.is_over
        self._due = [name for name in self.agents if is_over or self._signals[name].due == until]
        observations = self._observe()
        rewards = {name: -self._lost[name] for name in self._due}
        self._lost |= dict.fromkeys(self._due, 0.0)
        figures = self._finish() if is_over else {}
        infos = {
            name: {"duration": self._seconds - self._signals[name].history[-1].decided, **figures}
            for name in self._due
        }
        terminations, truncations = (dict.fromkeys(self._due, flag) for flag in (False, is_over))
        return observations, rewards, terminations, truncations, infos

    def play_program(self, seed: int | None = None, *, actuated: bool = False) -> dict[str, float]:
        """Plays a whole episode without agents, and returns the figures of its last `info`.

        Args:
            seed: The same seed gives the same traffic as in `reset`.
            actuated: Whether SUMO's actuated control times the phases of the network's own
                programs. Otherwise they run as they are.
        """
        self._start(seed)
        if actuated:
            for name in self.agents:
                actuate(name, self._min_steps * self._simulation.tick)
        while not self._simulation.is_over:
            self._simulation.advance()
        return self._finish()

    def figures(self) -> dict[str, "Figure"]:
        """Returns the `network` and the signals' `timing`, both of the latest episode."""
        from nodeq_envs.traffic.figures import network_figure, timing_figure

        lost = {
            lane: seconds
            for approaches in self._approaches.values()
            for lane, seconds in approaches.lost_by_lane.items()
        }
        return {
            "network": network_figure(self._roads, lost),
            "timing": timing_figure(self._signals),
        }

    def close(self) -> None:
        """Ends the simulation, so that the process can open another."""
        self.agents = []
        self._simulation.close()

    @property
    def _seconds(self) -> float:
        return self._simulation.elapsed * self._simulation.tick

    def _start(self, seed: int | None) -> None:
        self._begin_episode(seed)
        self._simulation.start(int(self.np_random.integers(2**31)))

    def _advance(self) -> None:
        for signal in self._signals.values():
            signal.show()
        self._simulation.advance()
        has_backlog = bool(libsumo.simulation.getPendingVehicles())
        for name, approaches in self._approaches.items():
            self._lost[name] += approaches.lost_time(self._simulation.tick, has_backlog)

    def _observe(self) -> dict[str, Observation]:
        return {name: self._approaches[name].observe() for name in self._due}

    def _finish(self) -> dict[str, float]:
        if self.render_mode:
            self._roads.look()
        self.agents = []
        return self._simulation.finish()

    def _draw(self) -> Frame:
        if self.agents:
            self._roads.look()
        return self._roads.draw(self._seconds)


def _observation_space(phases: int) -> spaces.Box:
    high = np.full((phases, len(Feature)), np.inf, np.float32)
    high[:, Feature.IS_GREEN], high[:, Feature.AGE] = 1, MAX_AGE
    return spaces.Box(np.zeros_like(high), high)
