"""Call the functions of `dask_entry.py` on a cluster's workers, from the client's event loop."""

import asyncio
import inspect
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tuner_plugins.backends import dask_entry
from tuner_plugins.backends.dask_census import Census
from tuner_plugins.backends.dask_entry import Answer

ANSWER_SECONDS = 2.0  # A worker is waited for no longer, since someone else's task may keep it from answering.
_STUCK_SECONDS = 0.25  # A task that hasn't begun after this long may be stuck.

# dask runs the task with the highest priority first.
USUAL_PRIORITY = 0
HIGH_PRIORITY = 1
_SET_UP_PRIORITY = 2


class _Submission(NamedTuple):
    """When a dask task was submitted. To move it, set the result of `move_to` to a worker's address."""

    since: float
    move_to: asyncio.Future[str]


class WorkerCalls:
    """Submits one search's dask tasks. None is tied to a worker: at most it prefers one.

    A call that is lost with its worker gives an empty answer.
    """

    def __init__(self, client: Any, census: Census) -> None:
        self._client = client
        self._census = census
        self._source = inspect.getsource(dask_entry)
        self._versions = dask_entry.versions()
        self._submissions: dict[str, _Submission] = {}
        self._set_up_futures: list[Any] = []

    async def check_versions(self, worker: str) -> Answer:
        """Ask a worker whether it has the driver's versions. That needs none of its threads."""
        with suppress(OSError, KeyError):  # The worker has just gone.
            call = partial(eval, *self._eval_arguments("version_error"))
            error_by_worker = await self._client.run(call, workers=[worker], on_error="ignore")
            return {"worker": worker, "error": error_by_worker[worker]}
        return {}

    async def set_up(self, worker: str, *arguments: Any) -> Answer:
        """Give a worker the job, which it keeps until `release`. The arguments are for `dask_entry.set_up`."""
        future = self._submit("tuner_job", "set_up", arguments, [worker], priority=_SET_UP_PRIORITY)
        self._set_up_futures.append(future)
        return await _answer_to(future)

    async def run(self, request: bytes, priority: int) -> Answer:
        """Run a task wherever dask puts it, and submit it again whenever `move_stuck_tasks` names another worker."""
        preferred = []
        if self._census.excluded:  # dask doesn't know that some workers can't take part, so it is told which can.
            preferred = list(self._census.threads.keys())
        resources = self._census.resources or None

        while True:
            future = self._submit("tuner", "run", (request,), preferred, priority=priority, resources=resources)
            answer = asyncio.ensure_future(_answer_to(future))
            move_to = asyncio.Future[str]()
            self._submissions[future.key] = _Submission(time.monotonic(), move_to)
            try:
                either: list[asyncio.Future[Any]] = [answer, move_to]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if answer.done() or future.done():
                    return await answer
                preferred = [move_to.result()]
                priority = HIGH_PRIORITY
            finally:
                del self._submissions[future.key]
                answer.cancel()
                future.release()

    async def move_stuck_tasks(self) -> None:
        """Give idle threads the tasks that wait on a busy or paused worker. dask leaves some where they are."""
        now = time.monotonic()
        old_keys = set()
        for key, submission in self._submissions.items():
            seconds_waited = now - submission.since
            if seconds_waited > _STUCK_SECONDS:
                old_keys.add(key)
        if not old_keys:
            return

        threads = self._census.threads
        keys_by_worker = await self._client.processing()
        idle_threads = _idle_threads(threads, keys_by_worker)
        stuck = _keys_on_overloaded_workers(threads, keys_by_worker) & old_keys
        if not idle_threads or not stuck:
            return

        # A task that has begun is not moved. Only such a task has a call stack.
        with suppress(TimeoutError):
            stacks_by_worker = await asyncio.wait_for(self._client.call_stack(keys=list(stuck)), ANSWER_SECONDS)
            for running_keys in stacks_by_worker.values():
                stuck.difference_update(running_keys)

        unanswered = stuck & self._submissions.keys()
        for key, worker in zip(unanswered, idle_threads, strict=False):
            self._submissions[key].move_to.set_result(worker)

    def release(self) -> None:
        """Let the workers drop the job."""
        for future in self._set_up_futures:
            future.release()

    def _submit(self, prefix: str, function: str, arguments: Any, preferred: list[str], **options: Any) -> Any:
        if preferred:
            options["workers"] = preferred
            options["allow_other_workers"] = True
        key = f"{prefix}-{uuid.uuid4().hex}"
        expression, namespace = self._eval_arguments(function, *arguments)
        return self._client.submit(eval, expression, namespace, key=key, **options)

    def _eval_arguments(self, function: str, *arguments: Any) -> tuple[str, dict[str, Any]]:
        """Return an expression and its globals, by which `eval` runs `dask_entry.py` from text and calls a function.

        The function gets the driver's versions first, and then `arguments`.
        """
        # `eval` takes a single expression. `exec` returns None, so the value of this one is that of the call.
        expression = f"exec(source, globals()) or {function}(*arguments)"
        namespace = {"source": self._source, "arguments": [self._versions, *arguments]}
        return expression, namespace


def _idle_threads(threads: Mapping[str, int], keys_by_worker: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each worker's address once for each of its threads that has no task."""
    addresses = []
    for worker, n_threads in threads.items():
        n_tasks = len(keys_by_worker.get(worker, ()))
        addresses += [worker] * (n_threads - n_tasks)
    return addresses


def _keys_on_overloaded_workers(threads: Mapping[str, int], keys_by_worker: Mapping[str, Sequence[str]]) -> set[str]:
    """Return the keys of the tasks on each worker that has more of them than usable threads."""
    overloaded_keys: set[str] = set()
    for worker, keys in keys_by_worker.items():
        if len(keys) > threads.get(worker, 0):
            overloaded_keys.update(keys)
    return overloaded_keys


async def _answer_to(future: Any) -> Answer:
    from distributed import KilledWorker

    # The wait is shielded from being cancelled. The client fetches several results in one request, so to cancel one
    # wait would cancel others, the user's too.
    waiting = asyncio.ensure_future(future)
    waiting.add_done_callback(_read_any_error)
    try:
        answer: Answer = await asyncio.shield(waiting)
    except (KilledWorker, CancelledError):  # The task was lost with its worker or its data.
        return {}
    return answer


def _read_any_error(future: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging the error of a future that nobody waits for any more."""
    if not future.cancelled():
        future.exception()
