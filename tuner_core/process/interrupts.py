"""Notice a Ctrl-C that an estimator swallows. scikit-learn's MLP does, and returns half trained."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_ctrl_c_pressed = threading.Event()


@contextmanager
def watch() -> Iterator[None]:
    """Remember Ctrl-C while this is open, unless the program handles it in its own way."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not on_main_thread or not has_default_handler:
        yield
        return

    signal.signal(signal.SIGINT, _note_and_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _ctrl_c_pressed.clear()


def check() -> None:
    """Raise KeyboardInterrupt if Ctrl-C was pressed within `watch`."""
    if _ctrl_c_pressed.is_set():
        raise KeyboardInterrupt


def _note_and_interrupt(signal_number: int, frame: Any) -> None:
    _ctrl_c_pressed.set()
    raise KeyboardInterrupt
