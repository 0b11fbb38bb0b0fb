"""Let threads take turns, without ever waiting for good."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_IDLE = 0.1  # the share of one core below which the process counts as idle


class Turns:
    """A lock that a thread stops waiting for once its holder has left the process idle for `patience` seconds.

    The holder may be a fit that waits for this very thread, as when it starts searches of its own in threads.
    """

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._lock = threading.RLock()
        self._turn = 0
        self._endless_turn: int | None = None

    @contextmanager
    def take(self) -> Iterator[None]:
        """Wait for this thread's turn, and keep it while the context is open."""
        is_ours = self._wait()
        try:
            yield
        finally:
            if is_ours:
                self._lock.release()

    def _wait(self) -> bool:
        while True:
            turn, cpu = self._turn, time.process_time()
            is_endless = turn == self._endless_turn
            if self._lock.acquire(timeout=0 if is_endless else self.patience):
                self._turn += 1
                return True
            if turn == self._turn and (is_endless or time.process_time() - cpu < _IDLE * self.patience):
                self._endless_turn = turn
                return False
