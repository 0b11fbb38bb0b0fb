"""A fitting process that can be killed on its own, and the blame for its death.

In a shared pool, one worker's death fails every task, and a running task can't be stopped. So each slot has a process
to itself. The process sends every outcome as it comes, so after a crash or a timeout, the cell to blame is the first
that has no outcome.
"""

import math
import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

from tuner_core import Outcome, PackedJob, Task, WorkerError
from tuner_plugins.backends.job_file import JobFile
from tuner_plugins.backends.process import IsWanted, Process
from tuner_plugins.backends.system import ENDINGS_FROM_OUTSIDE

_MOST_STARTS = 5  # A slot tries this many processes for one load, if they keep being killed from outside.


class PackedTask(NamedTuple):
    """A pickled task, with what a slot must know of it without unpickling it.

    Attributes
    ----------
    pickled : bytes
        The task, for the fitting process.
    cells : list of (int, int)
        The trial and the split of each cell, in the order in which their outcomes come.
    first_seconds, seconds : float
        How long its first outcome may take, and how long each later outcome may.
    """

    pickled: bytes
    cells: list[tuple[int, int]]
    first_seconds: float
    seconds: float

    @classmethod
    def of(cls, task: Task, packed_job: PackedJob, fit_timeout: float | None) -> Self:
        """Pack a task of a job."""
        seconds = fit_timeout or math.inf
        first_seconds = min(task.timeout or math.inf, seconds)
        return cls(packed_job.pack(task), list(task.cells()), first_seconds, seconds)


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
        """Make sure that a process is up and has the job. Return False if `is_wanted()` turns false meanwhile."""
        for _ in range(_MOST_STARTS):
            if self._process and not self._process.is_alive():
                self.kill()
            if self.file is file:
                return True

            self.file = None
            is_reused = self._process is not None
            if self._process is None:
                self._process = Process()
            try:
                is_loaded = self._process.load(file, is_wanted)
            except (EOFError, ConnectionError):
                ending = self.kill()
                # A reused process ends by itself if it holds other versions of the user's modules. If a new one ends
                # by itself, so would the next.
                if is_reused or ending in ENDINGS_FROM_OUTSIDE:
                    continue
                break

            if is_loaded:
                self.file = file
            return is_loaded
        raise WorkerError(f"A worker process ended with {ending} while it was starting.")

    def run(self, task: PackedTask, is_wanted: IsWanted) -> Iterator[bytes]:
        """Yield a task's packed outcomes. After a crash or a timeout, the last is that of the cell to blame."""
        assert self._process
        n_done = 0
        try:
            for outcome in self._process.run(task.pickled, task.first_seconds, task.seconds, is_wanted):
                n_done += 1
                yield outcome
            return
        except TimeoutError:
            self.kill()
            cause = "timeout"
            error = f"The fit timed out: it passed fit_timeout={task.seconds} s."
        except (EOFError, OSError):
            ending = self.kill()
            cause = "killed" if ending in ENDINGS_FROM_OUTSIDE else "crash"
            error = f"The fit crashed: its worker process ended with {ending}."
            if ending == "SIGKILL":
                error += " It may have run out of memory."
        except BaseException:
            self.kill()
            raise

        if n_done < len(task.cells) and is_wanted():
            trial, split = task.cells[n_done]
            yield pickle.dumps(Outcome(trial, split, error=error, cause=cause))

    def unload(self) -> None:
        """Have the process forget its job, without waiting for that."""
        self.file = None
        if self._process:
            with suppress(OSError):  # It has died.
                self._process.unload()

    def kill(self) -> str:
        """End the process, and return how it ended, such as "SIGSEGV" or "exit code 1"."""
        process = self._process
        self._process = None
        self.file = None
        if process is None:
            return "no exit code"
        return process.kill()
