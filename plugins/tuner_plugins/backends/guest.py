"""What runs inside a worker of dask or of a joblib backend. It never unpickles the user's code: its children do."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from tuner_plugins.backends import idle
from tuner_plugins.backends.job_file import JobFile
from tuner_plugins.backends.process import IsWanted
from tuner_plugins.backends.slot import Order

IDLE_SECONDS = 5.0  # enough for the next search of a loop. The machine is other people's too.

_visits: dict[str, "Visit"] = {}
_lock = threading.Lock()


class Visit:
    """One search's stay on this worker."""

    def __init__(self, file: JobFile, idle_seconds: float) -> None:
        self._file, self._idle_seconds, self._is_over = file, idle_seconds, False
        self.last_active = time.monotonic()

    def run(self, order: Order, is_wanted: IsWanted) -> tuple[list[bytes], float]:
        """Return a task's packed outcomes, and the seconds that they took."""

        def goes_on() -> bool:
            self.last_active = time.monotonic()
            return not self._is_over and is_wanted()

        slot = idle.slots().take(self._file)
        try:
            if not slot.load(self._file, goes_on):
                slot.kill()
                return [], 0.0
            start = time.monotonic()
            return list(slot.run(order, goes_on)), time.monotonic() - start
        finally:
            idle.slots().keep(slot, idle.SECONDS if slot.file else self._idle_seconds)
            if self._is_over:
                self.end()

    def end(self) -> None:
        """Stop the fits, and let go of the data."""
        self._is_over = True
        idle.slots().unload(self._file, self._idle_seconds)


def find(search: str) -> Visit | None:
    """Return a search's visit, if it has begun and not ended."""
    return _visits.get(search)


def begin(
    search: str,
    parts: Sequence[Any],
    goes_on: Callable[[Visit], bool],
    folder: str | None = None,
    idle_seconds: float = IDLE_SECONDS,
) -> Visit:
    """Return a search's visit. If that is new, write the job to disk, and keep it for as long as `goes_on`."""
    with _lock:
        if search not in _visits:
            _visits[search] = Visit(JobFile(parts, folder), idle_seconds)
            threading.Thread(target=_watch, args=(search, goes_on), name="tuner", daemon=True).start()
        return _visits[search]


def _watch(search: str, goes_on: Callable[[Visit], bool]) -> None:
    while goes_on(_visits[search]):
        time.sleep(0.1)
    with _lock:
        _visits.pop(search).end()
