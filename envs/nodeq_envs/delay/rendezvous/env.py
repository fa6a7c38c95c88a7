"""The rendezvous task as a PettingZoo AEC environment."""

from typing import Any

import numpy as np
from pettingzoo import AECEnv

from nodeq_envs.canvas import Frame
from nodeq_envs.delay.actions import Action
from nodeq_envs.delay.rendezvous import optimum, rules
from nodeq_envs.delay.rendezvous.journey import Journey, Leg
from nodeq_envs.delay.rendezvous.rendering import draw_journeys
from nodeq_envs.team import Observation, TeamTask, identical_agents

_PARTNERS = {"agent_0": "agent_1", "agent_1": "agent_0"}


class TimedRendezvous(TeamTask, AECEnv):
    """Two agents travel two legs each and should finish together, and soon.

    Time is continuous, and an agent decides only when its own leg ends. The four decisions of an
    episode therefore come in no fixed order.

    Observation:
        From the observing agent's point of view, so that one policy can serve both:

        0. Its own unstarted legs.
        1. The partner's unstarted legs.
        2. The partner's route: 0 for a road, the approach included, and 1 for the shortcut.
        3. The nominal time until the partner's leg ends, its wait included. It is negative when
           the partner is overdue. The noise stays hidden.
        4. Whether the partner has finished. Entries 2 and 3 are then zero.
        5. How long ago the partner finished, capped at 4.7, and zero until it has.

    Action:
        `Tuple(Discrete(2), Tuple(Box, Box))`: a route, and that route's wait before leaving,
        clipped to [0, 3]. The road takes 1.7 ± 0.1 and the shortcut 1.0 ± 0.5, both uniform.

    Reward:
        When the later agent finishes, both receive `exp(-(T0 - T1)^2 / (2 * 0.15^2))`, where `T0`
        and `T1` are the finishing times. The objective is the expectation of this reward times
        `0.9 ** max(T0, T1)`; the undiscounted return ignores speed.

    Info:
        `duration` is the time since the selected agent's previous decision or, before its first,
        since the episode began. An agent's durations sum to `max(T0, T1)`. The reward comes at the
        end of a duration, so a Q-learning target is `0.9 ** duration * (reward + max Q')`.

    Start:
        `agent_0` decides at time 0. `agent_1` is on an approach road, whose nominal end is uniform
        on [0.1, 3] and whose true end is within 0.1 of that.

    End:
        Both agents terminate when the later one finishes.

    Args:
        render_mode: None, or "rgb_array" for both agents' progress over time.

    Attributes:
        time: The time of the current decision, or of the episode's end.
        journeys: Each agent's legs so far. They include the hidden arrival times.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 (PettingZoo declares it an instance variable)
        "name": "TimedRendezvous-v0",
        "independent_copies": True,
        "parameter_map": "in_order",
        "shared_reward": True,
        "render_modes": ["rgb_array"],
        "render_fps": 1,
        "is_parallelizable": False,
        "choice_names": tuple(route.name for route in rules.ROUTES),
        "discount_by_duration": True,
        "reward_timing": "end",
        "gamma": rules.GAMMA,
    }

    def __init__(self, *, render_mode: str | None = None) -> None:
        team = identical_agents(
            len(_PARTNERS), rules.observation_space(), rules.ACTIONS.new_space()
        )
        super().__init__(team, render_mode)
        self.time = 0.0
        self.journeys: dict[str, Journey] = {}

    @property
    def optimal_discounted_return(self) -> float:
        """The highest value of the objective that any pair of policies reaches."""
        return optimum.optimal_plan().start_value()

    def optimal_action(self, observation: Observation) -> Action:
        """Returns the optimal action of the agent that makes `observation`."""
        best = optimum.optimal_plan().decide(rules.View.from_observation(observation))
        return rules.ACTIONS.encode(best.route, best.wait)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._begin_episode(seed)
        nominal_start = self._uniform(*rules.APPROACH_TIMES)
        self.journeys = {
            "agent_0": Journey(0.0, 0.0),
            "agent_1": Journey(nominal_start, self._sample_arrival(nominal_start, rules.ROAD)),
        }
        self.time = 0.0
        self.agent_selection = "agent_0"
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = self.terminations.copy()
        self.infos = {agent: {"duration": 0.0} for agent in self.agents}

    def observe(self, agent: str) -> Observation:
        own_legs, partner = self.journeys[agent].legs_left, self.journeys[_PARTNERS[agent]]
        leg = partner.latest
        # Plain tuples in the order of `rules.View`: NumPy converts them much faster.
        if partner.is_finished(self.time):
            since = min(self.time - leg.arrival, rules.MAX_NOMINAL_LEG_TIME)
            return np.array((own_legs, 0, 0, 0, 1, since), np.float32)
        remaining = leg.nominal_arrival - self.time
        return np.array((own_legs, partner.legs_left, leg.route, remaining, 0, 0), np.float32)

    def step(self, action: Action | None) -> None:
        self._require_episode()
        agent = self.agent_selection
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        if action is None:
            raise ValueError(f"{agent} has not terminated, so it needs an action, not None.")

        route, wait = rules.ACTIONS.decode(action)
        departure = self.time + wait
        nominal_arrival = departure + rules.ROUTES[route].nominal_time
        arrival = self._sample_arrival(nominal_arrival, route)
        own, partner = self.journeys[agent], self.journeys[_PARTNERS[agent]]
        own.start(Leg(route, self.time, departure, nominal_arrival, arrival))

        if own.legs_left and (not partner.legs_left or arrival <= partner.latest.arrival):
            self._select(agent)
        elif partner.legs_left:
            self._select(_PARTNERS[agent])
        else:
            self._finish(arrival, partner.latest.arrival)

    def _select(self, agent: str) -> None:
        self.agent_selection = agent
        self.time = self.journeys[agent].latest.arrival
        self._report_duration(agent)

    def _finish(self, own_arrival: float, partner_arrival: float) -> None:
        self.time = max(own_arrival, partner_arrival)
        reward = float(rules.meeting_reward(own_arrival - partner_arrival))
        for agent in self.agents:
            self.rewards[agent] = self._cumulative_rewards[agent] = reward
            self.terminations[agent] = True
            self._report_duration(agent)

    def _report_duration(self, agent: str) -> None:
        self.infos[agent] = {"duration": self.time - self.journeys[agent].latest.decided}

    def _sample_arrival(self, nominal_arrival: float, route: int) -> float:
        spread = rules.ROUTES[route].spread
        return nominal_arrival + self._uniform(-spread, spread)

    def _uniform(self, low: float, high: float) -> float:
        # Several times faster than `Generator.uniform` for a single number.
        return low + (high - low) * self.np_random.random()

    def _draw(self) -> Frame:
        return draw_journeys(self.journeys, self.time)
