"""The planning models by name."""

import functools
import inspect
from collections.abc import Callable

from pydantic import Field

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin.base import GridTask, Planner
from rllib_nodeq.nn.vin.constrained import ConstrainedVIN
from rllib_nodeq.nn.vin.paper import PaperVIN
from rllib_nodeq.nn.vin.reactive import CNN, FCN
from rllib_nodeq.options import Options

MODELS: dict[str, Callable[..., Planner]] = {
    "vin": ConstrainedVIN,
    "vin-paper": PaperVIN,
    "vin-hierarchical": functools.partial(PaperVIN, levels=2),
    "cnn": CNN,
    "fcn": FCN,
}


class PlannerOptions(Options):
    """RLlib's `model_config` for `VINModule`. None leaves a size to the model."""

    model: str = "vin"
    hidden: int | None = Field(None, ge=1, le=4096)
    steps: int | None = Field(None, ge=1, le=10_000)
    levels: int | None = Field(None, ge=1, le=12)


def build_planner(task: GridTask, options: PlannerOptions) -> Planner:
    """Build an untrained model."""
    if options.model not in MODELS:
        raise NodeQError(f"Unknown model {options.model!r}. For planning: {', '.join(MODELS)}.")
    model, sizes = MODELS[options.model], options.model_dump(exclude={"model"}, exclude_none=True)
    for name in sizes.keys() - inspect.signature(model).parameters:
        raise NodeQError(f"The model {options.model} has no setting {name!r}.")
    return model(task, **sizes)
