"""The exceptions that Tuner raises, and the wording that they share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C ended the search.

    Attributes
    ----------
    result : Result
        The trials finished so far.
    """

    result: Any = None


class SearchError(RuntimeError):
    """The machinery of a search failed: a worker, a cluster, the store or a plugin.

    Attributes
    ----------
    result : Result or None
        The trials finished so far, or None if the search had not begun.
    """

    result: Any = None


class PluginError(SearchError, ValueError):
    """A plugin raised an exception or broke its protocol. The message names the plugin."""


class StoreRefused(SearchError, ValueError):
    """The file given as a store is foreign, corrupt, newer or out of reach."""


@contextmanager
def blame(plugin: str) -> Iterator[None]:
    """Name `plugin` in any error that its code raises."""
    try:
        yield
    except Exception as error:
        if isinstance(error, SearchError):
            raise
        raise PluginError(f"The {plugin} failed with {type(error).__name__}: {error}") from error


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not one of `known`, and offer the nearest."""
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name).strip().lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Known: {', '.join(names) or 'none'}."
