"""A job as bytes, for workers in other processes, and their tasks and outcomes likewise."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from tuner_core.errors import SearchError
from tuner_core.outcomes import Outcome
from tuner_core.process.pandas_options import current_options, set_options
from tuner_core.shipping.picklers import Code
from tuner_core.shipping.stand_ins import passing_modules
from tuner_core.shipping.ways import load_code, ways_to_send
from tuner_core.worker.job import Job
from tuner_core.worker.task import Task
from tuner_core.worker.worker import Worker


class PackedJob:
    """A job that brings along the user's own code, as this process has it.

    Parameters
    ----------
    job : Job
        The job to pack.
    by_import : bool, default=False
        Have workers import the user's modules and take over their values. This is also done if the code can't be sent.

    Attributes
    ----------
    parts : list of memoryview
        What to send to each process. The job's arrays are among them, and are not copied.
    by_import : bool
        Whether workers will try to import the user's modules.

    Raises
    ------
    SearchError
        If the job can't be pickled.
    """

    def __init__(self, job: Job, by_import: bool = False) -> None:
        self._code = Code()
        buffers: list[pickle.PickleBuffer] = []
        try:
            fields, ways = self._code.collect(vars(job)), ways_to_send(self._code.items, by_import)
        except SearchError:
            raise
        except Exception as error:
            raise SearchError(
                f"The search can't be sent to worker processes: {error}. "
                'Make the estimator, scorer and data picklable, or pass backend="serial".'
            ) from error
        self.by_import = ways.to_import is not None
        head = pickle.dumps((ways, fields, current_options()), protocol=5, buffer_callback=buffers.append)
        self.parts = [memoryview(head), *(buffer.raw() for buffer in buffers)]

    def pack(self, task: Task) -> bytes:
        """Return a task as a worker takes it."""
        return self._code.dumps(task, holds_rows=task.errand is not None)

    def unpack(self, outcome: bytes) -> Outcome:
        """Return an outcome that a worker has sent."""
        return self._code.loads(outcome)  # type: ignore[no-any-return]

    @staticmethod
    def imports_files(parts: Sequence[Any]) -> bool:
        """Tell whether a job imports the user's files. They may change a library, so end that process afterwards."""
        ways, _, _ = pickle.loads(parts[0], buffers=parts[1:])
        return ways.to_import is not None

    @staticmethod
    @contextmanager
    def worker(parts: Sequence[Any]) -> Iterator[Callable[[bytes], Iterator[bytes]]]:
        """Load a job, and return the function that turns a packed task into packed outcomes.

        The user's modules replace any of the same name, so use this in a process that serves one job at a time.
        """
        with passing_modules():
            ways, fields, options = pickle.loads(parts[0], buffers=parts[1:])
            code = Code(load_code(ways))
            set_options(options)  # after any import, which may set its own
            with Job(**code.loads(*fields)).worker() as worker:
                yield partial(_run, worker, code)


def _run(worker: Worker, code: Code, task: bytes) -> Iterator[bytes]:
    for outcome in worker.run(code.loads(task)):
        if outcome.exception:
            yield _with_exception(outcome, outcome.exception, code)
        else:
            yield pickle.dumps(outcome)


def _with_exception(outcome: Outcome, error: BaseException, code: Code) -> bytes:
    """Return an outcome's pickle, with the truest form of its exception that can be loaded again."""
    error.add_note(f"In a worker process:\n{outcome.error}")
    for form in (error, _Rebuilt(error)):
        outcome.exception = form  # type: ignore[assignment]
        with suppress(Exception):
            code.loads(data := code.dumps(outcome))
            return data
    outcome.exception = SearchError(outcome.error)
    return pickle.dumps(outcome)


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
