"""What runs inside a worker of dask or of a joblib backend.

Such a worker can be stopped only together with other people's tasks, and its threads share the global generators. So it
hands each task to a slot. It never unpickles the user's code: the slots' processes do.
"""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from tuner_plugins.backends import idle
from tuner_plugins.backends.job_file import JobFile
from tuner_plugins.backends.process import IsWanted
from tuner_plugins.backends.slot import PackedTask

# Once a search has ended, its processes are kept long enough for the next search of a loop. They are kept no longer,
# as the machine is other people's too.
IDLE_SECONDS = 5.0

_searches: dict[str, "RemoteSearch"] = {}
_lock = threading.Lock()


class RemoteSearch:
    """What this worker holds for one search: the job, in a file that its slots load.

    Attributes
    ----------
    last_active : float
        When one of its tasks was last seen running, by `time.monotonic`.
    """

    def __init__(self, file: JobFile, idle_seconds: float) -> None:
        self._file = file
        self._idle_seconds = idle_seconds
        self._has_ended = False
        self.last_active = time.monotonic()

    def run(self, task: PackedTask, is_wanted: IsWanted) -> tuple[list[bytes], float]:
        """Return a task's packed outcomes, and the seconds that they took. It stops once it is no longer wanted."""

        def should_go_on() -> bool:
            self.last_active = time.monotonic()
            return not self._has_ended and is_wanted()

        slot = idle.slots().take(self._file)
        try:
            is_loaded = slot.load(self._file, should_go_on)
            if not is_loaded:  # The task stopped being wanted while the job was loading.
                slot.kill()
                return [], 0.0
            start = time.monotonic()
            outcomes = list(slot.run(task, should_go_on))
            return outcomes, time.monotonic() - start
        finally:
            # A slot that still has the job waits much longer for the next task, until `end` cuts that short.
            has_job = slot.file is not None
            seconds_kept = idle.SECONDS if has_job else self._idle_seconds
            idle.slots().keep(slot, seconds_kept)
            if self._has_ended:  # The first call of `end` may have missed this slot, which was in use.
                self.end()

    def end(self) -> None:
        """Stop the fits, and let go of the data."""
        self._has_ended = True
        idle.slots().unload(self._file, self._idle_seconds)


def find_search(search_id: str) -> RemoteSearch | None:
    """Return a search, if it has begun on this worker and not ended."""
    return _searches.get(search_id)


def begin_search(
    search_id: str,
    parts: Sequence[Any],
    is_running: Callable[[RemoteSearch], bool],
    folder: str | None = None,
    idle_seconds: float = IDLE_SECONDS,
) -> RemoteSearch:
    """Return a search, and begin it if it is new on this worker.

    To begin it, this writes `parts`, the buffers of its packed job, to disk. It also starts a thread that ends the
    search once `is_running` returns False.
    """
    with _lock:
        if search_id not in _searches:
            file = JobFile(parts, folder)
            _searches[search_id] = RemoteSearch(file, idle_seconds)
            watcher = threading.Thread(target=_end_when_over, args=(search_id, is_running), name="tuner", daemon=True)
            watcher.start()
        return _searches[search_id]


def _end_when_over(search_id: str, is_running: Callable[[RemoteSearch], bool]) -> None:
    while is_running(_searches[search_id]):
        time.sleep(0.1)
    with _lock:
        _searches.pop(search_id).end()
