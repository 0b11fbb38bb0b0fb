"""A pool whose slots are threads that wait on other processes, so that the driver never does."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from tuner_core import Report, Task


class ThreadedPool:
    """Hands tasks to threads through one queue, and takes their reports and errors from another."""

    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self.news: queue.SimpleQueue[Report | Exception] = queue.SimpleQueue()
        self.closed = threading.Event()

    def submit(self, task: Task) -> None:
        """Queue a task for the next free slot."""
        self.tasks.put(task)

    def collect(self, wait: float = 0.05) -> Iterator[Report]:
        """Yield the reports that have arrived, and raise any error of a slot."""
        with suppress(queue.Empty):
            for count in range(self.news.qsize() or 1):
                news = self.news.get(timeout=0 if count else wait)
                if isinstance(news, Exception):
                    raise news
                yield news

    def next_task(self, wait: float = 0.1) -> Task | None:
        """Return a queued task, or None if none comes soon."""
        with suppress(queue.Empty):
            return self.tasks.get(timeout=wait)
        return None

    def spawn(self, target: Callable[[], None]) -> None:
        """Run a function in a thread. Its error reaches the driver."""

        def guarded() -> None:
            try:
                target()
            except Exception as error:
                self.news.put(error)

        threading.Thread(target=guarded, name="tuner", daemon=True).start()
