"""The exceptions that Tuner raises, and the wording that they share."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tuner_core.basics.pickling import public
from tuner_core.basics.values import printable_lines

logger = logging.getLogger("tuner_core")


def _escape_logged_traceback(record: logging.LogRecord) -> bool:
    """Give a log record its traceback as text in which control characters, as from a user's error, are escaped."""
    if record.exc_info:
        record.exc_text = printable_lines(logging.Formatter().formatException(record.exc_info))
    return True


logger.addFilter(_escape_logged_traceback)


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
        # The message often quotes a plugin or a worker, and may be logged.
        return printable_lines(super().__str__())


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
    except SearchError:
        raise
    except Exception as error:
        raise PluginError(f"The {plugin} failed with {type(error).__name__}: {error}") from error


def make_printable(error: BaseException) -> None:
    """Escape the control characters in an error and in those chained to it, so that a traceback is safe to print.

    The errors are changed in place. One without such characters stays as it is.
    """
    to_visit: list[BaseException | None] = [error]
    seen_ids = set()
    while to_visit:
        current = to_visit.pop()
        if current is None or id(current) in seen_ids:
            continue
        seen_ids.add(id(current))

        to_visit += [current.__cause__, current.__context__]
        if isinstance(current, BaseExceptionGroup):
            to_visit += current.exceptions

        try:
            _escape_in_place(current)
        except Exception as failure:
            # An error's own methods may raise anything, and it must still be raised. The log gets no traceback,
            # because that would show the very text that couldn't be escaped.
            logger.debug("Can't escape the text of %r, as it raised %r.", type(current), type(failure))


def _escape_in_place(error: BaseException) -> None:
    if hasattr(error, "__notes__"):
        error.__notes__ = [printable_lines(note) for note in error.__notes__]
    if _is_printable(error):
        return

    # The message is made of the arguments, or in some classes of attributes.
    error.args = tuple(_escaped(argument) for argument in error.args)
    for name in (*vars(error), "strerror", "msg"):
        if _is_printable(error):
            return
        value = getattr(error, name, None)
        if not _is_printable(value):
            setattr(error, name, _escaped(value))


def _escaped(value: object) -> object:
    if _is_printable(value):
        return value
    return printable_lines(str(value))


def _is_printable(value: object) -> bool:
    return printable_lines(str(value)) == str(value)


def unknown_name_message(what: str, name: object, known: Iterable[str]) -> str:
    """Return a message that `name` is not one of `known`, with the nearest of those. `what` is a noun, as "metric"."""
    known_names = sorted(known)
    typed = str(name).strip().lower()

    nearest = difflib.get_close_matches(typed, known_names, n=1)
    if not nearest:  # The name may lack its first words, as "auc" does for "roc_auc".
        nearest = [known_name for known_name in known_names if known_name.endswith(f"_{typed}")]

    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = ", ".join(known_names) or "none"
    return f"Unknown {what} {name!r}.{hint} Known: {listing}."
