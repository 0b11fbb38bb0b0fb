"""Check the arguments of the built-ins, which often come from a config file."""

from numbers import Integral, Real
from typing import Any


def whole(name: str, value: Any, least: int = 1) -> int:
    """Return `value` if it is a whole number of `least` or more."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def above(name: str, value: Any, bound: float) -> float:
    """Return `value` if it is a number above `bound`."""
    if not isinstance(value, Real) or isinstance(value, bool) or not float(value) > bound:
        raise ValueError(f"{name} must be a number above {bound}, not {value!r}.")
    return float(value)
