"""Usage: python -m benchmarks.planning [SECTION ...]

`released`, `reactive` and `movingai` read the folder that NODEQ_REFERENCE_DATA names.
"""

import sys

from benchmarks.planning import quality, speed
from benchmarks.tables import markdown

SECTIONS = {
    "released": lambda: quality.released(["vin", "vin-paper", "vin-hierarchical"], range(3)),
    "reactive": lambda: quality.released(["cnn", "fcn"], range(1)),
    "movingai": quality.movingai,
    "terrain": quality.terrain,
    "reinforcement": quality.reinforcement,
    "training-speed": speed.training,
    "planning-speed": speed.planning,
}

for name in sys.argv[1:] or SECTIONS:
    rows = []
    for row in SECTIONS[name]():
        print(row, file=sys.stderr, flush=True)
        rows.append(row)
    print(markdown(rows), end="\n\n", flush=True)
