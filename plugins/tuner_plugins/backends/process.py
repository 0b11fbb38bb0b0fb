"""A long-lived fitting process that can be killed on its own. Both the local and the dask backend use it.

A pool such as loky's fails every task when one worker dies, and dask's workers can't start multiprocessing children.
"""

import json
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import IO

from tuner_core import Outcome, SearchError

# Collecting garbage while importing only slows the start.
_PROGRAM = (
    "import gc, json, sys; gc.disable(); sys.path[:] = json.loads(sys.argv[1]); "
    "from tuner_plugins.backends.child import main; main(*map(int, sys.argv[2:]))"
)
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# LightGBM asks joblib for the number of cores, and a nested search must not draw a bar.
_ENVIRONMENT = dict.fromkeys((*_THREAD_LIMITS, "LOKY_MAX_CPU_COUNT"), "1") | {"TTY_COMPATIBLE": "0"}
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")
_STARTS = 5


class _Gone(Exception):
    """The process has ended, or is out of time."""


class Process:
    """Runs tasks in a child process, and starts another when that dies."""

    def __init__(self, job_file: IO[bytes], fit_timeout: float | None) -> None:
        self._job_file, self._fit_timeout = job_file, fit_timeout
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()  # `close` comes from another thread
        self._closed = False

    def start(self) -> None:
        """Make sure that a child is up and has loaded the job. No fit's clock runs until then."""
        for _ in range(_STARTS):
            if self._child and self._child.poll() is None:
                return
            self._kill()
            self._spawn()
            try:
                self._receive(math.inf)
                return
            except _Gone:
                ending = self._kill()
                if ending not in _FROM_OUTSIDE:
                    break
        raise SearchError(f"A worker process ended with {ending} while it was starting.")

    def run(self, task: bytes, cells: Sequence[tuple[int, int]]) -> Iterator[bytes]:
        """Yield a task's outcomes, all pickled. After a crash or a timeout, the last is that of the cell to blame."""
        self.start()
        done = 0
        try:
            with suppress(OSError):
                self._connection.send_bytes(task)
            while message := self._receive(self._fit_timeout or math.inf):
                done += 1
                yield message
        except _Gone as gone:
            ending = self._kill()
            if done < len(cells) and not self._closed:
                if gone.args:
                    cause, error = "timeout", f"The fit timed out: it passed fit_timeout={self._fit_timeout} s."
                else:
                    cause = "killed" if ending in _FROM_OUTSIDE else "crash"
                    error = f"The fit crashed: its worker process ended with {ending}."
                    if ending == "SIGKILL":
                        error += " It may have run out of memory."
                yield pickle.dumps(Outcome(*cells[done], error=error, cause=cause))

    def close(self) -> None:
        """Kill the child for good."""
        self._closed = True
        self._kill()

    def _spawn(self) -> None:
        if os.name != "posix":
            raise SearchError('Worker processes need Linux or macOS: pass backend="serial".')
        with self._lock:
            if self._closed:
                raise SearchError("The search has ended.")
            ours, theirs = socket.socketpair()
            descriptors = theirs.fileno(), self._job_file.fileno()
            self._connection = Connection(ours.detach())
            with theirs:
                self._child = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, json.dumps(list(map(str, sys.path))), *map(str, descriptors)],
                    stdin=subprocess.PIPE,
                    pass_fds=descriptors,
                    env=os.environ | _ENVIRONMENT,
                    start_new_session=True,  # out of Ctrl-C's reach, and killable with its own children
                )

    def _receive(self, seconds: float) -> bytes:
        """Return the next pickled outcome, or nothing at the end of a task."""
        deadline, child = time.monotonic() + seconds, self._child
        try:
            while not self._connection.poll(0.05):
                if child is None or child.poll() is not None:
                    raise _Gone
                if time.monotonic() > deadline:
                    raise _Gone("timeout")
            message = self._connection.recv_bytes()
        except (EOFError, OSError):
            if child:  # the socket closes a moment before the exit code is known
                with suppress(subprocess.TimeoutExpired):
                    child.wait(5)
            raise _Gone from None
        if message.startswith(b"!"):
            raise SearchError(f"A worker process couldn't load or run the search. {message[1:].decode()}")
        return message

    def _kill(self) -> str:
        """End the child, and say how it ended."""
        with self._lock:
            child, self._child = self._child, None
        if child is None:
            return "no exit code"
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        with child:  # closes its standard input and waits
            pass
        return signal.Signals(-child.returncode).name if child.returncode < 0 else f"exit code {child.returncode}"
