"""How a check fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def require(kept: Any, rule: str) -> None:
    """Name the rule if it wasn't kept."""
    if not kept:
        raise AssertionError(rule)


def require_instance(plugin: Any, what: str) -> None:
    """Refuse a class in place of its instance."""
    if isinstance(plugin, type):
        raise AssertionError(f"The {what} must be an instance, not a class: write {plugin.__name__}().")


@contextmanager
def must_not_raise(what: str) -> Iterator[None]:
    """Turn a plugin's error into a broken rule."""
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"The {what} raises {type(error).__name__}: {error}") from error
