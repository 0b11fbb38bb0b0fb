"""A pool whose work is done or waited for in other threads, so that the driver never waits."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from tuner_core import Report

_WAIT_SECONDS = 0.05  # `collect` waits this long for a first message.


class ThreadedPool:
    """Passes the reports and errors of its threads on to the driver.

    Attributes
    ----------
    messages : queue
        Where the threads put their reports and errors.
    closed : threading.Event
        It is set when the search wants no more outcomes.
    """

    def __init__(self) -> None:
        self.messages: queue.SimpleQueue[Report | BaseException] = queue.SimpleQueue()
        self.closed = threading.Event()

    def is_open(self) -> bool:
        """Tell whether the search still wants outcomes."""
        return not self.closed.is_set()

    def collect(self) -> Iterator[Report]:
        """Yield the reports that have arrived, and raise any error of a thread."""
        # Later messages are left for the next call, so that busy threads can't keep the driver here.
        n_messages = max(1, self.messages.qsize())
        with suppress(queue.Empty):
            for index in range(n_messages):
                message = self.messages.get(timeout=_WAIT_SECONDS if index == 0 else 0)
                if isinstance(message, BaseException):
                    raise message
                yield message

    def spawn(self, target: Callable[[], None]) -> threading.Thread:
        """Run a function in a thread. Its error reaches the driver."""

        def guarded() -> None:
            try:
                target()
            except BaseException as error:  # `collect` raises it. A fit may even raise KeyboardInterrupt.
                self.messages.put(error)

        thread = threading.Thread(target=guarded, name="tuner", daemon=True)
        thread.start()
        return thread
