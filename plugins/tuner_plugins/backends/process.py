"""The driver's end of one fitting process, which loky starts."""

import functools
import math
import multiprocessing.context
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing import util
from multiprocessing.process import BaseProcess
from typing import Any

from tuner_core import WorkerError
from tuner_plugins.backends import child, system
from tuner_plugins.backends.job_file import JobFile

# Text, so that it runs before the slow imports. Ctrl-C is for the driver, and to collect garbage would slow the start.
_PROGRAM = """
import gc, signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()
from tuner_plugins.backends.child import serve
serve(lifeline, connection)
"""
_POLL = 0.02
_starting = threading.Lock()

IsWanted = Callable[[], bool]


class Process:
    """Sends commands to `child.serve`. Its methods raise EOFError or OSError if the process has died."""

    def __init__(self) -> None:
        self._connection, their_connection = multiprocessing.Pipe()
        their_lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        with their_connection, their_lifeline:
            self._process = _start({"lifeline": their_lifeline, "connection": their_connection})
        # It is also called when Python exits, which would otherwise wait for the process.
        self._kill = util.Finalize(self, system.kill, (self._process,), exitpriority=30)
        self._is_ready = False

    def is_alive(self) -> bool:
        """Tell whether it is running."""
        return self._process.is_alive()

    def load(self, file: JobFile, is_wanted: IsWanted) -> bool:
        """Give it a job. Return False if that stopped being wanted meanwhile."""
        try:
            if not self._is_ready:  # it is still starting, or loading a job that is no longer wanted
                self._receive(math.inf, is_wanted)
            self._is_ready = False
            self._connection.send((child.load, child.Surroundings.now()))
            system.send_file(self._connection, file.descriptor, self._process.pid or 0)
            message = self._receive(math.inf, is_wanted)
        except TimeoutError:
            return False
        self._is_ready = True
        _raise_any_error(message)
        return True

    def run(self, task: bytes, first_seconds: float, seconds: float, is_wanted: IsWanted) -> Iterator[bytes]:
        """Yield a task's outcomes. Raise TimeoutError if one takes longer than its seconds, or is no longer wanted."""
        self._connection.send((child.run, task))
        message = self._receive(first_seconds, is_wanted)
        while message != child.DONE:
            _raise_any_error(message)
            yield message
            message = self._receive(seconds, is_wanted)

    def unload(self) -> None:
        """Have it forget its job, without waiting for that."""
        self._connection.send((child.unload,))

    def kill(self) -> str:
        """End it, and say how it ended."""
        self._kill()
        self._process.join()
        self._connection.close()
        self._lifeline.close()
        code = self._process.exitcode
        if code is None:  # another thread has collected it this very moment
            return "SIGKILL"
        return signal.Signals(-code).name if -code in set(signal.Signals) else f"exit code {code}"

    def _receive(self, seconds: float, is_wanted: IsWanted) -> bytes:
        deadline = time.monotonic() + seconds
        while is_wanted() and time.monotonic() < deadline:
            if self._connection.poll(_POLL):
                return self._connection.recv_bytes()
            # A process that a fit has forked would keep the pipe open.
            if not self.is_alive() and not self._connection.poll():
                raise EOFError
        raise TimeoutError


def _raise_any_error(message: bytes) -> None:
    if message == child.INTERRUPTED:
        raise KeyboardInterrupt
    if message.startswith(child.FAILED):
        text = message.removeprefix(child.FAILED).decode()
        raise WorkerError(f"A worker process couldn't load or run the search. {text}")


def _start(names: dict[str, Any]) -> BaseProcess:
    with _starting:
        if util.is_exiting():
            raise WorkerError("No worker can be started, as Python is shutting down.")
        env = child.LIMITS | {"PYTHONOPTIMIZE": str(sys.flags.optimize)}  # so that it compiles the same code
        process: BaseProcess = _loky_process()(target=exec, args=(_PROGRAM, names), env=env, daemon=False)
        # A daemon, such as a dask worker, may have no children lest they outlive it. Ours don't.
        this = multiprocessing.current_process()
        is_daemon, this.daemon = this.daemon, False
        try:
            process.start()
        finally:
            this.daemon = is_daemon
    return process


@functools.cache
def _loky_process() -> Any:
    """Import loky, but leave joblib its own copy. Both claim the start method "loky", and joblib can't use this one."""
    methods = multiprocessing.context._concrete_contexts  # type: ignore[attr-defined]
    before = dict(methods)
    from loky.backend.context import LokyContext

    methods.update(before)
    return LokyContext.Process
