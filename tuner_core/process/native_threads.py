"""Keep BLAS and OpenMP to one thread, in searches that may overlap or nest. To "pin" a library is to set that limit.

Some libraries have a limit for each thread (OpenMP) and some have one for the process (most builds of OpenBLAS). The
first kind is set and put back by each search in its own thread. The second must stay until the last search has ended.
"""

import functools
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from tuner_core.process.concurrency import SharedContext
from tuner_core.process.first_import import once_imported

_pinning_lock = threading.Lock()


class _ThreadLimit(NamedTuple):
    """A library, as threadpoolctl controls it, and a number of threads for it."""

    library: Any
    n_threads: int


@contextmanager
def one_native_thread() -> Iterator[None]:
    """Pin the native libraries loaded so far. A limit for the whole process lasts until the last search has left."""
    controller = _controller(len(sys.modules))
    # A `SharedContext` is entered without a call. The first search opens it, and the last closes it.
    with _pinned_torch, _limits_to_restore as original_limits:
        with _pinning_lock:
            _pin_new_libraries(original_limits)  # This sets the limits of the whole process.
        with controller.limit(limits=1):  # This sets those of this thread too.
            yield


@SharedContext
def kept_native_threads() -> Iterator[None]:
    """Put the limits back when the last search ends.

    A model such as `KMeans` sets a limit while it fits, and then puts back the limit that it found. If it is refitted
    while another search has the libraries pinned, it may put back that search's limit after that search has ended.
    """
    original_limits = _current_limits()
    yield
    _set_for_process(list(original_limits.values()))


@SharedContext
def _pinned_torch() -> Iterator[None]:
    """Pin PyTorch, which keeps a number of its own and sets OpenMP's limit by that."""
    with ExitStack() as stack:

        def pin(torch: Any) -> None:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)

        with once_imported("torch", pin):
            yield


@SharedContext
def _limits_to_restore() -> Iterator[dict[str, _ThreadLimit]]:
    """Yield a dict in which searches note each library's original limit, and put those back after the last search."""
    original_limits: dict[str, _ThreadLimit] = {}
    yield original_limits
    _set_for_process(list(original_limits.values()))


def _pin_new_libraries(original_limits: dict[str, _ThreadLimit]) -> None:
    """Pin the libraries that no running search has pinned, and add their limits to `original_limits`."""
    pinned_limits = []
    for path, limit in _current_limits().items():
        if path not in original_limits:
            original_limits[path] = limit
            pinned_limits.append(_ThreadLimit(limit.library, n_threads=1))
    _set_for_process(pinned_limits)


def _current_limits() -> dict[str, _ThreadLimit]:
    """Return the limit of each loaded library, by its path."""
    libraries = _controller(len(sys.modules)).lib_controllers
    return {library.filepath: _ThreadLimit(library, library.num_threads) for library in libraries}


@functools.lru_cache(maxsize=1)
def _controller(n_modules: int) -> Any:
    """Find the native libraries, which takes milliseconds.

    `n_modules` is only the cache's key, so that they are found again after an import, which may have loaded one.
    """
    return ThreadpoolController()


def _set_for_process(limits: Sequence[_ThreadLimit]) -> None:
    """Set only the limits that hold for the whole process.

    All are set in a new thread, so that those which hold for one thread end with it.
    """

    def set_limits() -> None:
        for library, n_threads in limits:
            library.set_num_threads(n_threads)

    if any(library.num_threads != n_threads for library, n_threads in limits):
        thread = threading.Thread(target=set_limits, name="tuner")
        thread.start()
        thread.join()
