"""Keep a changing set of dask workers supplied with tasks."""

import logging
import pickle
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tuner_core import Job, Report, SearchError, Task
from tuner_plugins.backends import dask_worker, packing
from tuner_plugins.backends.threaded import ThreadedPool

logger = logging.getLogger("tuner_core")

_POLL = 0.25
_SET_UPS = 4

# An expression, since a function of ours would have to be importable there in order to say that it isn't.
_VERSIONS = """{
    "Python": "%d.%d" % __import__("sys").version_info[:2],
    "scikit-learn": __import__("sklearn").__version__,
    "Tuner": __import__("tuner_core").__version__,
}"""


@dataclass
class _Member:
    """A dask worker's part in the search. It keeps its data and processes for as long as `lease` is held."""

    address: str
    threads: int
    key: str = field(default_factory=lambda: f"tuner-setup-{uuid.uuid4().hex}")
    lease: Any = None
    ready: bool = False
    gone: bool = False


class ClusterPool(ThreadedPool):
    """One slot per thread of each worker. A supervising thread admits the workers that join."""

    def __init__(self, client: Any, job: Job, patience: float) -> None:
        super().__init__()
        self._client, self._job, self._patience = client, job, patience
        self._packed = dask_worker.PackedJob(packing.pack(job))
        self._scattered: Any = None
        self._scatter_lock = threading.Lock()
        self._members: dict[str, _Member] = {}
        self._setbacks: Counter[str] = Counter()
        self._heard = self._staffed = time.monotonic()
        self._begun = False
        self.spawn(self._supervise)

    @property
    def size(self) -> int:
        """The threads of the workers that are ready."""
        return sum(member.threads for member in list(self._members.values()) if member.ready and self._begun)

    def collect(self, wait: float = 0.05) -> Iterator[Report]:
        """Yield the reports that have arrived, or say that none ever will."""
        yield from super().collect(wait)
        if self._client.status != "running" or time.monotonic() - self._heard > self._patience:
            raise SearchError("The dask scheduler was lost. Start it and run the search again; store= resumes it.")
        if self._heard - self._staffed > self._patience:
            raise SearchError(
                f"The dask cluster has had no usable workers for {self._patience:g} s. "
                "Start some, or raise the backend's worker_timeout."
            )

    def close(self) -> None:
        """Release everything, upon which each worker kills its fitting processes."""
        self.closed.set()
        for member in list(self._members.values()):
            self._dismiss(member)
        if self._scattered is not None:
            self._scattered.release()

    def _supervise(self) -> None:
        while not self.closed.is_set():
            newcomers = self._take_attendance()
            if self._begun:
                for member in newcomers:
                    self.spawn(partial(self._admit_late, member))
            elif newcomers:
                self.spawn(partial(self._admit_first, newcomers))
            self.closed.wait(_POLL)

    def _take_attendance(self) -> list[_Member]:
        try:
            threads = self._client.nthreads()
        except Exception:  # `collect` decides when to give up
            return []
        self._heard = time.monotonic()
        for address, member in list(self._members.items()):
            if address not in threads or member.gone:
                self._dismiss(self._members.pop(address))
        newcomers = [_Member(address, count) for address, count in threads.items() if address not in self._members]
        self._members.update({member.address: member for member in newcomers})
        if any(member.threads for member in self._members.values()):
            self._staffed = self._heard
        return newcomers

    def _admit_first(self, members: list[_Member]) -> None:
        """Set up all the first workers before any fit, so that a faulty one ends the search at no cost."""
        with ThreadPoolExecutor(32) as threads:
            list(threads.map(self._admit, members))
        self._begun |= any(member.ready for member in members)

    def _admit_late(self, member: _Member) -> None:
        try:
            self._admit(member)
        except SearchError as error:
            member.threads = 0
            logger.warning("The search goes on without a worker that joined. %s", error)

    def _admit(self, member: _Member) -> None:
        try:
            self._check_versions(member)
            arguments = self._scatter(), member.threads, self._job.fit_timeout
            member.lease = self._submit(member, member.key, partial(dask_worker.set_up, member.key), *arguments)
            self._wait(member, member.lease)
        except SearchError as error:
            raise SearchError(f"The dask worker {member.address} can't take part. {error}") from None
        except Exception as error:  # most likely it, or the one with the data, has died: start afresh
            self._setbacks[member.address] += 1
            if self._setbacks[member.address] >= _SET_UPS:
                raise SearchError(f"The dask worker {member.address} can't take part: {error!r}") from error
            member.gone = True
            return
        del self._setbacks[member.address]
        member.ready = True
        for _ in range(member.threads):
            self.spawn(partial(self._serve, member))

    def _check_versions(self, member: _Member) -> None:
        try:
            theirs = self._client.run(partial(eval, _VERSIONS, {}), workers=[member.address])[member.address]
        except ImportError as error:
            raise SearchError(f"{error}: install Tuner there, with the same versions as here.") from None
        for name, version in eval(_VERSIONS, {}).items():
            if theirs[name] != version:
                raise SearchError(f"It has {name} {theirs[name]}, but this process has {version}: install the same.")

    def _scatter(self) -> Any:
        """Return the data on the cluster. It is sent once, and again only if every copy has been lost."""
        with self._scatter_lock:
            if self._scattered is None or self._scattered.status != "finished":
                self._scattered = self._client.scatter(self._packed, hash=False, direct=False)
            return self._scattered

    def _serve(self, member: _Member) -> None:
        while not (self.closed.is_set() or member.gone):
            if self._begun and (task := self.next_task()):
                self.news.put(Report(task.id, [pickle.loads(one) for one in self._run(member, task)], done=True))
            elif not self._begun:
                time.sleep(0.01)

    def _run(self, member: _Member, task: Task) -> list[bytes]:
        # Bound, as dask would read the key as a reference to a task, and search the list for more.
        call = partial(dask_worker.run, member.key, packing.dumps(task), list(task.cells()))
        try:
            outcomes = self._wait(member, self._submit(member, f"tuner-{uuid.uuid4().hex}", call))
        except SearchError:
            raise
        except Exception:  # the worker has gone, and the engine will plan the task again
            outcomes = None
        member.gone |= outcomes is None
        return outcomes or []

    def _submit(self, member: _Member, key: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, key=key, workers=[member.address], pure=False)

    def _wait(self, member: _Member, future: Any) -> Any:
        """Return a task's result. dask would wait for ever for the worker that it is tied to."""
        finished = threading.Event()
        future.add_done_callback(lambda future: finished.set())
        while not finished.wait(_POLL):
            if member.gone or self.closed.is_set():
                future.release()
                raise CancelledError
        return future.result(timeout=self._patience)

    def _dismiss(self, member: _Member) -> None:
        member.gone = True
        if member.lease is not None:
            member.lease.release()
