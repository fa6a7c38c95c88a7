"""Supervised states per second, and the time of one plan beside SciPy's Dijkstra."""

import functools
import itertools
from typing import Any

import torch

import nodeq_envs
from benchmarks.tables import Rows, seconds
from benchmarks.training import trained
from rllib_nodeq import ImitationConfig
from rllib_nodeq.experiments.run_folder import STEPS

_SAMPLES_PER_BATCH = 128


def _data(run: Any) -> dict[str, Any]:
    return run.call_learners([lambda learner: learner.demonstrations])[0]


def _once_per_sample(run: Any) -> float:
    """Return the states per second of a bare loop that plans a map for each sample."""
    maps, goals, moves = (
        torch.from_numpy(each[:_SAMPLES_PER_BATCH]) for each in _data(run).values()
    )
    cells = torch.stack([each.any(dim=0).nonzero()[0] for each in moves])
    queries = torch.cat([torch.arange(len(cells))[:, None], cells], dim=1)
    planner = run.get_module().planner
    shown = moves.movedim(1, 3)[queries.unbind(dim=1)]
    optimizer = torch.optim.Adam(planner.parameters())

    def update() -> None:
        optimizer.zero_grad()
        planner.imitation_loss(maps.float(), goals, queries, shown).backward()
        optimizer.step()

    return len(cells) / seconds(update, 5)


def imitation() -> Rows:
    for size in (16, 28):
        rates = {}
        for model in ("vin", "vin-paper"):
            config = ImitationConfig().environment(env_config={"size": size})
            run = config.set(model=model, maps=500).build_algo()
            states_per_map = _data(run)["moves"].any(axis=1).sum() / len(_data(run)["maps"])
            rates[f"`{model}`"] = run.train()[STEPS] * states_per_map / seconds(run.train, 3)
        baseline = _once_per_sample(run)
        row = {"Size": size, "`vin-paper`, one plan a sample": f"{baseline:,.0f}"}
        yield row | {name: f"{rate:,.0f} ({rate / baseline:.0f}x)" for name, rate in rates.items()}


def _plan_afresh(policy: Any, layers: Any, goal: Any) -> None:
    """A policy remembers its plans, so ask a new one with the same network."""
    type(policy)(policy.planner, policy.options, policy.task).moves(layers, goal)


def planning() -> Rows:
    rules = {"corner_cutting": False}
    policy, _ = trained(ImitationConfig().environment(env_config=rules))
    for layout, side in itertools.product(("maze", "obstacles"), (32, 128, 512, 1024)):
        env = nodeq_envs.make("nodeq/GridWorld-v0", size=side, layout=layout, **rules)
        observation, _ = env.reset(seed=0)
        goal = tuple(observation["goal"])
        ours = seconds(functools.partial(_plan_afresh, policy, observation["map"], goal), 5)
        # Its graph is built already, while our time includes the network that makes the costs.
        theirs = seconds(functools.partial(env.unwrapped.grid.distances, goal), 5)
        yield {
            "Layout": layout,
            "Side": side,
            "`vin`, ms": f"{ours * 1e3:.2f}",
            "Dijkstra, ms": f"{theirs * 1e3:.2f}",
            "Ratio": f"{ours / theirs:.1f}",
        }
