"""Runs first in each process that the tests start, of which imports take most of the time."""

import atexit
import gc

gc.set_threshold(200_000)  # Importing torch and RLlib makes many objects, and no garbage.
atexit.register(gc.freeze)  # Nor need they be searched on the way out.
