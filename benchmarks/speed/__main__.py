"""Usage: python -m benchmarks.speed [SECTION ...]"""

import torch

from benchmarks import networks
from benchmarks.speed import (
    deployment,
    environments,
    features,
    interfaces,
    planning,
    release,
    robots,
    training,
)
from benchmarks.tables import print_sections

torch.set_num_threads(1)
print_sections(
    {
        "throughput": training.throughput,
        "release": release.beside_first_release,
        "robots": robots.rates,
        **robots.RACES,
        "agents": training.agents,
        "updates": networks.growth,
        "solvers": networks.solvers,
        "imitation": planning.imitation,
        "planning": planning.planning,
        "environments": environments.steps,
        "features": features.features,
        "deployment": deployment.decisions,
        "commands": interfaces.commands,
        "interfaces": interfaces.training,
    }
)
