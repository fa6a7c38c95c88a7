"""Checks of the keyword arguments that the tasks take."""

import math
from numbers import Integral, Real

import numpy as np


def is_finite_number(value: object) -> bool:
    """Say whether a value is a real number other than a Boolean, an infinity or NaN."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def checked_flag(name: str, value: object) -> bool:
    """Return a Boolean argument, refusing look-alikes such as the string ``"false"``."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def checked_integer(name: str, value: object, low: int, high: int) -> int:
    """Return an integer argument that lies between two inclusive limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer from {low} to {high}, not {value!r}.")
    return int(value)


def checked_positive(name: str, value: float) -> float:
    """Return an argument that is a finite number above zero."""
    if not is_finite_number(value) or value <= 0:
        raise ValueError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def checked_option[Option](name: str, value: Option, options: tuple[Option, ...]) -> Option:
    """Return an argument that is one of a few options."""
    if value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}.")
    return value
