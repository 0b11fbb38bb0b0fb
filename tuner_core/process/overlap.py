"""Change something process-wide for as long as any thread needs it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class Overlapping(Generic[T]):
    """Makes of a generator function a context that the first to come opens, and the last to leave closes.

    Threads don't leave in the order in which they came, so if each put back what it found, one would put back
    another's changes.
    """

    def __init__(self, function: Callable[[], Iterator[T]]) -> None:
        self._open = contextmanager(function)
        self._opened = ExitStack()
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> T:
        with self._lock:
            if not self._users:
                self._value = self._opened.enter_context(self._open())
            self._users += 1
            return self._value

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._opened.close()
