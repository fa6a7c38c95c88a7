"""Training to the end, on the clock."""

import time
from typing import Any

#: Plus the training seed, this draws the episodes that score a final policy.
FINAL_SEED = 2000


def trained(config: Any) -> tuple[Any, float]:
    """Return the final policy, and the CPU seconds that it took, building included."""
    total_steps = config.options.total_steps  # Reading the options may build an environment.
    started = time.process_time()
    run = config.build_algo()
    while run.steps < total_steps:
        run.train()
    seconds, policy = time.process_time() - started, run.greedy_policy()
    run.stop()
    return policy, seconds
