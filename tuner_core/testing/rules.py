"""How a check fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def require(kept: Any, rule: str) -> None:
    """Name the rule if it wasn't kept."""
    if not kept:
        raise AssertionError(rule)


@contextmanager
def must_not_raise(what: str) -> Iterator[None]:
    """Turn a plugin's error into a broken rule."""
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"The {what} raises {type(error).__name__}: {error}") from error
