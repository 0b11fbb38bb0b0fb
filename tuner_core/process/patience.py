"""Wait for a function for a limited time."""

import contextvars
import ctypes
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


class _Abandoned(BaseException):
    """Ends a thread. It isn't an Exception, so that it passes through an estimator's code."""


def within_seconds(seconds: float, function: Callable[[], T]) -> T:
    """Return the function's result, or raise TimeoutError.

    It runs in a thread, which is then told to end. A call into compiled code goes on in the background until it
    returns, or until the process ends.
    """
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            if not result.done():
                result.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), name="tuner", daemon=True)
    deadline = time.monotonic() + seconds
    thread.start()
    try:
        thread.join(seconds)
    finally:
        if not result.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Abandoned))
            thread.join(0.5)
    if time.monotonic() > deadline:
        raise TimeoutError
    return result.result()
