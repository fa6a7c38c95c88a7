"""What is compared with what."""

import importlib
from typing import Any, NamedTuple

from benchmarks.learning import hidden, spread
from rllib_nodeq import NodeQConfig


class Task(NamedTuple):
    """A tuned example, the methods that run on it, and how it is scored.

    A method is `nodeq`, `nodeq-mlp`, `team-NAME`, `bins-N`, `ppo`, `ppo-quick`, `ppo-lstm`,
    `mp-dqn`, `sac` or `sbx`. With no `example`, `settings` are all that differs from the defaults.
    Beside NodeQ's score stands the best `published` one, or else the `optimum`. A score is the
    `measure` divided by `rounds`.
    """

    title: str
    example: str | None
    methods: tuple[str, ...] = ("nodeq",)
    env_config: tuple[tuple[str, Any], ...] = ()
    measure: str = "success_rate"
    episodes: int = 1000
    curve_points: int = 6
    curve_episodes: int = 128
    rounds: int = 1
    published: str | None = None
    optimum: str | None = None
    env: str | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    ppo_steps: int = 120_000

    def config(self) -> Any:
        """Return a copy of the example's config."""
        config = NodeQConfig().set(**dict(self.settings))
        if self.example:
            config = importlib.import_module(f"tuned_examples.{self.example}_nodeq").config.copy()
        return config.environment(self.env or config.env, env_config=dict(self.env_config))

    def seeds(self, method: str) -> range:
        """Return the training seeds."""
        counts = {"nodeq": 5, "nodeq-mlp": 10, "ppo": 5} if self.example == "platform" else {}
        return range(counts.get(method, 3))


_FIELDS = ("nodeq", "nodeq-mlp")
_PEERS = ("bins-16", "ppo", "ppo-quick", "mp-dqn")
_DELAY_METHODS = ("nodeq", "bins-17", "bins-1")

# `docs/results.md` gives the sources of the published figures.
_HARD_MOVE = {4: "0.942", 6: "0.939", 8: "0.906", 10: "0.82"}
SAC_RETURNS = {"Hopper": 2207, "Walker2d": 2709, "HalfCheetah": 7535, "Ant": None}
_ROBOTS: dict[str, Any] = {"measure": "return_mean", "episodes": 20, "curve_episodes": 3}
_LONG_EPISODES: dict[str, Any] = {"measure": "return_mean", "curve_episodes": 64}
_PRECISION: dict[str, Any] = {"example": "precision", "measure": "return_mean", "optimum": "1"}
_REMEMBERING = {"memory": True, "total_steps": 40_000, "num_envs_per_env_runner": 16}
_HIDDEN = [
    *(
        (name, f"{name}, no velocities", hidden.without_velocities(f"{name}-v1"))
        for name in ("CartPole", "Pendulum", "Acrobot")
    ),
    *((name, name, hidden.popgym(name)) for name in hidden.POPGYM),
]

TASKS = {
    "platform": Task(
        "Platform",
        "platform",
        (*_FIELDS, *_PEERS),
        measure="return_mean",
        curve_points=20,
        curve_episodes=200,
        published="0.997",
    ),
    "goal": Task(
        "Goal", "goal", (*_FIELDS, *_PEERS), curve_points=30, curve_episodes=500, published="0.809"
    ),
    "hard-goal": Task("Hard Goal", "hard_goal", published="0.795"),
    "catch-point": Task("Catch Point", "catch_point", _FIELDS, published="0.938"),
    **{
        f"hard-move-{n}": Task(f"Hard Move {n}", "hard_move", env_config=(("n", n),), published=p)
        for n, p in _HARD_MOVE.items()
    },
    "moving": Task("Moving", "moving", published="about 1.7", **_LONG_EPISODES),
    "sliding": Task("Sliding", "sliding", published="none", **_LONG_EPISODES),
    **{
        name.lower(): Task(
            name,
            "mujoco",
            ("nodeq", "sac", "sbx"),
            env=f"{name}-v5",
            published=f"{sac:,}" if sac else "none",
            **_ROBOTS,
        )
        for name, sac in SAC_RETURNS.items()
    },
    **{
        f"hidden-{name.lower()}": Task(
            title,
            None,
            ("nodeq", "ppo-lstm"),
            measure="return_mean",
            episodes=100,
            curve_points=10,
            curve_episodes=16,
            env=env,
            settings=(*_REMEMBERING.items(), ("reward_head", name in hidden.POPGYM)),
        )
        for name, title, env in _HIDDEN
    },
    "precision-1": Task(
        "Precision, 1 parameter", methods=(*_FIELDS, "bins-16", "bins-32", "bins-64"), **_PRECISION
    ),
    "precision-3": Task(
        "Precision, 3 parameters",
        methods=("nodeq", "bins-4", "bins-8", "bins-12"),
        env_config=(("dims", 3),),
        **_PRECISION,
    ),
    "consensus": Task(
        "Delay consensus",
        "delay_consensus",
        (*_DELAY_METHODS, "team-independent"),
        measure="return_mean",
        rounds=10,
        optimum="0.827",
    ),
    "dispatch": Task(
        "Power dispatch",
        "power_dispatch",
        ("nodeq", "team-independent", "team-mixer"),
        measure="return_mean",
        episodes=100,
        curve_episodes=10,
        optimum="1",
    ),
    "spread": Task(
        "simple_spread",
        None,
        ("ppo-quick", "nodeq", "team-independent"),
        measure="return_mean",
        curve_points=20,
        env=spread.ENV,
        settings=tuple(spread.SETTINGS.items()),
        ppo_steps=spread.STEPS,
    ),
    "offloading": Task(
        "Edge offloading, 10 devices",
        "edge_offloading",
        ("nodeq", "ppo-quick"),
        measure="return_mean",
        episodes=50,
        curve_episodes=4,
        optimum="1",
    ),
    # One episode's return varies by far more than the differences of interest.
    "rendezvous": Task(
        "Timed rendezvous",
        "timed_rendezvous",
        (*_DELAY_METHODS, "team-sum"),
        measure="discounted_return_mean",
        episodes=10_000,
        optimum="0.543",
    ),
}
