"""Pictures of a run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from rllib_nodeq.experiments.run_folder import RunFolder
from rllib_nodeq.plots.curves import learning_curve, save
from rllib_nodeq.plots.episodes import Decision, open_rendering, record
from rllib_nodeq.plots.figures import parameters_against_optimum, q_curves
from rllib_nodeq.policies.q_policy import QPolicy
from rllib_nodeq.rollouts.copies import Copies
from rllib_nodeq.rollouts.environments import EnvSource
from rllib_nodeq.storage.files import atomically
from rllib_nodeq.storage.locations import Location

_COMPARED_EPISODES = 100


def plot_run(
    policy: Any, run: Location, out: Path, seed: int, env: EnvSource, env_config: Mapping[str, Any]
) -> Iterator[Path]:
    """Draw into `out` whatever the run and its environment allow, yielding each file."""
    if progress := RunFolder(run).read_progress():
        yield save(learning_curve(progress), out / "learning_curve.png")
    with open_rendering(policy, env, env_config) as copies:
        policy, task = policy.fitted_to(copies), copies.env(0).unwrapped
        decisions, frames = record(policy, copies, seed, episodes=1)
        if isinstance(policy, QPolicy):
            yield save(q_curves(policy, _taken(decisions), _names(copies)), out / "q_values.png")
        else:
            from rllib_nodeq.plots.planning import plan_figure

            seen = [each.observation for each in decisions]
            yield save(plan_figure(policy, seen, task), out / "plan.png")
        if frames:
            yield _animate(frames, out / "episode.gif")
        if frames and copies.description.is_multi_agent:
            with atomically(out / "trajectories.png") as scratch:
                frames[-1].save(scratch, "PNG")
            yield out / "trajectories.png"
        for name, figure in getattr(task, "figures", dict)().items():
            yield save(figure, out / f"{Path(name).name}.png")
        if isinstance(policy, QPolicy) and _knows_optimum(task):
            decisions, _ = record(policy, copies, seed, _COMPARED_EPISODES, render=False)
            figure = parameters_against_optimum(
                policy, _taken(decisions), task.optimal_action, _names(copies)
            )
            yield save(figure, out / "learned_vs_optimal.png")


def _taken(decisions: list[Decision]) -> list[Decision]:
    return [each for each in decisions if each.action is not None]


def _names(copies: Copies) -> Any:
    return copies.description.metadata.get("choice_names")


def _knows_optimum(task: Any) -> bool:
    returns = (getattr(task, f"optimal_{m}", None) for m in ("return", "discounted_return"))
    return any(returns) and hasattr(task, "optimal_action")


def _animate(frames: list[Image.Image], path: Path) -> Path:
    # The frames are decisions, which may be few and long, or many and short.
    milliseconds = min(700, max(40, 8000 // len(frames)))
    with atomically(path) as scratch:
        frames[0].save(scratch, "GIF", append_images=frames[1:], duration=milliseconds, loop=0)
    return path
