"""Carry warnings from wherever a fit runs to the driver, to be shown once each."""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from tuner_core.basics.values import counted, printable_lines
from tuner_core.process.warning_routes import route

Filter = tuple[str, Any, Any, Any, int]  # as in `warnings.filters`, with an importable category by name


def current_filters() -> list[Filter]:
    """Return this process's warning filters, in a form that a worker can load without importing anything."""
    return [
        (action, text, kind if kind.__module__ == "__main__" else _name(kind), module, line)
        for action, text, kinds, module, line in warnings.filters
        for kind in (kinds if isinstance(kinds, tuple) else [kinds])
    ]


class WarningRecorder:
    """Records one cell's warnings at a time, within `routed_warnings`. What the driver ignores or raises stays so."""

    def __init__(self, filters: Sequence[Filter]) -> None:
        self._filters = [
            (action if action in ("error", "ignore") else "always", text, kind, module, line)
            for action, text, name, module, line in filters
            if (kind := _category(name) if isinstance(name, str) else name)
        ]
        self._filters.append(("always", None, Warning, None, 0))
        self.caught: tuple[tuple[str, str], ...] = ()

    def __enter__(self) -> None:
        self._context = warnings.catch_warnings()
        self._context.__enter__()
        warnings.filters[:] = self._filters  # type: ignore[index]
        self._outer_log, route.log = route.log, []

    def __exit__(self, *exception: Any) -> None:
        log, route.log = route.log or [], self._outer_log
        self._context.__exit__(*exception)
        self.caught = tuple(dict.fromkeys((_name(category), message) for category, message in log))


class WarningCounts:
    """Counts warnings by cause."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, category: str, message: str) -> None:
        """Count one cell's warning."""
        cause = category, without_figures(message)
        self._counts[cause] += 1
        self._examples.setdefault(cause, message)

    def show(self) -> None:
        """Issue each warning once, with its count."""
        for cause, count in self._counts.items():
            category = _category(cause[0]) or UserWarning
            plain = not isinstance(category.__init__, FunctionType)  # else it takes more than a message
            warn(f"{self._examples[cause]} (in {counted(count, 'fit')})", category if plain else UserWarning)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's call and can't steer a terminal."""
    warnings.warn(printable_lines(message), category, skip_frames())


def skip_frames() -> int:
    """Return the `stacklevel` that points a warning at the user's call."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("tuner_core", "contextlib")):
        frame, level = frame.f_back, level + 1
    return level


def without_figures(message: str) -> str:
    """Return a message with its numbers blanked, so that messages with one cause compare equal."""
    return re.sub(r"\s*-?\d[-+\d\s.,e]*", "#", message)


def _name(category: type) -> str:
    return f"{category.__module__}.{category.__name__}"


def _category(name: str) -> type[Warning] | None:
    module, _, attribute = name.rpartition(".")
    found = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
    return found if isinstance(found, type) and issubclass(found, Warning) else None
