"""A job as bytes, for workers in other processes, and their tasks and outcomes likewise."""

import logging
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from tuner_core.basics.errors import SearchError, WorkerError
from tuner_core.process.generators import unseed_generators
from tuner_core.process.pandas_options import current_options, set_options
from tuner_core.sending.importing import has_had_job, has_other_code, importing
from tuner_core.sending.picklers import PickledValue, Unpickler, UserCode, own_module_of
from tuner_core.sending.project import Project, describe_project, fileless_modules_by_value
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker.job import Job
from tuner_core.worker.task import Task
from tuner_core.worker.worker import Worker

logger = logging.getLogger("tuner_core")


class _Contents(NamedTuple):
    """What a packed job holds. To unpickle this runs none of the user's code.

    `project` describes the user's modules. `code` holds the user's functions, classes and modules that the job uses.
    `fields` holds the job's attributes, which refer to that code by number.
    """

    project: Project
    code: PickledValue
    fields: PickledValue
    pandas_options: dict[str, Any]


class PackedJob:
    """A job that brings along the user's own code, as this process has it.

    Parameters
    ----------
    job : Job
        The job to pack.

    Attributes
    ----------
    parts : list of memoryview
        What to send to each process. The job's arrays are among them, and are not copied.

    Raises
    ------
    WorkerError
        If the job can't be pickled.
    """

    def __init__(self, job: Job) -> None:
        self._code = UserCode()
        try:
            fields = self._code.collect(vars(job))  # This also gathers the user's code in them, for `pickled`.
            with fileless_modules_by_value():
                code = self._code.pickled()
        except Exception as error:
            raise WorkerError(
                f"The search can't be sent to worker processes: {error}. "
                "Make the estimator, scorer and data picklable, as by moving a lock or a connection into a module."
            ) from error

        project = describe_project(self._code.items, is_thorough=job.is_second_try)
        # The header is a part of its own, so that a process can see whether it suits the job without loading the rest.
        header = pickle.dumps((job.is_second_try, project.digests))
        contents = _Contents(project, code, fields, current_options())
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(contents, protocol=5, buffer_callback=buffers.append)

        self.parts = [memoryview(header), memoryview(body)]
        self.parts += [buffer.raw() for buffer in buffers]

    def pack(self, task: Task) -> bytes:
        """Return a task as a worker takes it."""
        # An errand is a function for the worker to call, and may bring the test rows with it.
        return self._code.dumps(task, holds_rows=task.errand is not None)

    def unpack(self, outcome: bytes) -> Outcome:
        """Return an outcome that a worker has sent."""
        return self._code.loads(outcome)  # type: ignore[no-any-return]

    @staticmethod
    def needs_new_process(parts: Sequence[Any]) -> bool:
        """Tell whether an earlier job has left this process unfit for this one, as by importing other code."""
        header = parts[0]
        is_second_try, digests = pickle.loads(header)
        if not has_had_job():
            return False
        # A job gets a second try when workers have failed on it, perhaps for what an earlier job left in them.
        return bool(is_second_try) or has_other_code(digests)

    @staticmethod
    @contextmanager
    def worker(parts: Sequence[Any]) -> Iterator[Callable[[bytes], Iterator[bytes]]]:
        """Load a job, and yield the function that turns a packed task into packed outcomes.

        This changes the process's modules and settings, so use it in a process that serves one job at a time.
        """
        _, body, *buffers = parts
        contents: _Contents = pickle.loads(body, buffers=buffers)
        unseed_generators()
        with importing(contents.project):
            code = UserCode(Unpickler(*contents.code).load())
            _name_in_script(code)
            job = Job(**code.loads(*contents.fields))
            set_options(contents.pandas_options)  # This comes after the imports, which may set options of their own.
            with job.worker() as worker:
                yield partial(_run_packed_task, worker, code)


def _name_in_script(code: UserCode) -> None:
    """Let the script's functions and classes be found by their names, as when a fit pickles one."""
    for item in code.items:
        if own_module_of(item) == "__main__" and getattr(item, "__qualname__", "").isidentifier():
            vars(sys.modules["__main__"]).setdefault(item.__qualname__, item)


def _run_packed_task(worker: Worker, code: UserCode, task: bytes) -> Iterator[bytes]:
    for outcome in worker.run(code.loads(task)):
        if outcome.exception:
            yield _pickle_with_exception(outcome, outcome.exception, code)
        else:
            yield pickle.dumps(outcome)


def _pickle_with_exception(outcome: Outcome, error: BaseException, code: UserCode) -> bytes:
    """Return an outcome's pickle, with the first form of its exception that can be loaded again.

    The forms are the exception itself, a copy made without its constructor, and a SearchError with its traceback.
    """
    error.add_note(f"In a worker process:\n{outcome.error}")
    for form in (error, _RebuiltError(error)):
        outcome.exception = form  # type: ignore[assignment]
        try:
            pickled = code.dumps(outcome)
            code.loads(pickled)
        except Exception:  # Pickling runs the code of the exception's class, which may raise anything.
            logger.debug("An exception could not be pickled and loaded again.", exc_info=True)
        else:
            return pickled

    outcome.exception = SearchError(outcome.error)
    return pickle.dumps(outcome)


class _RebuiltError:
    """Unpickles as a copy of an exception, without calling the constructor, which may not accept the error's `args`."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self._error
        arguments = (type(error), error.args)
        return _rebuild, arguments, vars(error)


def _rebuild(cls: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = cls.__new__(cls)
    error.args = args
    return error
