"""Usage: python -m benchmarks.planning [SECTION ...]

Sections on published data read the folder that NODEQ_REFERENCE_DATA names.
NODEQ_BENCHMARK_SEEDS sets how many seeds are trained, by default three.
"""

import torch

from benchmarks.planning import domains, pictures, quality
from benchmarks.tables import print_sections

torch.set_num_threads(1)
print_sections(
    {
        "released": lambda: quality.released(["vin", "vin-paper", "vin-hierarchical"]),
        "cnn": lambda: quality.released(["cnn"], range(1)),
        "fcn": lambda: quality.released(["fcn"], range(1)),
        "movingai": quality.movingai,
        "terrain": quality.terrain,
        "reinforcement": quality.reinforcement,
        "drive": quality.drive,
        "kernels": quality.kernels,
        "mars": pictures.mars,
        "mars-grid-models": lambda: pictures.grid_models_on_mars("vin"),
        "reactive-mars": lambda: pictures.grid_models_on_mars("cnn"),
        "drawings": pictures.drawings,
        "control": lambda: domains.control("vin"),
        "reactive-control": lambda: domains.control("cnn"),
        "web": lambda: domains.web("vin", "vin-paper"),
        "reactive-web": lambda: domains.web("reactive"),
        "robot": lambda: domains.robot("VINEncoder"),
        "reactive-robot": lambda: domains.robot("CNNEncoder"),
    }
)
