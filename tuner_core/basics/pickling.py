"""Keep old pickles loadable when this package changes: classes go by their public names, and state has a version."""

from collections.abc import Mapping
from typing import Any, TypeVar

FORMAT = 1  # The version of the state that this release pickles.

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Have pickles name a class as `tuner_core` exports it, wherever its file may move."""
    cls.__module__ = "tuner_core"
    return cls


def with_format(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return an object's state, with the number of its format added."""
    return {"format": FORMAT, **state}


def without_format(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return a pickled state without the number of its format, which it lacks before release 0.3."""
    if state.get("format", 0) > FORMAT:
        raise ValueError("This was pickled by a later release of Tuner: upgrade to open it.")
    return {name: value for name, value in state.items() if name != "format"}
