"""What a backend must do."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from tuner_core.trials.outcomes import Outcome
from tuner_core.worker.job import Job
from tuner_core.worker.task import Task


class Report(NamedTuple):
    """What a pool has to tell of one task: new outcomes, its end, or both.

    Attributes
    ----------
    task : int
        The task's id.
    outcomes : sequence of Outcome
        Those not reported before.
    done : bool
        Whether the task has ended. The engine plans again any cells that it left, so a lost task is simply done.
    seconds : float, optional
        How long an ended task ran, without any wait for a worker. By default, the time since it was submitted.
    """

    task: int
    outcomes: Sequence[Outcome]
    done: bool
    seconds: float | None = None


class Pool(Protocol):
    """The workers of one search.

    If it has a `backlog`, it is given that many tasks beyond its `size`, to queue in its own way.
    If it has `is_in_driver = True`, its fits run in the calling thread, and so need no check against the driver.
    """

    @property
    def size(self) -> int:
        """How many tasks it can run at once. This may change, and be zero while it waits for workers."""

    def submit(self, task: Task) -> None:
        """Take a task, without waiting."""

    def collect(self) -> Iterable[Report]:
        """Return the new reports, waiting only a moment if there are none."""


class Backend(Protocol):
    """Decides where fits run.

    If it has `survives_crashes = True`, it promises that a fit which kills its process fails alone.
    If it has a `fallback`, the search starts again on that backend after a `WorkerError`.
    """

    def open(self, job: Job) -> AbstractContextManager[Pool]:
        """Return a pool for the job. Leaving the context stops all work at once."""
