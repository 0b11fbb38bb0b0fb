"""Keep BLAS and OpenMP to one thread, in searches that may overlap or nest.

Some libraries have a limit for each thread (OpenMP) and some have one for the process (most builds of OpenBLAS).
"""

import functools
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

from tuner_core.process.first_import import once_imported
from tuner_core.process.overlap import Overlapping

Limits = dict[str, tuple[Any, int]]  # by a library's path, its controller and its number of threads

_pinning = threading.Lock()


@contextmanager
def one_native_thread() -> Iterator[None]:
    """Pin the native libraries loaded so far. A limit for the whole process lasts until the last search has left."""
    controller = _controller(len(sys.modules))
    with _pinned_torch, _pinned as before:
        with _pinning:
            new = {path: limit for path, limit in _limits().items() if path not in before}
            before.update(new)
            _set_for_process([(library, 1) for library, _ in new.values()])
        with controller.limit(limits=1):
            yield


@Overlapping
def _pinned_torch() -> Iterator[None]:
    """Pin PyTorch, which keeps a number of its own and sets OpenMP's limit by that."""
    with ExitStack() as stack:

        def pin(torch: Any) -> None:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)

        with once_imported("torch", pin):
            yield


@Overlapping
def _pinned() -> Iterator[Limits]:
    before: Limits = {}
    yield before
    _set_for_process(list(before.values()))


@Overlapping
def kept_native_threads() -> Iterator[None]:
    """Put the limits back. A refit that sets its own, as `KMeans` does, may have taken another search's for usual."""
    before = _limits()
    yield
    _set_for_process(list(before.values()))


def _limits() -> Limits:
    return {one.filepath: (one, one.num_threads) for one in _controller(len(sys.modules)).lib_controllers}


@functools.lru_cache(maxsize=1)
def _controller(n_modules: int) -> Any:
    """Find the libraries. That takes milliseconds, so it's repeated only after an import, which may have loaded one."""
    return ThreadpoolController()


def _set_for_process(limits: Sequence[tuple[Any, int]]) -> None:
    """Set the limits that hold for the whole process. This is done in a passing thread, with which the others end."""

    def apply() -> None:
        for library, count in limits:
            library.set_num_threads(count)

    if any(library.num_threads != count for library, count in limits):
        thread = threading.Thread(target=apply, name="tuner")
        thread.start()
        thread.join()
