"""Carry pandas' options from the driver to a worker."""

import functools
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from tuner_core.basics.values import ATOMS

logger = logging.getLogger("tuner_core")


def current_options() -> dict[str, Any]:
    """Return the options that have plain values, such as numbers and strings."""
    options = {}
    for name in _option_names():
        value = pd.get_option(name)
        if type(value) in ATOMS:
            options[name] = value
    return options


def set_options(options: Mapping[str, Any]) -> None:
    """Give this process the options that `current_options` returned in another."""
    for name in _option_names():
        if name in options and pd.get_option(name) != options[name]:
            _try_to_set(name, options[name])


def _try_to_set(name: str, value: Any) -> None:
    try:
        pd.set_option(name, value)
    except Exception:  # An option may import any library, such as a plotting backend that isn't installed here.
        logger.debug("Can't set the pandas option %s.", name, exc_info=True)


@functools.cache
def _option_names() -> list[str]:
    """Return the full names of the options, without the deprecated ones, which warn when they are read."""
    with warnings.catch_warnings(action="error"):
        return list(_names_in_group(pd.options, prefix=""))


def _names_in_group(group: Any, prefix: str) -> Iterator[str]:
    for name in dir(group):
        with suppress(Warning):
            member = getattr(group, name)
            if type(member) is type(group):
                yield from _names_in_group(member, f"{prefix}{name}.")
            else:
                yield prefix + name
