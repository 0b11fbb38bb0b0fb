"""Carry pandas' options from the driver to a worker."""

import functools
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from tuner_core.basics.values import ATOMS


def current_options() -> dict[str, Any]:
    """Return the options that have plain values."""
    return {name: value for name in _names() if type(value := pd.get_option(name)) in ATOMS}


def set_options(options: Mapping[str, Any]) -> None:
    """Make these the process's options."""
    for name in _names():
        if name in options and pd.get_option(name) != options[name]:
            with suppress(Exception):  # as for a plotting backend that isn't installed here
                pd.set_option(name, options[name])


@functools.cache
def _names() -> list[str]:
    with warnings.catch_warnings(action="error"):
        return list(_within(pd.options, ""))


def _within(group: Any, prefix: str) -> Iterator[str]:
    for name in dir(group):
        with suppress(Warning):  # it is deprecated
            value = getattr(group, name)
            yield from _within(value, f"{prefix}{name}.") if type(value) is type(group) else [prefix + name]
