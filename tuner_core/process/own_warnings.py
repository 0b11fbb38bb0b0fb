"""Give a thread warning filters of its own.

The `warnings` module has one list of filters and one place to send warnings, and `catch_warnings` swaps them for the
whole process. scikit-learn calls it in nearly every fit, so a fit could silence another thread, or fail on that
thread's "error" filter, and two blocks that end out of order leave their filters behind for good.

So while a search runs, the module looks these things up by thread. Other threads go on sharing the usual ones.
"""

import threading
import warnings
from collections import UserList
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from tuner_core.errors import make_printable
from tuner_core.process.overlap import Overlapping

_module: Any = warnings
_globals = vars(warnings)


class _Thread(threading.local):
    own: dict[str, Any] | None = None


_thread = _Thread()
_shared: dict[str, Any] = {}  # holds the other threads' filters while `_Filters` has their place


@contextmanager
def own_warnings(
    filters: Sequence[Any] | None = None, record: Callable[[warnings.WarningMessage], None] | None = None
) -> Iterator[None]:
    """Do what `warnings.catch_warnings` does, for this thread alone. Blocks within it stay in this thread too.

    Parameters
    ----------
    filters : sequence, optional
        As in `warnings.filters`. By default, the present ones.
    record : callable, optional
        Takes each warning in place of its being shown.
    """
    with _by_thread:
        outer = _thread.own
        try:
            _thread.own = {
                "filters": list(warnings.filters if filters is None else filters),
                "showwarning": _module._showwarning_orig if record else warnings.showwarning,
                "_showwarnmsg_impl": record or _module._showwarnmsg_impl,
            }
            forget_shown()
            yield
        finally:
            _thread.own = outer


def forget_shown() -> None:
    """Let a warning through again. Python shows each once, and keeps one record of that for all threads."""
    _module._filters_mutated()


class _Filters(UserList[Any]):
    """Stands for the calling thread's filters in `simplefilter` and its kin, which read a global and no attribute."""

    def __init__(self) -> None:
        pass  # it holds no list itself

    @property
    def data(self) -> list[Any]:  # type: ignore[override]
        return _module.filters  # type: ignore[no-any-return]


def _attribute(name: str, shared: dict[str, Any]) -> property:
    def get(module: ModuleType) -> Any:
        return (_thread.own or shared)[name]

    def put(module: ModuleType, value: Any) -> None:
        (_thread.own or shared)[name] = value

    return property(get, put)


class _ModuleByThread(ModuleType):
    """All that `catch_warnings` swaps."""

    filters = _attribute("filters", _shared)
    showwarning = _attribute("showwarning", _globals)
    _showwarnmsg_impl = _attribute("_showwarnmsg_impl", _globals)


@Overlapping
def _by_thread() -> Iterator[None]:
    usual_class, usual_show, stand_in = type(warnings), _module._showwarnmsg, _Filters()

    def show(one: warnings.WarningMessage) -> None:
        if _thread.own is None:
            usual_show(one)
            return
        if isinstance(one.message, Warning):
            make_printable(one.message)
        if warnings.showwarning is _module._showwarning_orig:
            _module._showwarnmsg_impl(one)
        else:
            warnings.showwarning(one.message, one.category, one.filename, one.lineno, one.file, one.line)

    # No calls come between these assignments, so no other thread runs while they are half done.
    _shared["filters"] = _globals["filters"]
    _module.__class__ = _ModuleByThread
    _globals["filters"], _globals["_showwarnmsg"] = stand_in, show
    try:
        yield
    finally:
        _globals["filters"], _globals["_showwarnmsg"] = _shared["filters"], usual_show
        _module.__class__ = usual_class
