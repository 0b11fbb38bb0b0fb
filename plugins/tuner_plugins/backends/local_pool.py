"""Fits in worker processes on this machine, which are kept from one search to the next."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tuner_core import Job, PackedJob, Pool, Report, Task, WorkerError
from tuner_plugins.backends import idle
from tuner_plugins.backends.job_file import JobFile
from tuner_plugins.backends.slot import PackedTask, Slot
from tuner_plugins.backends.threaded import ThreadedPool

_FIRST_SLOTS = 8  # More are started only when there are tasks for them.


@contextmanager
def local_pool(job: Job, size: int, idle_seconds: float) -> Iterator[Pool]:
    """Return a pool of which one process is ready. Raise WorkerError if the job can't get there."""
    with ExitStack() as stack:
        try:
            pool = _LocalPool(PackedJob(job), size, job.fit_timeout, idle_seconds)
            stack.enter_context(pool.started())
        except OSError as error:
            raise WorkerError(f"No worker process can be started: {error}.") from error
        yield pool


class _LocalPool(ThreadedPool):
    """Has a thread for each slot. The threads take tasks from one queue, in which None tells a thread to end."""

    def __init__(self, packed_job: PackedJob, size: int, fit_timeout: float | None, idle_seconds: float) -> None:
        super().__init__()
        self.size = size
        self._packed_job = packed_job
        self._fit_timeout = fit_timeout
        self._idle_seconds = idle_seconds
        self._file = JobFile(packed_job.parts)
        self._tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._is_any_ready = threading.Event()
        self._n_submitted = 0
        self._has_failed = False

    @contextmanager
    def started(self) -> Iterator[None]:
        """Wait for the first process. At the end, kill those that are at work and keep the others."""
        try:
            self._add_slots_up_to(_FIRST_SLOTS)
            while not self._is_any_ready.wait(0.02):
                if not self.messages.empty():
                    list(self.collect())  # This raises a thread's error.
            yield
        except BaseException:
            self._has_failed = True
            raise
        finally:
            self.closed.set()
            for _ in self._threads:
                self._tasks.put(None)
            for thread in self._threads:
                thread.join()
            del self._file  # This frees the temporary file, even if an error's traceback keeps the pool alive.

    def submit(self, task: Task) -> None:
        """Queue a task, and add a slot if there is room and more tasks were submitted than there are slots."""
        self._tasks.put(task)
        self._n_submitted += 1
        self._add_slots_up_to(self._n_submitted)

    def _add_slots_up_to(self, total: int) -> None:
        while len(self._threads) < min(total, self.size):
            self._threads.append(self.spawn(self._serve))

    def _serve(self) -> None:
        """Feed one process with tasks until the pool closes."""
        slot = idle.slots().take(self._file)
        try:
            while self.is_open() and slot.load(self._file, self.is_open):
                self._is_any_ready.set()
                task = self._tasks.get()
                if task is None:
                    return
                self._run(slot, task)
            has_loaded_job = slot.file is not None
            if self._has_failed and not has_loaded_job:  # The load may hang, so this process isn't kept.
                slot.kill()
        finally:
            slot.unload()
            idle.slots().keep(slot, self._idle_seconds)

    def _run(self, slot: Slot, task: Task) -> None:
        """Run a task in a slot, and report each outcome as it comes."""
        # The process may have died while it waited for the task, and `load` then starts another.
        if not self.is_open() or not slot.load(self._file, self.is_open):
            return

        start = time.monotonic()
        packed_task = PackedTask.of(task, self._packed_job, self._fit_timeout)
        for packed_outcome in slot.run(packed_task, self.is_open):
            outcome = self._packed_job.unpack(packed_outcome)
            self.messages.put(Report(task.id, [outcome], done=False))
        seconds = time.monotonic() - start
        self.messages.put(Report(task.id, [], done=True, seconds=seconds))
