"""Hand tasks to dask's scheduler, and the job to each worker that turns out to need it."""

import asyncio
import logging
import pickle
import time
import uuid
from collections.abc import Coroutine, Iterator
from typing import Any

import numpy as np

from tuner_core import Job, PackedJob, Report, Task, WorkerError
from tuner_plugins.backends.dask_calls import ANSWER_SECONDS, HIGH_PRIORITY, USUAL_PRIORITY, WorkerCalls
from tuner_plugins.backends.dask_census import Census
from tuner_plugins.backends.dask_entry import Answer
from tuner_plugins.backends.slot import PackedTask
from tuner_plugins.backends.threaded import ThreadedPool

logger = logging.getLogger("tuner_core")

_POLL_SECONDS = 0.25
_FIRST_IMPORT_SECONDS = 15.0  # A worker may need this long to import scikit-learn.
_FIRST_REPORT_SECONDS = 4.0  # After that, it may need this long to start a fitting process.


class ClusterPool(ThreadedPool):
    """Runs each task as a coroutine on the client's event loop.

    The job, which holds the data and the model, isn't an argument of the dask tasks that fit. If it were, dask would
    keep those tasks near it, and drop the copies of it between rounds. Instead, a worker that lacks the job says so,
    and is sent it once.
    """

    def __init__(self, client: Any, job: Job, census: Census, idle_seconds: float) -> None:
        super().__init__()
        self._client = client
        self._census = census
        self._idle_seconds = idle_seconds
        self._fit_timeout = job.fit_timeout
        self._packed_job = PackedJob(job)
        self._search_id = uuid.uuid4().hex
        self._calls = WorkerCalls(client, census)

        self._coroutines: set[asyncio.Task[None]] = set()
        self._set_up_by_worker: dict[str, asyncio.Task[None]] = {}
        self._scattered_job: Any = None  # This is a dask future of the job's parts, once they are on the cluster.
        self._scatter_lock = asyncio.Lock()
        self._has_outcomes = False
        self._start_time = time.monotonic()

    def start(self) -> None:
        """Check the workers that are there, so that a faulty one ends the search before any fit."""
        self._client.sync(self._start)

    @property
    def size(self) -> int:
        """The threads of the workers that could take a task."""
        return sum(self._census.threads.values())

    @property
    def backlog(self) -> int:
        """Tasks to submit beyond `size`. An adaptive cluster grows only if each thread has seconds of work waiting."""
        size = self.size
        seconds_since_start = time.monotonic() - self._start_time
        is_starting = not self._has_outcomes and seconds_since_start < _FIRST_REPORT_SECONDS
        if size and is_starting:
            # The engine keeps its tasks tiny until it has timed one, so a long backlog would be full of tiny tasks.
            return size
        return 8 * size + 32

    def submit(self, task: Task) -> None:
        """Hand a task to the event loop."""
        packed_task = PackedTask.of(task, self._packed_job, self._fit_timeout)
        request = pickle.dumps((self._search_id, packed_task))
        # A task without units may be a probe. It goes first, since outcomes don't count until the probe has run.
        priority = USUAL_PRIORITY if task.units else HIGH_PRIORITY
        coroutine = self._run(task.id, request, priority)
        self._client.loop.asyncio_loop.call_soon_threadsafe(self._schedule, coroutine)

    def collect(self) -> Iterator[Report]:
        """Yield the reports that have arrived, and raise SearchError if no more ever will."""
        yield from super().collect()
        self._census.check()

    def close(self) -> None:
        """Release everything, upon which each worker stops its fits."""
        self.closed.set()
        try:
            self._client.sync(self._close, callback_timeout=ANSWER_SECONDS)
        except Exception:
            # Without its scheduler, dask may raise anything. That must not hide the search's result or its own error.
            logger.debug("The search's dask tasks couldn't be released.", exc_info=True)

    async def _start(self) -> None:
        await self._census.update()
        workers = list(self._census.threads)
        if workers:
            await self._check_workers(workers)
        for worker in workers:
            self._set_up(worker)
        self._start_time = time.monotonic()
        self._schedule(self._watch())

    async def _check_workers(self, workers: list[str]) -> None:
        """Raise WorkerError if a worker has other versions. Slow ones aren't waited for, since each task checks too."""
        checks = [self._schedule(self._check_worker(worker)) for worker in workers]
        # The first answer is waited for long. The others then get only a little more time.
        await asyncio.wait(checks, timeout=_FIRST_IMPORT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(checks, timeout=ANSWER_SECONDS)
        for check in checks:
            if check.done():
                check.result()

    async def _check_worker(self, worker: str) -> None:
        answer = await self._calls.check_versions(worker)
        self._handle_any_error(answer)

    async def _close(self) -> None:
        for coroutine in self._coroutines:
            coroutine.cancel()
        await asyncio.gather(*self._coroutines, return_exceptions=True)
        self._calls.release()
        if self._scattered_job is not None:
            self._scattered_job.release()

    def _schedule(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a coroutine on the event loop until it ends or the pool closes. Its error reaches the driver."""
        running = asyncio.ensure_future(coroutine)
        self._coroutines.add(running)
        running.add_done_callback(self._on_coroutine_done)
        return running

    def _on_coroutine_done(self, coroutine: asyncio.Task[None]) -> None:
        self._coroutines.discard(coroutine)
        if coroutine.cancelled():
            return
        error = coroutine.exception()
        if isinstance(error, Exception):
            self.messages.put(error)

    async def _run(self, task_id: int, request: bytes, priority: int) -> None:
        """Submit a task until it meets a worker that has the job, and report on it.

        An empty answer means that the task was lost. One that only names the worker means that it lacks the job.
        """
        answer = await self._calls.run(request, priority)
        while answer and "outcomes" not in answer:
            if answer.get("interrupted"):
                self.messages.put(KeyboardInterrupt())
                return
            self._handle_any_error(answer)
            worker = answer["worker"]
            if worker in self._census.excluded:
                await asyncio.sleep(_POLL_SECONDS)
            else:
                await asyncio.wait([self._set_up(worker)], timeout=ANSWER_SECONDS)
            answer = await self._calls.run(request, priority)

        # A lost task is reported without outcomes, and the engine plans its cells again.
        packed_outcomes, seconds = answer.get("outcomes", ([], None))
        if packed_outcomes:
            self._has_outcomes = True
        outcomes = [self._packed_job.unpack(packed) for packed in packed_outcomes]
        self.messages.put(Report(task_id, outcomes, done=True, seconds=seconds))

    def _set_up(self, worker: str) -> asyncio.Task[None]:
        """Begin to send a worker the job, unless that is under way. Return the coroutine that does so."""
        sending = self._set_up_by_worker.get(worker)
        if sending is None or sending.done():
            sending = self._schedule(self._send_job(worker))
            self._set_up_by_worker[worker] = sending
        return sending

    async def _send_job(self, worker: str) -> None:
        # The job leaves the driver once, and again only if every copy of it has been lost.
        async with self._scatter_lock:
            if self._scattered_job is None or self._scattered_job.status != "finished":
                parts = tuple(np.frombuffer(part, np.uint8) for part in self._packed_job.parts)
                try:
                    futures = await self._client.scatter([parts], hash=False, direct=False, timeout=ANSWER_SECONDS)
                except (TimeoutError, OSError):  # The workers have gone again.
                    return
                (self._scattered_job,) = futures
        answer = await self._calls.set_up(worker, self._search_id, self._scattered_job, self._idle_seconds)
        self._handle_any_error(answer)

    def _handle_any_error(self, answer: Answer) -> None:
        """If a worker says that it can't take part, exclude it, or raise WorkerError if no outcome has arrived yet."""
        error = answer.get("error")
        if not error:
            return
        worker = answer["worker"]
        message = f"The dask worker {worker} can't take part. {error}"
        if not self._has_outcomes:
            raise WorkerError(message)
        if worker not in self._census.excluded:
            self._census.excluded.add(worker)
            logger.warning("The search goes on without a worker. %s", message)

    async def _watch(self) -> None:
        """Keep the count of workers up to date, and move stuck tasks, until the pool closes."""
        while True:
            # A long list of workers costs the scheduler time, so beyond a hundred it is asked less often.
            slowdown = max(1, len(self._census.threads) / 100)
            await asyncio.sleep(_POLL_SECONDS * slowdown)
            try:
                await self._census.update()
                await self._calls.move_stuck_tasks()
            except Exception:
                # dask may raise anything while a scheduler or a worker is away. `collect` decides when to give up.
                logger.debug("The dask cluster couldn't be asked for its workers and tasks.", exc_info=True)
