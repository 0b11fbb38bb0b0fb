"""The exceptions that Tuner raises, and the wording that they share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tuner_core.basics.pickling import public
from tuner_core.basics.values import printable_lines


@public
class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C ended the search.

    Attributes
    ----------
    result : Result
        The trials finished so far.
    """

    result: Any = None


@public
class SearchError(RuntimeError):
    """The machinery of a search failed: a worker, a cluster, the store or a plugin.

    Attributes
    ----------
    result : Result or None
        The trials finished so far, or None if the search had not begun.
    """

    result: Any = None

    def __str__(self) -> str:
        return printable_lines(super().__str__())  # it often quotes a plugin or a worker, and may be logged


@public
class WorkerError(SearchError):
    """Workers can't be sent the search, or don't do what this process does. A backend's `fallback` takes over."""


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


def make_printable(error: BaseException) -> None:
    """Escape what could steer a terminal in all that a traceback shows of an error. Any other error stays as it is."""
    waiting: list[BaseException | None] = [error]
    seen = set()
    while waiting:
        one = waiting.pop()
        if one is None or id(one) in seen:
            continue
        seen.add(id(one))
        waiting += [one.__cause__, one.__context__]
        if isinstance(one, BaseExceptionGroup):
            waiting += one.exceptions
        with suppress(Exception):  # an error whose own methods fail must still be raised
            _escape(one)


def _escape(error: BaseException) -> None:
    if hasattr(error, "__notes__"):
        error.__notes__ = [printable_lines(note) for note in error.__notes__]
    if _is_printable(error):
        return
    # The message is made of the arguments, or in some classes of attributes.
    error.args = tuple(map(_escaped, error.args))
    for name in (*vars(error), "strerror", "msg"):
        if not _is_printable(error) and not _is_printable(value := getattr(error, name, None)):
            setattr(error, name, _escaped(value))


def _escaped(value: object) -> object:
    return value if _is_printable(value) else printable_lines(str(value))


def _is_printable(value: object) -> bool:
    return printable_lines(str(value)) == str(value)


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not one of `known`, and offer the nearest."""
    names = sorted(known)
    typed = str(name).strip().lower()
    nearest = difflib.get_close_matches(typed, names, n=1) or [one for one in names if one.endswith(f"_{typed}")]
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Known: {', '.join(names) or 'none'}."
