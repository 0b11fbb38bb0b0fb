"""Send tasks through `joblib.Parallel`, to a backend that the user has chosen with `joblib.parallel_config`."""

import queue
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np

from tuner_core import Job, PackedJob, Pool, Report, Task, Worker
from tuner_plugins.backends import remote
from tuner_plugins.backends.slot import PackedTask
from tuner_plugins.backends.threaded import ThreadedPool

# joblib doesn't tell a worker that a search has ended, so this long without a task counts as that.
_QUIET_SECONDS = 5.0

# A remote worker returns a task's id, its packed outcomes and its seconds, or None if a fit raised KeyboardInterrupt.
_Answer = tuple[int, list[bytes], float] | None


@contextmanager
def joblib_pool(job: Job, backend: Any, n_jobs: int) -> Iterator[Pool]:
    """Return a pool on one of joblib's backends."""
    if job.fit_timeout:
        raise ValueError(
            f"joblib's {type(backend).__name__} can't stop a fit, so it can't enforce fit_timeout: "
            'leave the joblib.parallel_config block, or use backend="dask".'
        )
    shares_memory = getattr(backend, "supports_sharedmem", False)
    pool_class = _InThreads if shares_memory else _OnRemoteWorkers
    pool = pool_class(job, backend, n_jobs)

    is_interrupted = False
    try:
        yield pool
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        pool.close(wait=not is_interrupted)


class _Parallel(joblib.Parallel):  # type: ignore[misc]
    """Always uses its backend. With only one worker, plain `Parallel` would run the calls in this process instead."""

    def _effective_n_jobs(self) -> int:
        return max(2, int(super()._effective_n_jobs()))


class _JoblibPool(ThreadedPool):
    """Feeds tasks to `joblib.Parallel`, from a thread of its own.

    `Parallel` takes an iterable of calls, while a search submits tasks as it goes. So the thread calls `Parallel` with
    an iterator that ends as soon as no call is waiting, and calls it again when new ones arrive.
    """

    def __init__(self, backend: Any, n_jobs: int) -> None:
        super().__init__()
        self.size = max(1, int(backend.effective_n_jobs(n_jobs)))
        self.backlog = 2 * self.size  # The engine may queue this many tasks here, beyond one for each worker.
        self._backend = backend
        self._n_jobs = n_jobs
        self._calls: deque[Any] = deque()
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._n_unfinished = 0
        self._thread = self.spawn(self._feed_joblib)

    def submit(self, task: Task) -> None:
        """Queue a task. It is handed over at the next `collect`, so that those of one round go together."""
        self._calls.append(self._call(task))
        self._n_unfinished += 1

    def collect(self) -> Iterator[Report]:
        """Yield the reports that have arrived."""
        self._wake_ups.put(None)
        for report in super().collect():
            if report.done:
                self._n_unfinished -= 1
            yield report

    def close(self, wait: bool) -> None:
        """Hand over no more tasks. Those that have begun can't be stopped, only waited for."""
        self.closed.set()
        self._wake_ups.put(None)
        if wait or not self._n_unfinished:
            self._thread.join()

    def _feed_joblib(self) -> None:
        can_stream = getattr(self._backend, "supports_return_generator", False)
        parallel = _Parallel(
            self._n_jobs,
            backend=self._backend,
            batch_size=1,
            pre_dispatch=self.size,
            return_as="generator_unordered" if can_stream else "list",
        )
        with parallel:
            while self.is_open():
                if not self._calls:
                    self._wake_ups.get()
                    continue
                for answer in parallel(self._waiting_calls()):
                    self.messages.put(self._report(answer))

    def _waiting_calls(self) -> Iterator[Any]:
        while self._calls and self.is_open():  # joblib would deadlock if this waited for more.
            yield self._calls.popleft()

    def _call(self, task: Task) -> Any:
        """Return the delayed call that runs a task."""
        raise NotImplementedError

    def _report(self, answer: Any) -> Report:
        """Return the last report on a task, from what its call has returned."""
        raise NotImplementedError


class _InThreads(_JoblibPool):
    """Fits in this process. Nothing is pickled."""

    def __init__(self, job: Job, backend: Any, n_jobs: int) -> None:
        self._job = job
        self._idle_workers = queue.LifoQueue[Worker]()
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
            while self.is_open():  # `next` runs a fit, so a `for` loop would check only after the fit.
                outcome = next(outcomes, None)
                if outcome is None:
                    break
                self.messages.put(Report(task.id, [outcome], done=False))
        self._idle_workers.put(worker)
        return Report(task.id, [], done=True, seconds=time.monotonic() - start)

    def _report(self, answer: Report) -> Report:
        return answer


class _OnRemoteWorkers(_JoblibPool):
    """Fits in child processes of the backend's workers. Each task brings the job, as it may be a worker's first."""

    def __init__(self, job: Job, backend: Any, n_jobs: int) -> None:
        self._packed_job = PackedJob(job)
        self._search_id = uuid.uuid4().hex
        # The packed job's buffers go as arrays, which joblib's backends know how to send only once.
        self._parts = [np.frombuffer(part, np.uint8) for part in self._packed_job.parts]
        super().__init__(backend, n_jobs)

    def _call(self, task: Task) -> Any:
        packed_task = PackedTask.of(task, self._packed_job, fit_timeout=None)
        return joblib.delayed(_run_on_worker)(task.id, self._search_id, packed_task, *self._parts)

    def _report(self, answer: _Answer) -> Report:
        if answer is None:
            raise KeyboardInterrupt
        task_id, packed_outcomes, seconds = answer
        outcomes = [self._packed_job.unpack(packed) for packed in packed_outcomes]
        return Report(task_id, outcomes, done=True, seconds=seconds)


def _run_on_worker(task_id: int, search_id: str, task: PackedTask, *parts: Any) -> _Answer:
    search = remote.begin_search(search_id, parts, is_running=_was_active_lately)
    try:
        outcomes, seconds = search.run(task, is_wanted=lambda: True)
    except KeyboardInterrupt:  # A fit has raised it. Left uncaught, it might close this worker.
        return None
    return task_id, outcomes, seconds


def _was_active_lately(search: remote.RemoteSearch) -> bool:
    return time.monotonic() - search.last_active < _QUIET_SECONDS
