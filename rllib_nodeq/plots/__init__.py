"""Pictures of a run."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from PIL import Image

from rllib_nodeq.evaluation import open_environment
from rllib_nodeq.files import atomically
from rllib_nodeq.plots.episodes import record, with_rendering
from rllib_nodeq.plots.figures import learning_curve, parameters_against_optimum, q_curves
from rllib_nodeq.policy import Policy
from rllib_nodeq.rollouts.environments import EnvSource
from rllib_nodeq.run_folder import RunFolder

if TYPE_CHECKING:
    from rllib_nodeq.planning.policy import PlanningPolicy

_COMPARED_EPISODES = 100


def plot_run(
    policy: "Policy | PlanningPolicy",
    run: Path,
    out: Path,
    seed: int,
    env: EnvSource,
    env_config: Mapping[str, Any],
) -> Iterator[Path]:
    """Draw into `out` whatever the run and its environment allow, yielding each file."""
    if progress := RunFolder(run).read_progress():
        yield _save(learning_curve(progress), out / "learning_curve.png")
    if isinstance(policy, Policy):
        yield from _plot_q_network(policy, out, seed, env, env_config)
        return
    from rllib_nodeq.plots.planning import plan_figure

    figure, frames = plan_figure(policy, seed, env, env_config)
    yield _save(figure, out / "plan.png")
    if frames:
        yield _animate(frames, out / "episode.gif")


def _plot_q_network(
    policy: Policy, out: Path, seed: int, env: EnvSource, env_config: Mapping[str, Any]
) -> Iterator[Path]:
    adapter = with_rendering(lambda extra: open_environment(policy, env, {**env_config, **extra}))
    with contextlib.closing(adapter):
        policy = policy.fitted_to(adapter.env)
        names = adapter.metadata.get("choice_names")
        decisions, frames = record(policy, adapter, seed, episodes=1)
        yield _save(q_curves(policy, decisions, names), out / "q_values.png")
        if frames:
            yield _animate(frames, out / "episode.gif")
        if frames and adapter.is_multi_agent:
            with atomically(out / "trajectories.png") as scratch:
                frames[-1].save(scratch, "PNG")
            yield out / "trajectories.png"

        task = adapter.env.unwrapped
        knows_optimum = any(
            getattr(task, f"optimal_{m}", None) for m in ("return", "discounted_return")
        )
        if knows_optimum and hasattr(task, "optimal_action"):
            decisions, _ = record(policy, adapter, seed, _COMPARED_EPISODES, render=False)
            figure = parameters_against_optimum(policy, decisions, task.optimal_action, names)
            yield _save(figure, out / "learned_vs_optimal.png")


def _save(figure: Figure, path: Path) -> Path:
    with atomically(path) as scratch:
        figure.savefig(scratch, format="png", dpi=120)
    return path


def _animate(frames: list[Image.Image], path: Path) -> Path:
    # The frames are decisions, which may be few and long, or many and short.
    milliseconds = min(700, max(40, 8000 // len(frames)))
    with atomically(path) as scratch:
        frames[0].save(scratch, "GIF", append_images=frames[1:], duration=milliseconds, loop=0)
    return path
