"""Let threads take turns, without ever waiting for good."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial

_IDLE = 0.1  # the share of one core below which a thread counts as idle


class Turns:
    """A lock that a thread stops waiting for once its holder has been idle for `patience` seconds.

    The holder may be a fit that waits for this very thread, as when it starts searches of its own in threads.
    A thread that runs in a copy of the holder's context shares its turn.
    """

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._lock = threading.Lock()
        self._is_held = ContextVar("is_held", default=False)
        self._turn = 0
        self._endless_turn: int | None = None
        self._holders_clock: Callable[[], float] = time.process_time

    @contextmanager
    def take(self) -> Iterator[None]:
        """Wait for this thread's turn, and keep it while the context is open."""
        is_ours = not self._is_held.get() and self._wait()
        token = self._is_held.set(True)
        try:
            yield
        finally:
            self._is_held.reset(token)
            if is_ours:
                self._lock.release()

    def _wait(self) -> bool:
        while not self._lock.acquire(blocking=False):
            turn, cpu = self._turn, self._holders_cpu()
            if turn == self._endless_turn:
                return False
            if self._lock.acquire(timeout=self.patience):
                break
            if turn == self._turn and self._holders_cpu() - cpu < _IDLE * self.patience:
                self._endless_turn = turn
        self._holders_clock = _own_clock()
        self._turn += 1
        return True

    def _holders_cpu(self) -> float:
        with suppress(OSError):  # that thread has just ended
            return self._holders_clock()
        return 0.0


def _own_clock() -> Callable[[], float]:
    """Return a way for other threads to read this one's CPU time. Some systems tell only that of the process."""
    if hasattr(time, "pthread_getcpuclockid"):
        return partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))
    return time.process_time
