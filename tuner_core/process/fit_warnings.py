"""Carry warnings from wherever a fit runs to the driver, to be shown once each.

`warnings.catch_warnings` swaps the filters of the whole process, and scikit-learn calls it in nearly every fit. Two
such blocks in different threads may end out of order, and then leave their filters behind. So searches that overlap
share one `routed_warnings`, and the last of them to end puts everything back.
"""

import re
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

from tuner_core.basics.errors import make_printable
from tuner_core.basics.values import counted, printable_lines
from tuner_core.process.concurrency import SharedContext

# An entry of `warnings.filters`: action, message, category, module and line. An importable category is given by name.
Filter = tuple[str, Any, Any, Any, int]

_INTERNAL_MODULES = ("tuner_core", "contextlib")


class _ThreadState(threading.local):
    # While this is a list, the thread's warnings are added to it instead of being shown.
    log: list[tuple[type[Warning], str]] | None = None


this_thread = _ThreadState()


@SharedContext
def routed_warnings() -> Iterator[None]:
    """Add each warning to `this_thread.log`. Those of a thread without a log are shown as usual."""
    original_show = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *location: Any) -> None:
        if this_thread.log is not None:
            this_thread.log.append((category, str(message)))
            return
        if isinstance(message, Warning):
            make_printable(message)
        original_show(message, category, *location)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def current_filters() -> list[Filter]:
    """Return this process's warning filters, in a form that a worker can load without importing anything."""
    filters: list[Filter] = []
    for action, message, category_or_tuple, module, line in warnings.filters:
        categories = category_or_tuple if isinstance(category_or_tuple, tuple) else [category_or_tuple]
        for category in categories:
            is_in_script = category.__module__ == "__main__"
            sent_category = category if is_in_script else _full_name(category)
            filters.append((action, message, sent_category, module, line))
    return filters


class WarningRecorder:
    """A context that records one cell's warnings at a time. It works only within `routed_warnings`.

    A warning that the driver's `filters` ignore, or turn into an error, is treated so here too.

    Attributes
    ----------
    caught : tuple of (str, str)
        The distinct warnings of the latest `with` block: the full name of each one's category, and its message.
    """

    def __init__(self, filters: Sequence[Filter]) -> None:
        self._filters: list[Filter] = []
        for action, message, category, module, line in filters:
            if isinstance(category, str):
                category = _find_category(category)
            if not category:  # This process hasn't imported it.
                continue
            if action not in ("error", "ignore"):
                action = "always"  # An action such as "once" would hide a warning from later cells.
            self._filters.append((action, message, category, module, line))
        self._filters.append(("always", None, Warning, None, 0))

        self.caught: tuple[tuple[str, str], ...] = ()

    def __enter__(self) -> None:
        self._context = warnings.catch_warnings()
        self._context.__enter__()
        warnings.filters[:] = self._filters  # type: ignore[index]
        self._outer_log = this_thread.log
        this_thread.log = []

    def __exit__(self, *exception: Any) -> None:
        log = this_thread.log or []
        this_thread.log = self._outer_log
        self._context.__exit__(*exception)

        named = [(_full_name(category), message) for category, message in log]
        self.caught = tuple(dict.fromkeys(named))


class WarningCounts:
    """Counts warnings by cause, which is the category and the message without its numbers."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._first_messages: dict[tuple[str, str], str] = {}

    def add(self, category: str, message: str) -> None:
        """Count one cell's warning."""
        cause = (category, without_numbers(message))
        self._counts[cause] += 1
        self._first_messages.setdefault(cause, message)

    def show(self) -> None:
        """Issue each warning once, with its count."""
        for cause, count in self._counts.items():
            category_name, _ = cause
            category = _find_category(category_name)
            # A category with a constructor of its own may take more than a message.
            if category is None or isinstance(category.__init__, FunctionType):
                category = UserWarning
            message = self._first_messages[cause]
            warn(f"{message} (in {counted(count, 'fit')})", category)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's call, with any control characters escaped."""
    warnings.warn(printable_lines(message), category, stacklevel=_stacklevel_of_user())


def _stacklevel_of_user() -> int:
    """Return the `stacklevel` with which the caller's warning points at the nearest code outside Tuner."""
    level = 1
    frame = sys._getframe(level)
    while frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(_INTERNAL_MODULES):
            break
        frame = frame.f_back
        level += 1
    return level


def without_numbers(message: str) -> str:
    """Return a message with its numbers blanked, so that messages with one cause compare equal."""
    return re.sub(r"\s*-?\d[-+\d\s.,e]*", "#", message)


def _full_name(category: type) -> str:
    return f"{category.__module__}.{category.__name__}"


def _find_category(full_name: str) -> type[Warning] | None:
    """Return the class of warnings that has a name, or None if this process hasn't imported it."""
    module, _, name = full_name.rpartition(".")
    if module not in sys.modules:
        return None
    category = vars(sys.modules[module]).get(name)
    if isinstance(category, type) and issubclass(category, Warning):
        return category
    return None
