"""Usage: python -m benchmarks.planning [SECTION ...]

Sections on published data read the folder that NODEQ_REFERENCE_DATA names.
"""

import torch

from benchmarks.planning import domains, pictures, quality
from benchmarks.tables import print_sections

torch.set_num_threads(1)
print_sections(
    {
        "released": lambda: quality.released(["vin", "vin-paper", "vin-hierarchical"], range(3)),
        "reactive": lambda: quality.released(["cnn", "fcn"], range(1)),
        "movingai": quality.movingai,
        "terrain": quality.terrain,
        "reinforcement": quality.reinforcement,
        "drive": quality.drive,
        "kernels": quality.kernels,
        "mars": pictures.mars,
        "mars-grid-models": pictures.grid_models_on_mars,
        "drawings": pictures.drawings,
        "control": domains.control,
        "web": domains.web,
        "robot": lambda: domains.robot("VINEncoder"),
        "reactive-robot": lambda: domains.robot("CNNEncoder"),
    }
)
