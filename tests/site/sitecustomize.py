"""Runs first in each process that the tests start, of which imports take most of the time."""

import gc

gc.set_threshold(200_000)  # Importing torch and RLlib makes many objects, and no garbage.
