"""A pool whose work is done or waited for in other threads, so that the driver never waits."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from tuner_core import Report


class ThreadedPool:
    """Takes the reports and errors of its threads from one queue."""

    def __init__(self) -> None:
        self.news: queue.SimpleQueue[Report | BaseException] = queue.SimpleQueue()
        self.closed = threading.Event()

    def is_open(self) -> bool:
        """Tell whether the search still wants outcomes."""
        return not self.closed.is_set()

    def collect(self) -> Iterator[Report]:
        """Yield the reports that have arrived, and raise any error of a thread."""
        with suppress(queue.Empty):
            for count in range(self.news.qsize() or 1):
                news = self.news.get(timeout=0 if count else 0.05)
                if isinstance(news, BaseException):
                    raise news
                yield news

    def spawn(self, target: Callable[[], None]) -> threading.Thread:
        """Run a function in a thread. Its error reaches the driver."""

        def guarded() -> None:
            try:
                target()
            except BaseException as error:  # a fit may raise KeyboardInterrupt
                self.news.put(error)

        thread = threading.Thread(target=guarded, name="tuner", daemon=True)
        thread.start()
        return thread
