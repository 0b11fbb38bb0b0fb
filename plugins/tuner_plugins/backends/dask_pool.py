"""Hand tasks to dask's scheduler, and the job to each worker that turns out to need it."""

import asyncio
import logging
import pickle
import time
import uuid
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from tuner_core import Job, PackedJob, Report, Task, WorkerError
from tuner_plugins.backends.dask_calls import PATIENCE, Answer, Calls
from tuner_plugins.backends.dask_census import Census
from tuner_plugins.backends.slot import Order
from tuner_plugins.backends.threaded import ThreadedPool

logger = logging.getLogger("tuner_core")

_POLL = 0.25
_FIRST_IMPORT = 15.0  # seconds that a worker may need to import scikit-learn...
_FIRST_REPORT = 4.0  # ...and then to start a fitting process


class ClusterPool(ThreadedPool):
    """Each task is a coroutine on the client's loop. None depends on the data.

    dask would keep dependent tasks near the data, and drop the copies of it between rounds. So a worker that lacks the
    job says so, and is sent it once.
    """

    def __init__(self, client: Any, job: Job, census: Census, idle_seconds: float) -> None:
        super().__init__()
        self._client, self._census = client, census
        self._idle_seconds, self._fit_timeout = idle_seconds, job.fit_timeout
        self._packed, self._search, self._calls = PackedJob(job), uuid.uuid4().hex, Calls(client, census)
        self._coroutines: set[asyncio.Task[None]] = set()
        self._set_ups: dict[str, asyncio.Task[None]] = {}
        self._data: Any = None
        self._scattering = asyncio.Lock()
        self._has_outcomes, self._opened = False, time.monotonic()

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
        if size and not self._has_outcomes and time.monotonic() - self._opened < _FIRST_REPORT:
            return size  # small fits aren't batched until the first has been timed
        return 8 * size + 32

    def submit(self, task: Task) -> None:
        """Take a task."""
        order = self._search, Order.of(task, self._packed, self._fit_timeout)
        priority = 0 if task.units else 1  # outcomes may be waiting for a probe, so it goes ahead of the backlog
        running = self._run(task.id, pickle.dumps(order), priority)
        self._client.loop.asyncio_loop.call_soon_threadsafe(self._spawn, running)

    def collect(self) -> Iterator[Report]:
        """Yield the reports that have arrived, or say that none ever will."""
        yield from super().collect()
        self._census.check()

    def close(self) -> None:
        """Release everything, upon which each worker stops its fits."""
        self.closed.set()
        with suppress(Exception):  # the scheduler may be gone
            self._client.sync(self._close, callback_timeout=PATIENCE)

    async def _start(self) -> None:
        await self._census.update()
        if workers := list(self._census.threads):
            checks = [self._spawn(self._check(worker)) for worker in workers]
            await asyncio.wait(checks, timeout=_FIRST_IMPORT, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait(checks, timeout=PATIENCE)  # no more, since each task checks too
            for check in checks:
                if check.done():
                    check.result()
        for worker in workers:
            self._set_up(worker)
        self._opened = time.monotonic()
        self._spawn(self._watch())

    async def _check(self, worker: str) -> None:
        self._hear(await self._calls.check(worker))

    async def _close(self) -> None:
        for coroutine in self._coroutines:
            coroutine.cancel()
        await asyncio.gather(*self._coroutines, return_exceptions=True)
        self._calls.release()
        if self._data is not None:
            self._data.release()

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(running: asyncio.Task[None]) -> None:
            self._coroutines.discard(running)
            if not running.cancelled() and isinstance(error := running.exception(), Exception):
                self.news.put(error)

        running = asyncio.ensure_future(coroutine)
        self._coroutines.add(running)
        running.add_done_callback(ended)
        return running

    async def _run(self, task: int, order: bytes, priority: int) -> None:
        """Submit a task until it meets a worker that has the job, and report on it."""
        answer = await self._calls.run(order, priority)
        while answer and "outcomes" not in answer:
            if answer.get("interrupted"):
                return self.news.put(KeyboardInterrupt())
            if self._hear(answer):
                await asyncio.wait([self._set_up(answer["worker"])], timeout=PATIENCE)
            else:
                await asyncio.sleep(_POLL)
            answer = await self._calls.run(order, priority)
        outcomes, seconds = answer.get("outcomes", ([], None))  # the engine plans a lost task again
        self._has_outcomes |= bool(outcomes)
        self.news.put(Report(task, [self._packed.unpack(one) for one in outcomes], done=True, seconds=seconds))

    def _set_up(self, worker: str) -> asyncio.Task[None]:
        if worker not in self._set_ups or self._set_ups[worker].done():
            self._set_ups[worker] = self._spawn(self._send_job(worker))
        return self._set_ups[worker]

    async def _send_job(self, worker: str) -> None:
        async with self._scattering:  # once, and again only if every copy has been lost
            if self._data is None or self._data.status != "finished":
                parts = tuple(np.frombuffer(part, np.uint8) for part in self._packed.parts)
                try:
                    (self._data,) = await self._client.scatter([parts], hash=False, direct=False, timeout=PATIENCE)
                except (TimeoutError, OSError):  # the workers have gone again
                    return
        self._hear(await self._calls.set_up(worker, self._search, self._data, self._idle_seconds))

    def _hear(self, answer: Answer) -> bool:
        """Tell whether the worker that answered can take part. Until there are outcomes, it is an error if not."""
        if objection := answer.get("objection"):
            message = f"The dask worker {answer['worker']} can't take part. {objection}"
            if not self._has_outcomes:
                raise WorkerError(message)
            if answer["worker"] not in self._census.unfit:
                self._census.unfit.add(answer["worker"])
                logger.warning("The search goes on without a worker. %s", message)
        return answer.get("worker") not in self._census.unfit

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL * max(1, len(self._census.threads) / 100))  # a long list costs the scheduler time
            with suppress(Exception):  # `collect` decides when to give up
                await self._census.update()
                await self._calls.move_stuck_tasks()
