"""A fitting process that can be killed on its own, and the blame for its death."""

import math
import multiprocessing
import pickle
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from typing import Any

from tuner_core import Outcome, SearchError
from tuner_plugins.backends import child, system
from tuner_plugins.backends.executor import start_executor
from tuner_plugins.backends.job_file import JobFile

# Text, so that it runs before the slow imports. Ctrl-C is for the driver, and to collect garbage would slow the start.
_PROGRAM = """
import gc, signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()
from tuner_plugins.backends.child import start
start(lifeline, connection)
"""
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")
_STARTS = 5
_POLL = 0.02

IsWanted = Callable[[], bool]


class Slot:
    """Runs tasks in a process, and starts another when that dies. One thread at a time may use it.

    Attributes
    ----------
    file : JobFile or None
        The job that its process has loaded.
    """

    def __init__(self) -> None:
        self.file: JobFile | None = None
        self._process: _Process | None = None

    def load(self, file: JobFile, is_wanted: IsWanted) -> bool:
        """Make sure that a process is up and has the job. Return False if that stopped being wanted meanwhile."""
        for attempt in range(_STARTS):
            if self._process and not self._process.is_alive():
                self.kill()
            if self.file is file:
                return True
            is_old, self.file = self._process is not None, None
            self._process = self._process or _Process()
            try:
                if self._process.load(file, is_wanted):
                    self.file = file
                return self.file is file
            except (BrokenExecutor, ConnectionError):
                ending = self.kill()
                if ending not in _FROM_OUTSIDE and not (is_old and attempt == 0):
                    break
        raise SearchError(f"A worker process ended with {ending} while it was starting.")

    def run(
        self, task: bytes, cells: Sequence[tuple[int, int]], fit_timeout: float | None, is_wanted: IsWanted
    ) -> Iterator[bytes]:
        """Yield a task's packed outcomes. After a crash or a timeout, the last is that of the cell to blame."""
        assert self._process
        n_done = 0
        try:
            for outcome in self._process.run(task, fit_timeout or math.inf, is_wanted):
                n_done += 1
                yield outcome
            return
        except TimeoutError:
            self.kill()
            cause, error = "timeout", f"The fit timed out: it passed fit_timeout={fit_timeout} s."
        except (BrokenExecutor, EOFError, OSError):
            ending = self.kill()
            cause = "killed" if ending in _FROM_OUTSIDE else "crash"
            error = f"The fit crashed: its worker process ended with {ending}."
            if ending == "SIGKILL":
                error += " It may have run out of memory."
        except BaseException:
            self.kill()
            raise
        if n_done < len(cells) and is_wanted():
            yield pickle.dumps(Outcome(*cells[n_done], error=error, cause=cause))

    def unload(self) -> None:
        """Have the process forget its job, without waiting for that."""
        self.file = None
        if self._process:
            with suppress(RuntimeError):  # it has died, or Python is shutting down
                self._process.executor.submit(child.unload)

    def kill(self) -> str:
        """End the process, and say how it ended."""
        process, self._process, self.file = self._process, None, None
        return process.kill() if process else "no exit code"


class _Process:
    """A loky executor of one process. Outcomes come through a pipe, since a future would hold them back to its end."""

    def __init__(self) -> None:
        self._connection, their_connection = multiprocessing.Pipe()
        their_lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        with their_connection, their_lifeline:
            names = {"lifeline": their_lifeline, "connection": their_connection}
            self.executor, self._process = start_executor(exec, (_PROGRAM, names), child.LIMITS)

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def load(self, file: JobFile, is_wanted: IsWanted) -> bool:
        loading = self.executor.submit(child.load, child.Surroundings.now())
        system.send_file(self._connection, file.descriptor, self._process.pid or 0)
        return self._wait_for(loading, is_wanted)

    def run(self, task: bytes, seconds: float, is_wanted: IsWanted) -> Iterator[bytes]:
        running = self.executor.submit(child.run)
        self._connection.send_bytes(task)  # loky would wait for ever to send a large call to a dead process
        while outcome := self._receive(time.monotonic() + seconds, is_wanted):
            yield outcome
        self._wait_for(running, lambda: True)

    def kill(self) -> str:
        system.kill_group(self._process.pid or 0)
        self.executor.shutdown(kill_workers=True)  # type: ignore[call-arg]
        self._connection.close()
        self._lifeline.close()
        code = self._process.exitcode or 0
        return signal.Signals(-code).name if -code in set(signal.Signals) else f"exit code {code}"

    def _receive(self, deadline: float, is_wanted: IsWanted) -> bytes:
        while is_wanted() and time.monotonic() < deadline:
            if self._connection.poll(_POLL):
                return self._connection.recv_bytes()
            # A process that a fit has forked would keep the pipe open.
            if not self.is_alive() and not self._connection.poll():
                raise EOFError
        raise TimeoutError

    def _wait_for(self, call: Future[Any], is_wanted: IsWanted) -> bool:
        while not wait([call], _POLL).done:
            if not self.is_alive():
                raise BrokenExecutor
            if not is_wanted():
                return False
        try:
            call.result()
        except SearchError as error:
            raise error from None  # loky adds a traceback that says it all again
        return True
