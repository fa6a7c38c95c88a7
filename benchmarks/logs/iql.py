"""d3rlpy's IQL with its default settings, scaled data and a falling rate for the actor.

It pins an old Gymnasium, so install it beside ours with
`pip install --no-deps d3rlpy gym gym-notices structlog colorama dataclasses-json marshmallow
typing-inspect tqdm`.
"""

import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

_UPDATES = 10_000


def implicit_q_learning(path: Path, seed: int) -> tuple[Callable, float]:
    """Return the controller that it learns from a table of continuous actions, and the CPU time."""
    import d3rlpy
    from d3rlpy import preprocessing

    started = time.process_time()
    d3rlpy.seed(seed)
    table = pd.read_parquet(path)
    is_last = table["episode"] != table["episode"].shift(-1)
    columns = (table.filter(like=name) for name in ("observation", "parameter", "reward"))
    config = d3rlpy.algos.IQLConfig(
        actor_optim_factory=d3rlpy.optimizers.AdamFactory(
            lr_scheduler_factory=d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=_UPDATES)
        ),
        observation_scaler=preprocessing.StandardObservationScaler(),
        reward_scaler=preprocessing.ReturnBasedRewardScaler(multiplier=1000),
    )
    with contextlib.redirect_stdout(sys.stderr):
        logs = d3rlpy.dataset.MDPDataset(
            *(each.to_numpy("float32") for each in columns),
            table["terminated"].to_numpy(),
            (is_last & ~table["terminated"]).to_numpy(),
        )
        learner, silence = config.create(), d3rlpy.logging.NoopAdapterFactory()
        learner.fit(logs, _UPDATES, _UPDATES, logger_adapter=silence, show_progress=False)
    seconds = time.process_time() - started
    return lambda observation: learner.predict(observation[None].astype("float32"))[0], seconds
