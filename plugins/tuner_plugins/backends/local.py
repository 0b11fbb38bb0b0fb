"""Fits in worker processes on this machine."""

import pickle
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import joblib

from tuner_core import Job, Pool, Task
from tuner_plugins.backends import packing
from tuner_plugins.backends.process import Process
from tuner_plugins.backends.serial import reports
from tuner_plugins.backends.threaded import ThreadedPool


class Joblib:
    """Runs fits in worker processes that share one memory-mapped copy of the data.

    Parameters
    ----------
    n_jobs : int, optional
        As in joblib: -1 is all cores, -2 all but one. By default that of a `joblib.parallel_config`, else all cores.
    """

    survives_crashes = True

    def __init__(self, n_jobs: int | None = None) -> None:
        if n_jobs is not None and (not hasattr(n_jobs, "__index__") or isinstance(n_jobs, bool) or n_jobs == 0):
            raise ValueError(f"n_jobs must be a number of processes, or -1 for all cores, not {n_jobs!r}.")
        self.n_jobs = n_jobs

    def size(self) -> int:
        """Return the number of processes."""
        n_jobs = int(self.n_jobs or joblib.parallel.get_active_backend()[1] or -1)
        return n_jobs if n_jobs > 0 else max(1, int(joblib.cpu_count()) + 1 + n_jobs)

    @contextmanager
    def open(self, job: Job) -> Iterator[Pool]:
        """Return a pool whose processes start as tasks arrive."""
        with closing(LocalPool(job, self.size())) as pool:
            yield pool


class LocalPool(ThreadedPool):
    """One thread and one process per slot."""

    def __init__(self, job: Job, size: int) -> None:
        super().__init__()
        self.size = size
        self._job = job
        # It has no name, so not even a killed driver leaves the data on disk.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._processes: list[Process] = []
        self._lock = threading.Lock()

    def submit(self, task: Task) -> None:
        """Queue a task, and start another process if there is room."""
        super().submit(task)
        self.add_slot()

    def add_slot(self) -> None:
        """Start one more process, up to `size`."""
        with self._lock:
            if len(self._processes) < self.size and not self.closed.is_set():
                if not self._processes:
                    packing.write(packing.pack(self._job), self._file)
                self._processes.append(Process(self._file, self._job.fit_timeout))
                self.spawn(partial(self.serve, self._processes[-1]))

    def serve(self, process: Process) -> None:
        """Feed one process with tasks until the pool closes."""
        process.start()
        while not self.closed.is_set():
            if task := self.next_task():
                outcomes = process.run(packing.dumps(task), list(task.cells()))
                for report in reports(task, map(pickle.loads, outcomes)):
                    self.news.put(report)

    def close(self) -> None:
        """Kill the processes."""
        self.closed.set()
        with self._lock:
            for process in self._processes:
                process.close()
            self._file.close()
