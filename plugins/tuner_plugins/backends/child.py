"""What runs in a fitting process. It serves one job at a time, and outlives it."""

import gc
import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, NoReturn, Self

from tuner_core import PackedJob, SearchError, WorkerError
from tuner_plugins.backends import system
from tuner_plugins.backends.job_file import map_parts

DONE, INTERRUPTED, FAILED = b"", b"?", b"!"  # any other message is a packed outcome

_THREADS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")
LIMITS = {
    **{f"{library}_NUM_THREADS": "1" for library in _THREADS},
    "VECLIB_MAXIMUM_THREADS": "1",
    "LOKY_MAX_CPU_COUNT": "1",  # LightGBM asks joblib for the number of cores
    "TTY_COMPATIBLE": "0",  # a search within a fit must not draw a bar
}
_ADVICE = "The libraries that your code uses must be installed there, with any files and variables that it reads."


class Surroundings(NamedTuple):
    """What a new process would inherit from its parent, and an old one must be told."""

    folder: str
    environment: dict[str, str]
    path: list[str]
    start_method: str | None

    @classmethod
    def now(cls) -> Self:
        """Return those of this process."""
        method = multiprocessing.get_start_method(allow_none=True)
        try:
            folder = os.getcwd()
        except FileNotFoundError as error:
            raise WorkerError("The working folder has been deleted. Change to another, with os.chdir.") from error
        return cls(folder, os.environ | LIMITS, list(map(str, sys.path)), None if method == "loky" else method)

    def enter(self) -> None:
        """Make them this process's own."""
        os.chdir(self.folder)
        for name in os.environ.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment)
        sys.path[:] = self.path
        multiprocessing.set_start_method(self.start_method, force=True)  # for a fit that has a pool of its own


class _State:
    connection: Any
    pid: int
    job = ExitStack()
    run: Callable[[bytes], Iterator[bytes]] | None = None


def serve(lifeline: Any, connection: Any) -> NoReturn:
    """Obey the parent until it goes away. A command is one of the functions below, with its arguments."""
    system.die_with_parent(lifeline)
    _State.connection, _State.pid = connection, os.getpid()
    gc.freeze()
    gc.enable()
    with suppress(EOFError, OSError):
        connection.send_bytes(DONE)
        while True:
            function, *arguments = connection.recv()
            function(*arguments)
    system.die()


def load(surroundings: Surroundings) -> None:
    """Take the job whose file comes through the connection, in place of any other."""
    descriptor = system.receive_file(_State.connection)
    unload()
    with _answering():
        surroundings.enter()
        parts = map_parts(descriptor)
        if PackedJob.needs_new_process(parts):
            system.die()
        _State.run = _State.job.enter_context(PackedJob.worker(parts))
    os.close(descriptor)


def run(task: bytes) -> None:
    """Send each outcome of a task as it comes."""
    assert _State.run
    with _answering():
        for outcome in _State.run(task):
            _send(outcome)
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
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
def _answering() -> Iterator[None]:
    """Say how a command has ended. An error goes as text, which can always be read."""
    answer = DONE
    try:
        yield
    except KeyboardInterrupt:
        answer = INTERRUPTED
    except (Exception, SystemExit) as error:
        text = str(error)
        if not isinstance(error, SearchError):
            text = f"{type(error).__name__}: {error}. {_ADVICE}\n{traceback.format_exc()}"
        answer = FAILED + text.encode(errors="replace")
    _send(answer)


def _send(message: bytes) -> None:
    if os.getpid() != _State.pid:  # a copy that a fit has forked, and that must not answer in this one's place
        os._exit(0)
    _State.connection.send_bytes(message)
