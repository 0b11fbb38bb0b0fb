"""Notice a Ctrl-C that an estimator swallows. scikit-learn's MLP does, and returns half trained."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_pressed = threading.Event()


@contextmanager
def watch() -> Iterator[None]:
    """Remember Ctrl-C while this is open, unless the program handles it in its own way."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _pressed.clear()


def check() -> None:
    """Raise the interrupt again, if there was one."""
    if _pressed.is_set():
        raise KeyboardInterrupt


def _handle(*details: Any) -> None:
    _pressed.set()
    raise KeyboardInterrupt
