"""Start a loky executor of one process."""

import functools
import multiprocessing.context
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from multiprocessing.process import BaseProcess
from typing import Any

_starting = threading.Lock()


def start_executor(
    initializer: Callable[..., Any], arguments: tuple[Any, ...], environment: dict[str, str]
) -> tuple[Executor, BaseProcess]:
    """Return an executor and its process, which is on its way up."""
    with _starting:
        loky = _import_loky()
        context, processes = loky.backend.context.LokyContext(), []

        def keep_process(**options: Any) -> Any:
            processes.append(type(context).Process(**options))
            return processes[0]

        context.Process = keep_process
        executor = loky.ProcessPoolExecutor(
            1, context=context, initializer=initializer, initargs=arguments, env=environment
        )
        # A daemon, such as a dask worker, may have no children lest they outlive it. Ours don't.
        this = multiprocessing.current_process()
        is_daemon, this.daemon = this.daemon, False
        try:
            executor.submit(int)
        finally:
            this.daemon = is_daemon
    return executor, processes[0]


@functools.cache
def _import_loky() -> Any:
    """Import loky, but leave joblib its own copy. Both claim the start method "loky", and joblib can't use this one."""
    methods = multiprocessing.context._concrete_contexts  # type: ignore[attr-defined]
    before = dict(methods)
    import loky

    methods.update(before)
    return loky
