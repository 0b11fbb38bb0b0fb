"""Check the arguments of the built-ins, which often come from a config file."""

from numbers import Integral, Real
from typing import Any


def check_whole(name: str, value: Any, least: int = 1) -> int:
    """Return the argument `name` as an int. Raise ValueError unless it is a whole number of `least` or more."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if is_whole and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def check_above(name: str, value: Any, bound: float) -> float:
    """Return the argument `name` as a float. Raise ValueError unless it is a number above `bound`."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and float(value) > bound:
        return float(value)
    raise ValueError(f"{name} must be a number above {bound}, not {value!r}.")
