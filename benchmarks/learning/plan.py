"""What is compared with what."""

import importlib
from typing import Any, NamedTuple


class Task(NamedTuple):
    """A tuned example, the methods that run on it, and how it is scored.

    A method is `nodeq`, `nodeq-mlp`, `bins-N`, `ppo`, `ppo-quick` or `mp-dqn`.
    """

    example: str
    methods: tuple[str, ...] = ("nodeq",)
    env_config: tuple[tuple[str, Any], ...] = ()
    measure: str = "success_rate"
    episodes: int = 1000
    curve_points: int = 6
    curve_episodes: int = 128

    def config(self) -> Any:
        """Return a copy of the example's config."""
        config = importlib.import_module(f"tuned_examples.{self.example}_nodeq").config.copy()
        return config.environment(env_config=dict(self.env_config))

    def seeds(self, method: str) -> range:
        """Return the training seeds. Hyperparameters were chosen on seeds from 100 up."""
        headline = self.example == "platform" and method in ("nodeq", "nodeq-mlp", "ppo")
        return range(5 if headline else 3)


_PEERS = ("bins-16", "ppo", "ppo-quick", "mp-dqn")
_DELAY_METHODS = ("nodeq", "bins-17", "bins-1")

TASKS = {
    "platform": Task(
        "platform",
        ("nodeq", "nodeq-mlp", *_PEERS),
        measure="return_mean",
        curve_points=20,
        curve_episodes=200,
    ),
    "goal": Task("goal", ("nodeq", *_PEERS), curve_points=30, curve_episodes=500),
    "hard-goal": Task("hard_goal"),
    "catch-point": Task("catch_point"),
    **{f"hard-move-{n}": Task("hard_move", env_config=(("n", n),)) for n in (4, 6, 8, 10)},
    "moving": Task("moving", measure="return_mean", curve_episodes=64),
    "sliding": Task("sliding", measure="return_mean", curve_episodes=64),
    "precision-1": Task(
        "precision", ("nodeq", "bins-16", "bins-32", "bins-64"), measure="return_mean"
    ),
    "precision-3": Task(
        "precision", ("nodeq", "bins-4", "bins-8", "bins-12"), (("dims", 3),), "return_mean"
    ),
    "consensus": Task("delay_consensus", _DELAY_METHODS, measure="return_mean"),
    # One episode's return varies by far more than the differences of interest.
    "rendezvous": Task(
        "timed_rendezvous", _DELAY_METHODS, measure="discounted_return_mean", episodes=10_000
    ),
}
