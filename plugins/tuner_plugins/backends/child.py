"""The main program of a fitting process.

It sends an empty message when it is ready for a task, a pickle for each outcome, and "!" and a text if it is broken.
"""

import gc
import os
import pickle
import signal
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from tuner_core import Outcome, SearchError
from tuner_plugins.backends import packing

_ADVICE = "Every module that the estimator, the space and the scorer come from must be importable there."


def main(channel: int, job_file: int) -> None:
    """Serve the parent until it goes away."""
    _die_with_parent()
    connection = Connection(channel)
    try:
        job = packing.load(job_file)
        gc.freeze()
        gc.enable()
        with job.worker() as worker:
            connection.send_bytes(b"")
            while True:
                for outcome in worker.run(packing.loads(connection.recv_bytes())):
                    connection.send_bytes(_pickled(outcome))
                connection.send_bytes(b"")
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        text = str(error)
        if not isinstance(error, SearchError):
            text = f"{_ADVICE} {type(error).__name__}: {error}\n{traceback.format_exc()}"
        connection.send_bytes(f"!{text}".encode())


def _die_with_parent() -> None:
    """End this process, and any that a fit has started, when the parent's end of standard input closes."""
    import fcntl

    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # On Linux the kernel then sends a fatal SIGIO, which works even while a fit holds the GIL.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _pickled(outcome: Outcome) -> bytes:
    error = outcome.exception
    if error is None:
        return pickle.dumps(outcome)
    error.add_note(f"In a worker process:\n{outcome.error}")
    for form in (error, _Rebuilt(error), SearchError(outcome.error)):
        outcome.exception = form  # type: ignore[assignment]
        try:
            data: bytes = cloudpickle.dumps(outcome)
            pickle.loads(data)
        except Exception:
            continue
        break
    return data


class _Rebuilt:
    """Unpickles as an exception whose constructor doesn't take its own `args`, without calling that."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self._error), self._error.args), vars(self._error)


def _rebuild(cls: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = cls.__new__(cls)
    error.args = args
    return error
