"""Traffic signals on any road network that SUMO simulates. It needs the `traffic` extra."""
