"""Let searches that run in different threads share the state of one process."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")

_IDLE_SHARE = 0.1  # A thread that uses less than this share of one core counts as idle.


class SharedContext(Generic[T]):
    """Like `contextlib.contextmanager`, but the first user to enter opens the context and the last to leave closes it.

    It is for changes to the whole process. Threads don't leave in the order in which they came, so if each put back
    what it found, one would put back another's changes. Use it without a call: `with shared:`, not `with shared():`.
    """

    def __init__(self, function: Callable[[], Iterator[T]]) -> None:
        self._new_context = contextmanager(function)
        self._stack = ExitStack()
        self._lock = threading.Lock()
        self._n_users = 0

    def __enter__(self) -> T:
        with self._lock:
            if self._n_users == 0:
                self._value = self._stack.enter_context(self._new_context())
            self._n_users += 1
            return self._value

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_users -= 1
            if self._n_users == 0:
                self._stack.close()


class Turns:
    """A lock that a thread stops waiting for once its holder has been idle for `patience` seconds.

    The holder may be a fit that waits for this very thread, as when it starts searches of its own in threads. A plain
    lock would then never be released. So a waiting thread watches the holder's CPU time, and if that hardly grows, it
    goes on without the lock. So does every other thread, until the lock has a new holder.

    A thread that runs in a copy of the holder's `contextvars` context shares its turn.
    """

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._lock = threading.Lock()
        self._has_turn = ContextVar("has_turn", default=False)
        self._turn = 0  # This counts how often the lock was acquired.
        self._idle_turn: int | None = None  # The latest turn whose holder was found idle.
        self._holder_clock: Callable[[], float] = time.process_time

    @contextmanager
    def take(self) -> Iterator[None]:
        """Wait for this thread's turn, and keep it while the context is open."""
        has_acquired = False
        if not self._has_turn.get():
            has_acquired = self._acquire()

        token = self._has_turn.set(True)
        try:
            yield
        finally:
            self._has_turn.reset(token)
            if has_acquired:
                self._lock.release()

    def _acquire(self) -> bool:
        """Wait for the lock and return True, or return False if its holder is idle."""
        while not self._lock.acquire(blocking=False):
            turn = self._turn
            cpu_before = self._holder_cpu_seconds()
            if turn == self._idle_turn:
                return False
            if self._lock.acquire(timeout=self.patience):
                break
            if turn == self._turn:
                cpu_used = self._holder_cpu_seconds() - cpu_before
                if cpu_used < _IDLE_SHARE * self.patience:
                    self._idle_turn = turn

        self._holder_clock = _clock_of_this_thread()
        self._turn += 1
        return True

    def _holder_cpu_seconds(self) -> float:
        try:
            return self._holder_clock()
        except OSError:  # That thread has just ended.
            return 0.0


def _clock_of_this_thread() -> Callable[[], float]:
    """Return a function by which other threads can read this one's CPU time. Some systems tell only the process's."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return time.process_time
    clock_id = time.pthread_getcpuclockid(threading.get_ident())
    return partial(time.clock_gettime, clock_id)
