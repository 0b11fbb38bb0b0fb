"""Fits in this process, one after another."""

from collections.abc import Iterator
from contextlib import contextmanager

from tuner_core import Job, Pool, Report, Task, Worker


class Serial:
    """Runs fits in this process. It starts at once and suits a debugger, but can't survive a crash or a hang."""

    @contextmanager
    def open(self, job: Job) -> Iterator[Pool]:
        """Return a pool of this one process."""
        if job.fit_timeout:
            raise ValueError("The serial backend can't stop a fit, so it can't enforce fit_timeout: use \"joblib\".")
        with job.worker() as worker:
            yield _InProcess(worker)


class _InProcess:
    """A pool that only queues a task when it is submitted, and runs it when the driver collects."""

    size = 1
    is_in_driver = True

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._tasks: list[Task] = []

    def submit(self, task: Task) -> None:
        self._tasks.append(task)

    def collect(self) -> Iterator[Report]:
        if not self._tasks:
            return
        task = self._tasks.pop(0)
        for outcome in self._worker.run(task):
            yield Report(task.id, [outcome], done=False)
        yield Report(task.id, [], done=True)
