"""Let threads take turns, without ever waiting for good."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    """A lock that a thread stops waiting for once another has held it for `patience` seconds at a stretch.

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
        while not self._lock.acquire(timeout=0 if (turn := self._turn) == self._endless_turn else self.patience):
            if turn == self._turn:
                self._endless_turn = turn
                return False
        self._turn += 1
        return True
