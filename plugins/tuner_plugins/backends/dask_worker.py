"""What runs inside a dask worker. It never unpickles the user's code: its child processes do."""

import pickle
import queue
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import Any

from tuner_plugins.backends import packing
from tuner_plugins.backends.process import Process

_sites: dict[str, "_Site"] = {}


class PackedJob:
    """The parts of a packed job. Wrapped, as dask would scatter the items of a list one by one."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return PackedJob, ([pickle.PickleBuffer(part) for part in self.parts],)  # sent without a copy

    def __sizeof__(self) -> int:
        return sum(memoryview(part).nbytes for part in self.parts)


class _Site:
    """One search's data file and processes on one worker."""

    def __init__(self, packed: PackedJob, folder: str, count: int, fit_timeout: float | None) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        packing.write([memoryview(part) for part in packed.parts], self.file)
        self.processes = [Process(self.file, fit_timeout) for _ in range(count)]
        self.idle: queue.LifoQueue[Process] = queue.LifoQueue()
        for process in reversed(self.processes):
            self.idle.put(process)


def set_up(key: str, packed: PackedJob, count: int, fit_timeout: float | None) -> None:
    """Write the job to disk and have a process load it. All is torn down when the task `key` is released."""
    from distributed import get_worker

    worker = get_worker()
    site = _sites[key] = _Site(packed, worker.local_directory, count, fit_timeout)
    threading.Thread(target=_watch, args=(key, worker), name="tuner", daemon=True).start()
    site.processes[0].start()


def _watch(key: str, worker: Any) -> None:
    """Wait until the driver lets go of `key`, as it does by dying too."""
    while getattr(worker.state.tasks.get(key), "state", None) in ("executing", "memory"):
        if worker.status.name in ("closing", "closed", "failed"):
            break
        time.sleep(0.1)
    if site := _sites.pop(key, None):
        for process in site.processes:
            process.close()
        site.file.close()


def run(key: str, task: bytes, cells: Sequence[tuple[int, int]]) -> list[bytes] | None:
    """Return a task's pickled outcomes, or None if this worker has restarted since it was set up."""
    site = _sites.get(key)
    if site is None:
        return None
    process = site.idle.get()
    try:
        return list(process.run(task, cells))
    finally:
        site.idle.put(process)
