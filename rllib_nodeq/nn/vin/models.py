"""The planning models by name."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn.vin.base import GridTask
from rllib_nodeq.nn.vin.constrained import ConstrainedVIN
from rllib_nodeq.nn.vin.control import Controller, ControlTask
from rllib_nodeq.nn.vin.graph import CategoryVIN, GraphTask, LinkVIN, Reactive
from rllib_nodeq.nn.vin.paper import PaperVIN
from rllib_nodeq.nn.vin.perception import Perceiving
from rllib_nodeq.nn.vin.pictures import PictureVIN
from rllib_nodeq.nn.vin.reactive import CNN, FCN
from rllib_nodeq.nn.vin.views import PictureView, ValueView
from rllib_nodeq.options import Options

#: For each kind of task, the models that take its sizes.
MODELS: dict[type, dict[str, Callable[..., Any]]] = {
    GridTask: {
        "vin": ConstrainedVIN,
        "vin-pictures": PictureVIN,
        "vin-paper": PaperVIN,
        "vin-hierarchical": functools.partial(PaperVIN, levels=2),
        "cnn": CNN,
        "fcn": FCN,
    },
    ControlTask: {
        "vin": functools.partial(Controller, ValueView),
        "cnn": functools.partial(Controller, PictureView),
    },
    GraphTask: {"vin": LinkVIN, "vin-paper": CategoryVIN, "reactive": Reactive},
}


class PlannerOptions(Options):
    """RLlib's `model_config` for `VINModule`. None leaves a size to the model."""

    model: str = "vin"
    hidden: int | None = Field(None, ge=1, le=4096)
    iterations: int | None = Field(None, ge=1, le=10_000)
    levels: int | None = Field(None, ge=1, le=12)
    caution: float | None = Field(None, ge=1, le=20)
    kernels: Literal["moves", "random"] | None = None
    mirror: bool | None = None


def build_planner(task: GridTask | ControlTask | GraphTask, options: PlannerOptions) -> Any:
    """Build an untrained model."""
    models = MODELS[type(task)]
    if options.model not in models:
        raise NodeQError(f"Unknown model {options.model!r}. For this task: {', '.join(models)}.")
    model, sizes = models[options.model], options.model_dump(exclude={"model"}, exclude_none=True)
    for name in sizes.keys() - inspect.signature(model).parameters:
        raise NodeQError(f"The model {options.model} has no setting {name!r}.")
    if isinstance(task, GridTask) and task.headings > 1 and options.model != "vin":
        raise NodeQError(f"The model {options.model} knows no headings. Use vin.")
    build = functools.partial(model, **sizes)
    needs_eyes = isinstance(task, GridTask) and task.scale > 1 and model is not PictureVIN
    return Perceiving(task, build) if needs_eyes else build(task)  # type: ignore[arg-type]
