"""Send tasks through `joblib.Parallel`, to a backend that the user has chosen with `joblib.parallel_config`."""

import queue
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import joblib
import numpy as np

from tuner_core import Job, PackedJob, Pool, Report, Task, Worker
from tuner_plugins.backends import guest
from tuner_plugins.backends.slot import Order
from tuner_plugins.backends.threaded import ThreadedPool

_QUIET_SECONDS = 5.0  # joblib doesn't tell a worker that a search has ended, so this long without a task counts as that

_Answer = tuple[int, list[bytes], float] | None  # a task's id, its outcomes and its seconds


@contextmanager
def joblib_pool(job: Job, backend: Any, n_jobs: int) -> Iterator[Pool]:
    """Return a pool on one of joblib's backends."""
    if job.fit_timeout:
        raise ValueError(
            f"joblib's {type(backend).__name__} can't stop a fit, so it can't enforce fit_timeout: "
            'leave the joblib.parallel_config block, or use backend="dask".'
        )
    pool = (_InThreads if getattr(backend, "supports_sharedmem", False) else _Elsewhere)(job, backend, n_jobs)
    is_interrupted = False
    try:
        yield pool
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        pool.close(wait=not is_interrupted)


class _Parallel(joblib.Parallel):  # type: ignore[misc]
    def _effective_n_jobs(self) -> int:
        return max(2, int(super()._effective_n_jobs()))  # or joblib would pass over a cluster of one thread


class _JoblibPool(ThreadedPool):
    """One thread makes calls of `Parallel`. A call lasts for as long as tasks are waiting when joblib wants more."""

    def __init__(self, backend: Any, n_jobs: int) -> None:
        super().__init__()
        self.size = max(1, int(backend.effective_n_jobs(n_jobs)))
        self.backlog = 2 * self.size
        self._backend, self._n_jobs = backend, n_jobs
        self._calls: deque[Any] = deque()
        self._nudges: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._n_unfinished = 0
        self._thread = self.spawn(self._drive)

    def submit(self, task: Task) -> None:
        """Queue a task. It is handed over at the next `collect`, so that those of one round go together."""
        self._calls.append(self._call(task))
        self._n_unfinished += 1

    def collect(self) -> Iterator[Report]:
        """Yield the reports that have arrived."""
        self._nudges.put(None)
        for report in super().collect():
            self._n_unfinished -= report.done
            yield report

    def close(self, wait: bool) -> None:
        """Hand over no more tasks. Those that have begun can't be stopped, only waited for."""
        self.closed.set()
        self._nudges.put(None)
        if wait or not self._n_unfinished:
            self._thread.join()

    def _drive(self) -> None:
        streams = getattr(self._backend, "supports_return_generator", False)
        options = {
            "batch_size": 1,
            "pre_dispatch": self.size,
            "return_as": "generator_unordered" if streams else "list",
        }
        with _Parallel(self._n_jobs, backend=self._backend, **options) as parallel:
            while self.is_open():
                if not self._calls:
                    self._nudges.get()
                    continue
                for answer in parallel(self._waiting_calls()):
                    self.news.put(self._report(answer))

    def _waiting_calls(self) -> Iterator[Any]:
        while self._calls and self.is_open():  # joblib would deadlock if this waited
            yield self._calls.popleft()

    def _call(self, task: Task) -> Any:
        raise NotImplementedError

    def _report(self, answer: Any) -> Report:
        raise NotImplementedError


class _InThreads(_JoblibPool):
    """Fits in this process. Nothing is pickled."""

    def __init__(self, job: Job, backend: Any, n_jobs: int) -> None:
        self._job, self._idle_workers = job, queue.LifoQueue[Worker]()
        super().__init__(backend, n_jobs)

    def _call(self, task: Task) -> Any:
        return joblib.delayed(self._run)(task)

    def _run(self, task: Task) -> Report:
        start = time.monotonic()
        try:
            worker = self._idle_workers.get_nowait()
        except queue.Empty:
            worker = Worker(self._job)
        with self._job.settings():
            outcomes = worker.run(task)
            while self.is_open() and (outcome := next(outcomes, None)):
                self.news.put(Report(task.id, [outcome], done=False))
        self._idle_workers.put(worker)
        return Report(task.id, [], done=True, seconds=time.monotonic() - start)

    def _report(self, answer: Report) -> Report:
        return answer


class _Elsewhere(_JoblibPool):
    """Fits in child processes of the backend's workers. Each task brings the job, as it may be a worker's first."""

    def __init__(self, job: Job, backend: Any, n_jobs: int) -> None:
        self._packed, self._search = PackedJob(job), uuid.uuid4().hex
        # As arrays, which joblib's backends know how to send only once.
        self._parts = [np.frombuffer(part, np.uint8) for part in self._packed.parts]
        super().__init__(backend, n_jobs)

    def _call(self, task: Task) -> Any:
        order = Order.of(task, self._packed, None)
        return joblib.delayed(_run_as_guest)(task.id, self._search, order, *self._parts)

    def _report(self, answer: _Answer) -> Report:
        if answer is None:
            raise KeyboardInterrupt
        task, outcomes, seconds = answer
        return Report(task, [self._packed.unpack(one) for one in outcomes], done=True, seconds=seconds)


def _run_as_guest(task: int, search: str, order: Order, *parts: Any) -> _Answer:
    visit = guest.begin(search, parts, lambda visit: time.monotonic() - visit.last_active < _QUIET_SECONDS)
    with suppress(KeyboardInterrupt):  # from a fit. It might close this worker.
        return task, *visit.run(order, lambda: True)
    return None
