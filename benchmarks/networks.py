"""The cost of one update: by choices, parameters, parts and solver. Needs no Ray."""

import copy
import statistics
import time
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch.profiler import ProfilerActivity, profile

from rllib_nodeq.nn import NetworkOptions, NodeQNetwork, Solver
from rllib_nodeq.nn.node.td import Transitions
from rllib_nodeq.nn.node.trainer import QTrainer, Terms, TrainerOptions

UPDATES, OBSERVATIONS = 4, 16
_SIZES = [
    (4, 1, 1),
    (16, 1, 1),
    (1024, 1, 1),
    (4, 2, 1),
    (4, 6, 1),
    (2, 1, 4),
    (2, 1, 16),
    (2, 1, 64),
    (2, 1, 256),
]


class Workload:
    """A network, and a batch whose rewards are a smooth function of state and parameters."""

    def __init__(
        self, choices: int = 3, parameters: int = 1, parts: int = 1, **options: Any
    ) -> None:
        torch.manual_seed(0)
        part = spaces.OneOf([spaces.Box(0, 1, (parameters,))] * choices)
        observations = spaces.Box(-np.inf, np.inf, (OBSERVATIONS,))
        structure = {"action_structure": "sum" if parts > 1 else "chain"}
        settings = NetworkOptions.parse(options | structure)
        self.network = NodeQNetwork(observations, spaces.Tuple([part] * parts), settings)
        self.trainer = QTrainer(self.network, copy.deepcopy(self.network), TrainerOptions())
        size = UPDATES * self.trainer.options.train_batch_size_per_learner
        rows, x = torch.randn(2, size, OBSERVATIONS), torch.rand(size, parts, parameters)
        now, later = ({"observation_float32": each} for each in rows)
        outcome = torch.sin(6 * x[:, 0, 0] + rows[0, :, 0]), torch.full((size,), 0.5)
        self.batch = Transitions(now, torch.randint(choices, (size, parts)), x, *outcome, later)

    def update(self, lr: float = 0.0) -> float:
        """Return the milliseconds per update."""
        self.trainer.optimizer.lr.fill_(lr)
        started = time.perf_counter()
        self.trainer.update(self.batch, Terms())
        return (time.perf_counter() - started) / UPDATES * 1e3

    def milliseconds(self, repeats: int = 9) -> float:
        return statistics.median([self.update() for _ in range(repeats + 1)][1:])

    def megabytes(self) -> float:
        """Return the peak of temporary tensors, plus weights, target, gradient and Adam's state."""
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
            self.update()
        events = [e for e in trace.profiler.kineto_results.events() if e.name() == "[memory]"]
        peak = np.cumsum([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).max()
        return (peak + 5 * self.trainer.optimizer.weights.nbytes) / 1e6

    @torch.no_grad()
    def q(self, solver: Solver) -> torch.Tensor:
        """Switch to `solver`, and return the batch's Q."""
        self.network.curves.solver = self.trainer.target.curves.solver = solver
        return self.network(*self.batch[:3]).q


def growth() -> list[dict[str, Any]]:
    rows = []
    for choices, parameters, parts in _SIZES:
        row: dict[str, Any] = {"Choices": choices, "Parameters": parameters, "Parts": parts}
        for field in ("linear", "mlp"):
            load = Workload(choices, parameters, parts, field=field)
            row |= {
                f"`{field}`, ms": f"{load.milliseconds():.1f}",
                f"`{field}`, MB": f"{load.megabytes():.1f}",
            }
        rows.append(row)
    return rows


def solvers() -> list[dict[str, Any]]:
    load = Workload(field="mlp")
    for _ in range(100):
        load.update(lr=1.5e-3)
    contenders = {"fused, 8 steps": Solver(), "torchdiffeq rk4, 8 steps": Solver("rk4")}
    for tolerance in ("1e-3", "1e-4", "1e-6"):
        adaptive = Solver("dopri5", rtol=float(tolerance), atol=float(tolerance))
        contenders[f"torchdiffeq dopri5, {tolerance}"] = adaptive
    exact, errors = load.q(Solver("rk4", steps=256)), {}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(7):  # In turns, so that all meet the same noise.
        for name, solver in contenders.items():
            errors[name] = (load.q(solver) - exact).square().mean().sqrt()
            times[name].append(load.update())
    medians = {name: statistics.median(each) for name, each in times.items()}
    return [
        {
            "Solver": name,
            "RMS error of Q": f"{errors[name]:.1e}",
            "ms": f"{median:.1f}",
            "To fused": f"{median / medians['fused, 8 steps']:.1f}",
        }
        for name, median in medians.items()
    ]
