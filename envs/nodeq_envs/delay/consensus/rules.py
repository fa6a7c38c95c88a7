"""The constants of the consensus task."""

import math

from nodeq_envs.delay.actions import DelayActions

ROUNDS = 10
ROUND_TIME = 10.0
TIME_STEP = 0.05

GAINS = (0.0, 2 / math.e, 4 / math.e)
GAIN_NAMES = ("gain 0", "gain 2/e", "gain 4/e")
MAX_DELAY = 2.0
ACTIONS = DelayActions(len(GAINS), MAX_DELAY)

# A round's stiffness is one of the scales times a uniform factor.
STIFFNESS_SCALES = (1.0, 2.0)
STIFFNESS_FACTORS = (1.0, 1.4)
MIN_STIFFNESS = min(STIFFNESS_SCALES) * min(STIFFNESS_FACTORS)
MAX_STIFFNESS = max(STIFFNESS_SCALES) * max(STIFFNESS_FACTORS)
