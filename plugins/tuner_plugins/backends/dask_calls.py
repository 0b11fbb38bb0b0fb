"""Call the functions of `dask_entry` on a cluster's workers, from the client's loop."""

import asyncio
import inspect
import time
import uuid
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from tuner_plugins.backends import dask_entry
from tuner_plugins.backends.dask_census import Census

Answer = dict[str, Any]  # empty if the call was lost

PATIENCE = 2.0  # seconds to wait for a worker, which someone else's task may keep from answering
_SETTLED = 0.25  # seconds after which a task that hasn't begun may be stuck


class Calls:
    """Submits one search's dask tasks. None is tied to a worker: at most it prefers one."""

    def __init__(self, client: Any, census: Census) -> None:
        self._client, self._census = client, census
        self._source, self._versions = inspect.getsource(dask_entry), dask_entry.versions()
        self._submitted: dict[str, tuple[float, asyncio.Future[str]]] = {}  # when, and a way to say where it is to move
        self._held: list[Any] = []

    async def check(self, worker: str) -> Answer:
        """Ask a worker for any objection. That needs none of its threads."""
        with suppress(OSError, KeyError):  # it has just gone
            call = partial(eval, *self._eval_arguments("objection"))
            objections = await self._client.run(call, workers=[worker], on_error="ignore")
            return {"worker": worker, "objection": objections[worker]}
        return {}

    async def set_up(self, worker: str, *arguments: Any) -> Answer:
        """Give a worker the job, which it keeps until `release`."""
        self._held.append(future := self._submit("tuner_job", "set_up", arguments, [worker], priority=2))
        return await _answer_to(future)

    async def run(self, order: bytes, priority: int) -> Answer:
        """Run a task wherever dask puts it."""
        preferred = list(self._census.threads) if self._census.unfit else []
        resources = self._census.resources or None
        while True:
            future = self._submit("tuner", "run", (order,), preferred, priority=priority, resources=resources)
            answer, move = asyncio.ensure_future(_answer_to(future)), asyncio.Future[str]()
            self._submitted[future.key] = time.monotonic(), move
            try:
                either: list[asyncio.Future[Any]] = [answer, move]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if answer.done() or future.done():
                    return await answer
                preferred, priority = [move.result()], 1
            finally:
                del self._submitted[future.key]
                answer.cancel()
                future.release()

    async def move_stuck_tasks(self) -> None:
        """Give idle threads the tasks that wait on a busy or paused worker. dask leaves some where they are."""
        old = {key for key, (since, _) in self._submitted.items() if time.monotonic() - since > _SETTLED}
        if not old:
            return
        threads, assigned = self._census.threads, await self._client.processing()
        idle = [worker for worker, count in threads.items() for _ in range(count - len(assigned.get(worker, ())))]
        stuck = {key for worker, keys in assigned.items() if len(keys) > threads.get(worker, 0) for key in keys} & old
        if not (idle and stuck):
            return
        with suppress(TimeoutError):
            running = await asyncio.wait_for(self._client.call_stack(keys=list(stuck)), PATIENCE)
            stuck -= {key for keys in running.values() for key in keys}
        for key, worker in zip(stuck & self._submitted.keys(), idle, strict=False):
            self._submitted[key][1].set_result(worker)

    def release(self) -> None:
        """Let the workers drop the job."""
        for future in self._held:
            future.release()

    def _submit(self, name: str, function: str, arguments: Any, preferred: list[str], **options: Any) -> Any:
        if preferred:
            options |= {"workers": preferred, "allow_other_workers": True}
        key = f"{name}-{uuid.uuid4().hex}"
        return self._client.submit(eval, *self._eval_arguments(function, *arguments), key=key, **options)

    def _eval_arguments(self, function: str, *arguments: Any) -> tuple[str, dict[str, Any]]:
        names = {"source": self._source, "arguments": [self._versions, *arguments]}
        return f"exec(source, globals()) or {function}(*arguments)", names


async def _answer_to(future: Any) -> Answer:
    from distributed import KilledWorker

    # The client fetches several results in one request, so to cancel one wait would cancel others, the user's too.
    waiting = asyncio.ensure_future(future)
    waiting.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio would log an unread error
    try:
        return await asyncio.shield(waiting)  # type: ignore[no-any-return]
    except (KilledWorker, CancelledError):  # it was lost with its worker or its data
        return {}
