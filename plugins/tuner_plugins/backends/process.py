"""The parent's end of one fitting process, which loky starts."""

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

# The process starts from text, so that these lines run before the slow imports. Ctrl-C is for the driver to handle, and
# collecting garbage would slow the start.
_PROGRAM = """
import gc, signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()
from tuner_plugins.backends.child import serve
serve(parent_pipe, connection)
"""
_POLL_SECONDS = 0.02
_start_lock = threading.Lock()

# Such a function is called again and again while a process works, and says whether to go on waiting for the process.
IsWanted = Callable[[], bool]


class Process:
    """Sends commands to `child.serve`. Its methods raise EOFError or OSError if the process has died."""

    def __init__(self) -> None:
        self._connection, child_connection = multiprocessing.Pipe()
        # Nothing is sent through this second pipe. It closes when the parent ends, and the child then ends too.
        child_end, self._parent_pipe = multiprocessing.Pipe(duplex=False)
        with child_connection, child_end:
            self._process = _start({"parent_pipe": child_end, "connection": child_connection})
        # With an `exitpriority`, this is also called when Python exits, which would otherwise wait for the child.
        self._kill = util.Finalize(self, system.kill, (self._process,), exitpriority=30)
        self._owes_answer = True  # The child sends a message once it has started.

    def is_alive(self) -> bool:
        """Tell whether it is running."""
        return self._process.is_alive()

    def load(self, file: JobFile, is_wanted: IsWanted) -> bool:
        """Give it a job, and wait for that to load. Return False if `is_wanted` ends the wait first."""
        try:
            if self._owes_answer:  # It is still starting, or loading a job that is no longer wanted.
                self._receive(math.inf, is_wanted)
            self._owes_answer = True
            self._connection.send((child.load, child.InheritedState.of_this_process()))
            system.send_file(self._connection, file.descriptor, self._process.pid or 0)
            message = self._receive(math.inf, is_wanted)
        except TimeoutError:
            return False
        self._owes_answer = False
        _raise_any_error(message)
        return True

    def run(self, task: bytes, first_seconds: float, seconds: float, is_wanted: IsWanted) -> Iterator[bytes]:
        """Yield a task's outcomes. Raise TimeoutError if one takes too long, or is no longer wanted.

        The first outcome may take `first_seconds`, and each later one `seconds`.
        """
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
        """End it, and return how it ended, such as "SIGSEGV" or "exit code 1"."""
        self._kill()
        self._process.join()
        self._connection.close()
        self._parent_pipe.close()

        code = self._process.exitcode
        if code is None:  # Another thread has collected the exit code this very moment.
            return "SIGKILL"
        if -code in set(signal.Signals):  # A negative code is the signal that ended it.
            return signal.Signals(-code).name
        return f"exit code {code}"

    def _receive(self, seconds: float, is_wanted: IsWanted) -> bytes:
        """Return the next message. Raise TimeoutError if it takes over `seconds`, or is no longer wanted."""
        deadline = time.monotonic() + seconds
        while is_wanted() and time.monotonic() < deadline:
            if self._connection.poll(_POLL_SECONDS):
                return self._connection.recv_bytes()
            # A process that a fit has forked would keep the pipe open, so a death doesn't always close it.
            if not self.is_alive() and not self._connection.poll():
                raise EOFError
        raise TimeoutError


def _raise_any_error(message: bytes) -> None:
    if message == child.INTERRUPTED:
        raise KeyboardInterrupt
    if message.startswith(child.FAILED):
        text = message.removeprefix(child.FAILED).decode()
        raise WorkerError(f"A worker process couldn't load or run the search. {text}")


def _start(namespace: dict[str, Any]) -> BaseProcess:
    """Start a process that runs `_PROGRAM` with these globals."""
    with _start_lock:
        if util.is_exiting():
            raise WorkerError("No worker can be started, as Python is shutting down.")
        # The child gets the parent's level of optimisation, so that both compile a source to the same code.
        environment = child.CHILD_ENVIRONMENT | {"PYTHONOPTIMIZE": str(sys.flags.optimize)}
        process_class = _loky_process_class()
        process: BaseProcess = process_class(target=exec, args=(_PROGRAM, namespace), env=environment, daemon=False)

        # Python lets a daemon, such as a dask worker, have no children, as they might outlive it. Ours never do.
        this_process = multiprocessing.current_process()
        was_daemon = this_process.daemon
        this_process.daemon = False
        try:
            process.start()
        finally:
            this_process.daemon = was_daemon
    return process


@functools.cache
def _loky_process_class() -> Any:
    """Return loky's process class, without letting its import replace the start method "loky".

    joblib registers its own copy of loky under that name, and can't work with the separate package.
    """
    start_methods = multiprocessing.context._concrete_contexts  # type: ignore[attr-defined]
    before_import = dict(start_methods)
    from loky.backend.context import LokyContext

    start_methods.update(before_import)
    return LokyContext.Process
