"""Hand tasks to dask's scheduler, and the job to each worker that turns out to need it."""

import asyncio
import inspect
import logging
import pickle
import time
import uuid
from collections.abc import Coroutine, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tuner_core import Job, PackedJob, Report, SearchError, Task
from tuner_plugins.backends import dask_entry
from tuner_plugins.backends.dask_census import Census
from tuner_plugins.backends.guest import Order
from tuner_plugins.backends.threaded import ThreadedPool

logger = logging.getLogger("tuner_core")

_POLL = 0.25
_PATIENCE = 2.0  # seconds to wait for a worker, which someone else's task may keep from answering
_FIRST_IMPORT = 15.0
_FIRST_REPORT = 4.0


class ClusterPool(ThreadedPool):
    """Each task is a coroutine on the client's loop. No task is tied to a worker, and none depends on the data.

    dask would keep dependent tasks near the data, and drop the copies of it between rounds. So a worker that lacks the
    job says so, and is sent it once.
    """

    def __init__(self, client: Any, job: Job, census: Census, idle_seconds: float) -> None:
        super().__init__()
        self._client, self._census = client, census
        self._idle_seconds, self._fit_timeout = idle_seconds, job.fit_timeout
        self._packed, self._search, self._versions = PackedJob(job), uuid.uuid4().hex, dask_entry.versions()
        self._source = inspect.getsource(dask_entry)
        self._coroutines: set[asyncio.Task[None]] = set()
        self._submitted: dict[str, tuple[float, asyncio.Future[str]]] = {}  # when, and a way to say where it is to move
        self._set_ups: dict[str, asyncio.Task[None]] = {}
        self._leases: list[Any] = []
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
        order = Order(self._search, self._packed.pack(task), list(task.cells()), self._fit_timeout)
        self._client.loop.asyncio_loop.call_soon_threadsafe(self._spawn, self._run(task.id, pickle.dumps(order)))

    def collect(self) -> Iterator[Report]:
        """Yield the reports that have arrived, or say that none ever will."""
        yield from super().collect()
        self._census.check()

    def close(self) -> None:
        """Release everything, upon which each worker stops its fits."""
        self.closed.set()
        with suppress(Exception):  # the scheduler may be gone
            self._client.sync(self._close, callback_timeout=_PATIENCE)

    async def _start(self) -> None:
        await self._census.update()
        if workers := list(self._census.threads):
            checks = [self._spawn(self._check(worker)) for worker in workers]
            await asyncio.wait(checks, timeout=_FIRST_IMPORT, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait(checks, timeout=_PATIENCE)  # no more, since each task checks too
            for check in checks:
                if check.done():
                    check.result()
        for worker in workers:
            self._set_up(worker)
        self._opened = time.monotonic()
        self._spawn(self._watch())

    async def _check(self, worker: str) -> None:
        with suppress(OSError, KeyError):  # it has just gone
            call = partial(eval, *self._call("objection"))
            objections = await self._client.run(call, workers=[worker], on_error="ignore")
            self._hear({"worker": worker, "objection": objections[worker]})

    async def _close(self) -> None:
        for coroutine in self._coroutines:
            coroutine.cancel()
        await asyncio.gather(*self._coroutines, return_exceptions=True)
        for future in filter(None, (*self._leases, self._data)):
            future.release()

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(running: asyncio.Task[None]) -> None:
            self._coroutines.discard(running)
            if not running.cancelled() and isinstance(error := running.exception(), Exception):
                self.news.put(error)

        running = asyncio.ensure_future(coroutine)
        self._coroutines.add(running)
        running.add_done_callback(ended)
        return running

    async def _run(self, task: int, order: bytes) -> None:
        answer = await self._run_anywhere(order)
        while answer and "outcomes" not in answer:
            if answer.get("interrupted"):
                return self.news.put(KeyboardInterrupt())
            if self._hear(answer):
                await asyncio.wait([self._set_up(answer["worker"])], timeout=_PATIENCE)
            else:
                await asyncio.sleep(_POLL)
            answer = await self._run_anywhere(order)
        outcomes, seconds = answer.get("outcomes", ([], None))  # the engine plans a lost task again
        self._has_outcomes |= bool(outcomes)
        self.news.put(Report(task, [self._packed.unpack(one) for one in outcomes], done=True, seconds=seconds))

    async def _run_anywhere(self, order: bytes) -> dict[str, Any]:
        """Return a worker's answer, or nothing if the task was lost."""
        preferred = list(self._census.threads) if self._census.unfit else []
        while True:
            future = self._submit(
                "tuner", preferred, self._call("run", order), resources=self._census.resources or None
            )
            answer, move = asyncio.ensure_future(_answer_to(future)), asyncio.Future[str]()
            self._submitted[future.key] = time.monotonic(), move
            try:
                either: list[asyncio.Future[Any]] = [answer, move]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if answer.done() or future.done():
                    return await answer
                preferred = [move.result()]
            finally:
                del self._submitted[future.key]
                answer.cancel()
                future.release()

    def _set_up(self, worker: str) -> asyncio.Task[None]:
        if worker not in self._set_ups or self._set_ups[worker].done():
            self._set_ups[worker] = self._spawn(self._send_job(worker))
        return self._set_ups[worker]

    async def _send_job(self, worker: str) -> None:
        async with self._scattering:  # once, and again only if every copy has been lost
            if self._data is None or self._data.status != "finished":
                parts = tuple(np.frombuffer(part, np.uint8) for part in self._packed.parts)
                try:
                    (self._data,) = await self._client.scatter([parts], hash=False, direct=False, timeout=_PATIENCE)
                except (TimeoutError, OSError):  # the workers have gone again
                    return
        lease = self._submit("tuner_job", [worker], self._call("set_up", self._search, self._data, self._idle_seconds))
        self._leases.append(lease)
        self._hear(await _answer_to(lease))

    def _call(self, function: str, *arguments: Any) -> tuple[str, dict[str, Any]]:
        """Return the arguments with which `eval` calls a function of `dask_entry`."""
        names = {"source": self._source, "arguments": [self._versions, *arguments]}
        return f"exec(source, globals()) or {function}(*arguments)", names

    def _submit(self, name: str, preferred: list[str], call: tuple[str, dict[str, Any]], **options: Any) -> Any:
        if preferred:  # as something has waited for this already, it goes first
            options |= {"workers": preferred, "allow_other_workers": True, "priority": 1 if name == "tuner" else 2}
        return self._client.submit(eval, *call, key=f"{name}-{uuid.uuid4().hex}", **options)

    def _hear(self, answer: Mapping[str, Any]) -> bool:
        """Tell whether the worker that answered can take part. Until there are outcomes, it is an error if not."""
        if objection := answer.get("objection"):
            message = f"The dask worker {answer['worker']} can't take part. {objection}"
            if not self._has_outcomes:
                raise SearchError(message)
            if answer["worker"] not in self._census.unfit:
                self._census.unfit.add(answer["worker"])
                logger.warning("The search goes on without a worker. %s", message)
        return answer.get("worker") not in self._census.unfit

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL * max(1, len(self._census.threads) / 100))  # a long list costs the scheduler time
            with suppress(Exception):  # `collect` decides when to give up
                await self._census.update()
                await self._move_stuck_tasks()

    async def _move_stuck_tasks(self) -> None:
        """Give idle threads the tasks that wait on a busy or paused worker. dask leaves some where they are."""
        old = {key for key, (since, _) in self._submitted.items() if time.monotonic() - since > _POLL}
        if not old:
            return
        threads, assigned = self._census.threads, await self._client.processing()
        idle = [worker for worker, count in threads.items() for _ in range(count - len(assigned.get(worker, ())))]
        stuck = {key for worker, keys in assigned.items() if len(keys) > threads.get(worker, 0) for key in keys} & old
        if not (idle and stuck):
            return
        with suppress(TimeoutError):
            running = await asyncio.wait_for(self._client.call_stack(keys=list(stuck)), _PATIENCE)
            stuck -= {key for keys in running.values() for key in keys}
        for key, worker in zip(stuck & self._submitted.keys(), idle, strict=False):
            self._submitted[key][1].set_result(worker)


async def _answer_to(future: Any) -> dict[str, Any]:
    """Return what a task has returned, or nothing if it was lost with its worker or its data."""
    from distributed import KilledWorker

    # The client fetches several results in one request, so to cancel one wait would cancel others, the user's too.
    waiting = asyncio.ensure_future(future)
    waiting.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio would log an unread error
    try:
        return await asyncio.shield(waiting)  # type: ignore[no-any-return]
    except (KilledWorker, CancelledError):
        return {}
