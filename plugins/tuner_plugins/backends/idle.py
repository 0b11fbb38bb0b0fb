"""The fitting processes that no search is using. They are kept for a while, as one takes seconds to start."""

import os
import threading

from tuner_plugins.backends.job_file import JobFile
from tuner_plugins.backends.slot import Slot

SECONDS = 300.0  # as in joblib


class IdleSlots:
    """The idle slots of one process, each with the timer that ends it."""

    def __init__(self) -> None:
        self._timers: dict[Slot, threading.Timer] = {}
        self._lock = threading.RLock()

    def take(self, file: JobFile) -> Slot:
        """Return a slot: one that has this job already, else the latest to come back, else a new one."""
        with self._lock:
            slots = sorted(self._timers, key=lambda slot: (slot.file is file, slot.file is None))
            if not slots:
                return Slot()
            self._timers.pop(slots[-1]).cancel()
            return slots[-1]

    def keep(self, slot: Slot, seconds: float) -> None:
        """Take a slot back, and end its process if nobody wants it within `seconds`."""
        timer = threading.Timer(seconds, lambda: self._end(slot, timer))
        timer.name, timer.daemon = "tuner", True
        with self._lock:
            self._timers[slot] = timer
            timer.start()

    def unload(self, file: JobFile, seconds: float) -> None:
        """Have the slots that hold a job forget it, and keep them for `seconds` more."""
        with self._lock:
            for slot in [slot for slot in self._timers if slot.file is file]:
                self._timers.pop(slot).cancel()
                slot.unload()
                self.keep(slot, seconds)

    def _end(self, slot: Slot, timer: threading.Timer) -> None:
        with self._lock:
            if self._timers.get(slot) is not timer:
                return
            del self._timers[slot]
        slot.kill()


_by_process: dict[int, IdleSlots] = {}


def slots() -> IdleSlots:
    """Return the idle slots of this process. A fork must leave its parent's alone."""
    return _by_process.get(os.getpid()) or _by_process.setdefault(os.getpid(), IdleSlots())
