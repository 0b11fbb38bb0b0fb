"""What lets a pickle outlive the layout of this package: public class names, and plain state with a format."""

from collections.abc import Mapping
from typing import Any, TypeVar

FORMAT = 1

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Have pickles name a class as `tuner_core` exports it, wherever its file may move."""
    cls.__module__ = "tuner_core"
    return cls


def with_format(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return an object's state, marked with the format that it has."""
    return {"format": FORMAT, **state}


def without_format(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the state that a pickle holds. Before release 0.3 it had no mark."""
    if state.get("format", 0) > FORMAT:
        raise ValueError("This was pickled by a later release of Tuner: upgrade to open it.")
    return {name: value for name, value in state.items() if name != "format"}
