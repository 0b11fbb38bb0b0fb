"""A fitting process that can be killed on its own, and the blame for its death."""

import math
import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

from tuner_core import Outcome, PackedJob, Task, WorkerError
from tuner_plugins.backends.job_file import JobFile
from tuner_plugins.backends.process import IsWanted, Process
from tuner_plugins.backends.system import ENDINGS_FROM_OUTSIDE

_STARTS = 5


class Order(NamedTuple):
    """A packed task, with what is needed to run it without opening it.

    Attributes
    ----------
    first_seconds, seconds : float
        How long its first outcome may take, and each later one.
    """

    task: bytes
    cells: list[tuple[int, int]]
    first_seconds: float
    seconds: float

    @classmethod
    def of(cls, task: Task, packed: PackedJob, fit_timeout: float | None) -> Self:
        """Return the order for a task."""
        seconds = fit_timeout or math.inf
        return cls(packed.pack(task), list(task.cells()), min(task.timeout or math.inf, seconds), seconds)


class Slot:
    """Runs tasks in a process, and starts another when that dies. One thread at a time may use it.

    Attributes
    ----------
    file : JobFile or None
        The job that its process has loaded.
    """

    def __init__(self) -> None:
        self.file: JobFile | None = None
        self._process: Process | None = None

    def load(self, file: JobFile, is_wanted: IsWanted) -> bool:
        """Make sure that a process is up and has the job. Return False if that stopped being wanted meanwhile."""
        for attempt in range(_STARTS):
            if self._process and not self._process.is_alive():
                self.kill()
            if self.file is file:
                return True
            is_old, self.file = self._process is not None, None
            self._process = self._process or Process()
            try:
                if self._process.load(file, is_wanted):
                    self.file = file
                return self.file is file
            except (EOFError, ConnectionError):
                ending = self.kill()
                if ending not in ENDINGS_FROM_OUTSIDE and not (is_old and attempt == 0):
                    break
        raise WorkerError(f"A worker process ended with {ending} while it was starting.")

    def run(self, order: Order, is_wanted: IsWanted) -> Iterator[bytes]:
        """Yield a task's packed outcomes. After a crash or a timeout, the last is that of the cell to blame."""
        assert self._process
        n_done = 0
        try:
            for outcome in self._process.run(order.task, order.first_seconds, order.seconds, is_wanted):
                n_done += 1
                yield outcome
            return
        except TimeoutError:
            self.kill()
            cause, error = "timeout", f"The fit timed out: it passed fit_timeout={order.seconds} s."
        except (EOFError, OSError):
            ending = self.kill()
            cause = "killed" if ending in ENDINGS_FROM_OUTSIDE else "crash"
            error = f"The fit crashed: its worker process ended with {ending}."
            if ending == "SIGKILL":
                error += " It may have run out of memory."
        except BaseException:
            self.kill()
            raise
        if n_done < len(order.cells) and is_wanted():
            yield pickle.dumps(Outcome(*order.cells[n_done], error=error, cause=cause))

    def unload(self) -> None:
        """Have the process forget its job, without waiting for that."""
        self.file = None
        if self._process:
            with suppress(OSError):  # it has died
                self._process.unload()

    def kill(self) -> str:
        """End the process, and say how it ended."""
        process, self._process, self.file = self._process, None, None
        return process.kill() if process else "no exit code"
