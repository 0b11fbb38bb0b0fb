"""The ways in which a check fails. Each raises an AssertionError that says which rule the plugin has broken."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

TOLERANCE = 1e-10  # The result of shared work may differ by this much from that of a separate fit.


def require(condition: Any, message: str) -> None:
    """Fail with a message unless a condition holds. Unlike `assert`, this also works under `python -O`."""
    if not condition:
        raise AssertionError(message)


def require_instance(plugin: Any, kind: str) -> None:
    """Refuse a class in place of its instance. `kind` is the kind of plugin, such as "sampler"."""
    if isinstance(plugin, type):
        raise AssertionError(f"The {kind} must be an instance, not a class: write {plugin.__name__}().")


@contextmanager
def must_not_raise(kind: str) -> Iterator[None]:
    """Turn any error in the block into an AssertionError that blames the plugin."""
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"The {kind} raises {type(error).__name__}: {error}") from error
