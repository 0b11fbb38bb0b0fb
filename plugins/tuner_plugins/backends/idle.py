"""The fitting processes that no search is using. They are kept for a while, as one takes seconds to start."""

import os
import threading

from tuner_plugins.backends.job_file import JobFile
from tuner_plugins.backends.slot import Slot

SECONDS = 300.0  # joblib keeps its workers as long.


class IdleSlots:
    """The idle slots of one process, each with the timer that ends it."""

    def __init__(self) -> None:
        self._timers: dict[Slot, threading.Timer] = {}
        self._lock = threading.RLock()

    def take(self, file: JobFile) -> Slot:
        """Return a slot for a job: one that has it already, else one without a job, else any, else a new one.

        Among equals, it is the latest to have come back.
        """
        with self._lock:
            if not self._timers:
                return Slot()
            latest_first = reversed(self._timers)
            slot = max(latest_first, key=lambda slot: (slot.file is file, slot.file is None))
            self._timers.pop(slot).cancel()
            return slot

    def keep(self, slot: Slot, seconds: float) -> None:
        """Take a slot back, and end its process if nobody wants it within `seconds`."""
        timer = threading.Timer(seconds, lambda: self._end(slot, timer))
        timer.name = "tuner"
        timer.daemon = True
        with self._lock:
            self._timers[slot] = timer
            timer.start()

    def unload(self, file: JobFile, seconds: float) -> None:
        """Have the slots that hold a job forget it, and keep them for `seconds` more."""
        with self._lock:
            with_job = [slot for slot in self._timers if slot.file is file]
            for slot in with_job:
                self._timers.pop(slot).cancel()
                slot.unload()
                self.keep(slot, seconds)

    def _end(self, slot: Slot, timer: threading.Timer) -> None:
        with self._lock:
            if self._timers.get(slot) is not timer:  # The slot was taken just as its time ran out.
                return
            del self._timers[slot]
        slot.kill()


_by_process: dict[int, IdleSlots] = {}


def slots() -> IdleSlots:
    """Return the idle slots of this process. A fork must leave its parent's alone."""
    pid = os.getpid()
    if pid in _by_process:
        return _by_process[pid]
    return _by_process.setdefault(pid, IdleSlots())  # If two threads get here at once, both return the same one.
