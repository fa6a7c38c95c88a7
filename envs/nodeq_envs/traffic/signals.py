"""A junction's lights: its green phases, and safe changes between them."""

from collections import deque
from typing import Any, NamedTuple

from nodeq_envs.traffic.simulation import Simulation, libsumo

GREEN = "Gg"
_DEFAULT_YELLOW = 3.0
#: What SUMO's own network tools give an actuated phase.
_ACTUATED_MAX_GREEN = 50.0


class Green(NamedTuple):
    """A decision, in seconds from the start. Between `decided` and `begins` the lights change."""

    phase: int
    decided: float
    begins: float
    ends: float


def own_program(junction: str) -> Any:
    """Returns the signal program that the configuration runs at a junction."""
    active = libsumo.trafficlight.getProgram(junction)
    programs = libsumo.trafficlight.getAllProgramLogics(junction)
    return next(program for program in programs if program.programID == active)


def is_green(state: str) -> bool:
    """Says whether a state of the lights is a phase in itself, and not a change between two."""
    return any(light in GREEN for light in state) and not any(light in "yYu" for light in state)


def green_phases(junction: str) -> list[str]:
    """Returns the distinct green states of a junction's own program, one light for each link."""
    states = (phase.state for phase in own_program(junction).phases)
    return list(dict.fromkeys(filter(is_green, states)))


class Signal:
    """Shows the phases that it is told to, with the yellow and all-red times of its own program.

    Attributes:
        phases: The green states.
        phase: The index of the one that is showing, or about to.
        due: The step of the simulation at which the hold ends.
        history: The episode's decisions.
    """

    def __init__(self, junction: str, simulation: Simulation) -> None:
        self._junction, self._simulation = junction, simulation
        self.phases = green_phases(junction)
        program = own_program(junction).phases
        yellows = [each.duration for each in program if "y" in each.state.lower()]
        all_reds = [each.duration for each in program if set(each.state) == {"r"}]
        self._yellow = simulation.ticks(max(yellows, default=_DEFAULT_YELLOW))
        self._all_red = simulation.ticks(max(all_reds, default=0))
        self.history: list[Green] = []

    def reset(self) -> None:
        self.phase = self.due = 0
        self.history = []
        self._switched = [0] * len(self.phases)
        self._coming = deque([(0, self.phases[0])])

    def ages(self) -> list[float]:
        """Returns the seconds for which the present phase has been green, and each other red."""
        return [
            (self._simulation.elapsed - step) * self._simulation.tick for step in self._switched
        ]

    def hold(self, phase: int, steps: int) -> None:
        """Changes to `phase`, unless it is showing, and keeps it green for `steps`."""
        now = begins = self._simulation.elapsed
        if phase != self.phase:
            old, new = self.phases[self.phase], self.phases[phase]
            # A link that keeps its green but must now give way is cleared too.
            yellow = "".join(
                "y" if before in GREEN and after not in ("G", before) else before
                for before, after in zip(old, new, strict=True)
            )
            if "y" in yellow:
                self._coming += [(now, yellow), (now + self._yellow, yellow.replace("y", "r"))]
                begins += self._yellow + self._all_red
            self._coming.append((begins, new))
            self._switched[self.phase], self._switched[phase] = now, begins
        self.phase, self.due = phase, begins + steps
        tick = self._simulation.tick
        self.history.append(Green(phase, now * tick, begins * tick, self.due * tick))

    def show(self) -> None:
        """Sets the lights for the coming step."""
        while self._coming and self._coming[0][0] <= self._simulation.elapsed:
            libsumo.trafficlight.setRedYellowGreenState(self._junction, self._coming.popleft()[1])


def actuate(junction: str, min_green: float) -> None:
    """Hands a junction to SUMO's actuated control, within any limits that its program sets."""
    phases = []
    for phase in own_program(junction).phases:
        shortest, longest = phase.minDur, phase.maxDur
        if is_green(phase.state) and shortest >= longest:
            shortest, longest = min_green, _ACTUATED_MAX_GREEN
        phases.append(libsumo.trafficlight.Phase(shortest, phase.state, shortest, longest))
    kind = libsumo.TRAFFICLIGHT_TYPE_ACTUATED
    program = libsumo.trafficlight.Logic("nodeq-actuated", kind, 0, phases)
    libsumo.trafficlight.setProgramLogic(junction, program)
