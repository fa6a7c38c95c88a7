"""The consensus task as a PettingZoo Parallel environment."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray
from pettingzoo import ParallelEnv

from nodeq_envs.canvas import Frame
from nodeq_envs.delay.actions import Action
from nodeq_envs.delay.consensus import optimum, rules
from nodeq_envs.delay.consensus.dynamics import Round, play_round
from nodeq_envs.delay.consensus.graphs import build_graph
from nodeq_envs.delay.consensus.rendering import draw_round
from nodeq_envs.team import Infos, Observation, Outcomes, TeamTask, identical_agents


class DelayConsensus(TeamTask, ParallelEnv):
    """Coupled oscillators that only a well-chosen delay can damp.

    Agent `i` moves on a line by

        x_i''(t) = -k d_i(t) + g_i d_i(t - h_i),

    where its disagreement `d_i` is its position minus the mean position of itself and its
    neighbours. Nobody measures velocity, so without a delay nothing damps the motion.

    An episode is 10 independent rounds of one step each. In a round the agents rest in consensus,
    receive a hidden velocity kick (zero mean, unit length, uniform direction) and move for
    `T = 10`. The integrator is velocity Verlet with a step of 0.05. It interpolates the history
    linearly, so the outcome is continuous in the delays.

    Observation:
        The same for all agents: the stiffness `k`, uniform on [1, 1.4] or on [2, 2.8] with equal
        probability, and the fraction of rounds left.

    Action:
        `Tuple(Discrete(3), Tuple(Box, Box, Box))`: a gain `g` of 0, 2/e or 4/e, and that gain's
        delay `h`, clipped to [0, 2]. Both hold for the whole round.

    Reward:
        Every agent receives the decay rate `-ln(E(T) / E(0)) / (2 T)`. The energy `E` is the
        quantity that the motion conserves at zero gain. On the complete graph it is
        `k |d|^2 + |d'|^2`. On any graph it is proportional to `k x.L x + sum_i m_i (x_i' - v)^2`,
        with Laplacian `L`, masses `m_i` of one plus the degree, and the team's mass-weighted mean
        velocity `v`.

    Start:
        `reset(options={"stiffness": k})` fixes `k`, between 1 and 2.8, for the episode.

    End:
        All agents terminate after the last round.

    Args:
        num_agents: At least 2. By default 3, or the size of the adjacency matrix.
        graph: "complete", "ring", "line", "star" (centred on `agent_0`), or the adjacency matrix
            of a connected undirected graph. Its entries weight the neighbours in the mean; the
            agent itself has weight 1.
        render_mode: None, or "rgb_array" for the disagreement curves of the last round.

    Attributes:
        last_round: The episode's latest round with its trajectories, or None before the first.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012 (PettingZoo declares it an instance variable)
        "name": "DelayConsensus-v0",
        "independent_copies": True,
        "parameter_map": "in_order",
        "shared_reward": True,
        "render_modes": ["rgb_array"],
        "render_fps": 1,
        "choice_names": rules.GAIN_NAMES,
    }

    def __init__(
        self,
        *,
        num_agents: int | None = None,
        graph: str | ArrayLike = "complete",
        render_mode: str | None = None,
    ) -> None:
        self._graph = build_graph(graph, num_agents)
        observations = spaces.Box(
            np.array([rules.MIN_STIFFNESS, 0], np.float32),
            np.array([rules.MAX_STIFFNESS, 1], np.float32),
        )
        team = identical_agents(self._graph.num_agents, observations, rules.ACTIONS.new_space())
        super().__init__(team, render_mode)
        self.last_round: Round | None = None
        self._rounds_played = 0

    @property
    def optimal_return(self) -> float | None:
        """The expected return of `optimal_action`, or None where no optimum is known.

        It is known for three agents on the complete graph. There it is the best that equal
        actions achieve; that unequal ones do no better is supported by search, not proved.
        """
        return optimum.optimal_return() if self._has_known_optimum else None

    def optimal_action(self, observation: Observation) -> Action:
        """Returns the action that earns `optimal_return` when all agents take it."""
        if not self._has_known_optimum:
            raise ValueError("The optimum is known only for three agents on the complete graph.")
        best = optimum.best_action(float(observation[0]))
        return rules.ACTIONS.encode(best.choice, best.delay)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], Infos]:
        stiffness = (options or {}).get("stiffness")
        if stiffness is not None and not rules.MIN_STIFFNESS <= stiffness <= rules.MAX_STIFFNESS:
            raise ValueError(
                f"stiffness must lie in [{rules.MIN_STIFFNESS}, {rules.MAX_STIFFNESS}], "
                f"not {stiffness!r}."
            )
        self._begin_episode(seed)
        self._stiffnesses = (
            self._sample_stiffnesses() if stiffness is None else [float(stiffness)] * rules.ROUNDS
        )
        self._kicks = self._sample_kicks()
        self._rounds_played = 0
        self.last_round = None
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Action]) -> Outcomes:
        self._require_episode()
        team = self.possible_agents
        gains, delays = np.empty(len(team)), np.empty(len(team))
        for index, agent in enumerate(team):
            if agent not in actions:
                raise ValueError(f"Every agent acts in every round, but {agent} has no action.")
            choice, delays[index] = rules.ACTIONS.decode(actions[agent])
            gains[index] = rules.GAINS[choice]

        stiffness, kick = self._stiffnesses[self._rounds_played], self._kicks[self._rounds_played]
        self.last_round = play_round(self._graph, stiffness, gains, delays, kick)
        self._rounds_played += 1
        is_over = self._rounds_played == rules.ROUNDS
        if is_over:
            self.agents = []
        return (
            self._observations(),
            dict.fromkeys(team, self.last_round.decay_rate),
            dict.fromkeys(team, is_over),
            dict.fromkeys(team, False),
            {agent: {} for agent in team},
        )

    @property
    def _has_known_optimum(self) -> bool:
        return self._graph.is_complete and self._graph.num_agents == 3

    def _sample_stiffnesses(self) -> list[float]:
        scales = self.np_random.choice(rules.STIFFNESS_SCALES, rules.ROUNDS)
        return (scales * self.np_random.uniform(*rules.STIFFNESS_FACTORS, rules.ROUNDS)).tolist()

    def _sample_kicks(self) -> NDArray[np.float64]:
        kicks = self.np_random.standard_normal((rules.ROUNDS, self._graph.num_agents))
        kicks -= kicks.mean(axis=1, keepdims=True)
        return kicks / np.linalg.norm(kicks, axis=1, keepdims=True)

    def _observations(self) -> dict[str, Observation]:
        # The terminal observation repeats the last round's stiffness.
        stiffness = self._stiffnesses[min(self._rounds_played, rules.ROUNDS - 1)]
        observation = np.array([stiffness, 1 - self._rounds_played / rules.ROUNDS], np.float32)
        return {agent: observation.copy() for agent in self.possible_agents}

    def _draw(self) -> Frame:
        return draw_round(self.last_round, self._rounds_played)
