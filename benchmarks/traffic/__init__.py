"""Traffic-signal controllers on four real maps: `python -m benchmarks.traffic --help`."""
