"""What runs in a fitting process. It serves one job at a time, and outlives it.

The parent sends commands through a pipe: `load` a job, `run` some tasks, and `unload` it. The process answers `run`
with a message for each outcome, and ends its answer to `load` or `run` with one of the three messages below.
"""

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

DONE = b""
INTERRUPTED = b"?"
FAILED = b"!"  # The text of the error follows it.

# These variables, all but the last, hold every library to one thread.
CHILD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "BLIS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "NUMEXPR_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "LOKY_MAX_CPU_COUNT": "1",  # LightGBM asks joblib for the number of cores.
    "TTY_COMPATIBLE": "0",  # A search within a fit must not draw a progress bar.
}
_ADVICE = "The libraries that your code uses must be installed there, with any files and variables that it reads."


class InheritedState(NamedTuple):
    """What a new process would inherit from its parent, and an old one must be told."""

    folder: str
    environment: dict[str, str]
    path: list[str]
    start_method: str | None

    @classmethod
    def of_this_process(cls) -> Self:
        """Return what a fitting process should take over from this one."""
        start_method: str | None = multiprocessing.get_start_method(allow_none=True)
        if start_method == "loky":  # A process that loky has started, such as a joblib worker, has this method.
            start_method = None
        try:
            folder = os.getcwd()
        except FileNotFoundError as error:
            raise WorkerError("The working folder has been deleted. Change to another, with os.chdir.") from error
        path = [str(entry) for entry in sys.path]
        return cls(folder, os.environ | CHILD_ENVIRONMENT, path, start_method)

    def apply(self) -> None:
        """Make this state the present process's own."""
        os.chdir(self.folder)
        for name in os.environ.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment)
        sys.path[:] = self.path
        multiprocessing.set_start_method(self.start_method, force=True)  # A fit may have a pool of its own.


class _State:
    """The state of this process. `open_job` and `run_task` belong to the job that is loaded."""

    connection: Any
    pid: int
    open_job = ExitStack()
    run_task: Callable[[bytes], Iterator[bytes]] | None = None


def serve(parent_pipe: Any, connection: Any) -> NoReturn:
    """Run the parent's commands until it goes away. A command is one of the functions below, with its arguments.

    Commands and answers go through `connection`. `parent_pipe` carries nothing, and closes when the parent ends.
    """
    system.die_with_parent(parent_pipe)
    _State.connection = connection
    _State.pid = os.getpid()

    # `process.py` turns off garbage collection for the imports. Their objects stay for good, and needn't be scanned.
    gc.freeze()
    gc.enable()

    with suppress(EOFError, OSError):  # The parent has closed the connection.
        connection.send_bytes(DONE)  # This says that the process has started.
        while True:
            function, *arguments = connection.recv()
            function(*arguments)
    system.die()


def load(inherited: InheritedState) -> None:
    """Take the job whose file comes through the connection, in place of any other."""
    descriptor = system.receive_file(_State.connection)
    unload()
    with _answering():
        inherited.apply()
        parts = map_parts(descriptor)
        if PackedJob.needs_new_process(parts):
            system.die()  # The slot starts another.
        _State.run_task = _State.open_job.enter_context(PackedJob.worker(parts))
    os.close(descriptor)


def run(task: bytes) -> None:
    """Send each outcome of a task as it comes."""
    assert _State.run_task
    with _answering():
        for outcome in _State.run_task(task):
            _send(outcome)
        _flush_output()


def unload() -> None:
    """Let go of the job's data, code, settings and working folder."""
    if _State.run_task is None:
        return
    _State.run_task = None
    _State.open_job.close()
    os.chdir(tempfile.gettempdir())
    gc.collect()
    gc.freeze()  # What is left belongs to libraries, and would slow the next collection.


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream:
            with suppress(OSError, ValueError):  # The stream is closed, or nobody reads it.
                stream.flush()


@contextmanager
def _answering() -> Iterator[None]:
    """Tell the parent how a command has ended. An error goes as text, which can always be read."""
    answer = DONE
    try:
        yield
    except KeyboardInterrupt:
        answer = INTERRUPTED
    except (Exception, SystemExit) as error:
        # Loading a job runs the user's code, which may raise anything. The parent raises it as a WorkerError.
        text = str(error)
        if not isinstance(error, SearchError):
            text = f"{type(error).__name__}: {error}. {_ADVICE}\n{traceback.format_exc()}"
        answer = FAILED + text.encode(errors="replace")
    _send(answer)


def _send(message: bytes) -> None:
    if os.getpid() != _State.pid:  # This is a copy that a fit has forked. It must not answer in the original's place.
        os._exit(0)
    _State.connection.send_bytes(message)
