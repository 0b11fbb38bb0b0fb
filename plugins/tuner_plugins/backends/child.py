"""What runs in a fitting process. It serves one job at a time, and outlives it."""

import gc
import os
import random
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import util
from typing import Any, NamedTuple, Self

import numpy as np

from tuner_core import PackedJob, SearchError
from tuner_plugins.backends import system
from tuner_plugins.backends.job_file import map_parts

_THREADS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")
LIMITS = {
    **{f"{library}_NUM_THREADS": "1" for library in _THREADS},
    "VECLIB_MAXIMUM_THREADS": "1",
    "LOKY_MAX_CPU_COUNT": "1",  # LightGBM asks joblib for the number of cores
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # or loky would replace a process that grows by 300 MB, and lose its job
    "TTY_COMPATIBLE": "0",  # a search within a fit must not draw a bar
}
_ADVICE = "Every library that the estimator, the space and the scorer use must be installed there."


class Surroundings(NamedTuple):
    """What a new process would inherit from its parent, and an old one must be told."""

    folder: str
    environment: dict[str, str]
    path: list[str]

    @classmethod
    def now(cls) -> Self:
        """Return those of this process."""
        return cls(os.getcwd(), os.environ | LIMITS, list(map(str, sys.path)))

    def enter(self) -> None:
        """Make them this process's own."""
        os.chdir(self.folder)
        for name in os.environ.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment)
        sys.path[:] = self.path


class _State:
    connection: Any
    job = ExitStack()
    run: Callable[[bytes], Iterator[bytes]] | None = None


def start(lifeline: Any, connection: Any) -> None:
    """Set up a new process, whose imports are done."""
    system.die_with_parent(lifeline)
    util.Finalize(None, system.die, exitpriority=100)  # an orderly exit would keep the parent waiting
    _State.connection = connection
    gc.freeze()
    gc.enable()


def load(surroundings: Surroundings) -> None:
    """Take the job whose file comes through the connection, in place of any other."""
    descriptor = system.receive_file(_State.connection)
    unload()
    try:
        with _explained():
            surroundings.enter()
            # An unseeded search must not go on with the numbers that the last search's seed gave every process.
            np.random.seed()
            random.seed()
            _State.run = _State.job.enter_context(PackedJob.worker(map_parts(descriptor)))
    finally:
        os.close(descriptor)


def run() -> None:
    """Take a task from the connection. Send each outcome as it comes, and then an empty message."""
    assert _State.run
    task = _State.connection.recv_bytes()
    try:
        with _explained():
            for outcome in _State.run(task):
                _State.connection.send_bytes(outcome)
    finally:
        _State.connection.send_bytes(b"")
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()


def unload() -> None:
    """Let go of the job's data, code and settings."""
    if _State.run:
        _State.run = None
        _State.job.close()
        os.chdir(tempfile.gettempdir())
        gc.collect()
        gc.freeze()  # what is left belongs to libraries, and would slow the next collection


@contextmanager
def _explained() -> Iterator[None]:
    """Raise any error as text, since one that can't be unpickled would break the executor."""
    try:
        yield
    except (Exception, SystemExit) as error:
        text = str(error)
        if not isinstance(error, SearchError):
            text = f"{type(error).__name__}: {error}. {_ADVICE}\n{traceback.format_exc()}"
        raise SearchError(f"A worker process couldn't load or run the search. {text}") from None
