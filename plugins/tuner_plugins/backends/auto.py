"""Fits in this process, until the search has proved long enough to pay for workers."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from tuner_core import Job, Pool, Report, SearchError, Task, Worker
from tuner_plugins.backends.local import Joblib, LocalPool
from tuner_plugins.backends.process import Process
from tuner_plugins.backends.serial import Serial, reports
from tuner_plugins.backends.threaded import ThreadedPool

logger = logging.getLogger("tuner_core")

_PATIENCE = 1.5  # seconds: about what starting a worker costs, so that no search loses much by the switch


class Auto(Joblib):
    """Starts in this process, and moves to worker processes after the first seconds.

    With `store`, `fit_timeout` or `time_budget` it uses them from the start.

    Parameters
    ----------
    n_jobs : int, optional
        As for the joblib backend.
    """

    survives_crashes = False  # not in its first seconds

    @contextmanager
    def open(self, job: Job) -> Iterator[Pool]:
        """Return a pool that suits the job."""
        size = self.size()
        if job.wants_processes or size == 1:
            with (Joblib(size) if job.wants_processes else Serial()).open(job) as plain:
                yield plain
            return
        with job.worker() as worker, closing(_GrowingPool(job, size, worker)) as pool:
            yield pool


class _GrowingPool(LocalPool):
    """The driver takes tasks from the queue itself until the first process is ready."""

    def __init__(self, job: Job, size: int, worker: Worker) -> None:
        super().__init__(job, size)
        self._worker = worker
        self._ready = threading.Event()
        # A timer, so that the other cores get to work even while a long first fit runs here.
        self._timer = threading.Timer(_PATIENCE, self._grow)
        self._timer.daemon = True
        self._timer.start()

    def _grow(self) -> None:
        try:
            for _ in range(self.size):
                self.add_slot()
        except (SearchError, OSError) as error:
            logger.warning("Staying in one process. %s", error)

    def serve(self, process: Process) -> None:
        try:
            process.start()
        except SearchError as error:
            if not self.closed.is_set():
                logger.warning("A worker didn't start, so the search goes on without it. %s", error)
            return
        self._ready.set()
        super().serve(process)

    def submit(self, task: Task) -> None:
        ThreadedPool.submit(self, task)

    def collect(self, wait: float = 0.05) -> Iterator[Report]:
        if not self._ready.is_set() and (task := self.next_task(0)):
            return reports(task, self._worker.run(task))
        return super().collect(wait)

    def close(self) -> None:
        self._timer.cancel()
        super().close()
