"""Have a worker call a function, while no cells are wanted."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tuner_core.basics.errors import SearchError, blame
from tuner_core.engine.backend import Pool
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker.task import JobFunction, Task

_TRIES = 3


def call_on_worker(
    pool: Pool, label: str, ids: Iterator[int], errand: JobFunction, seconds: float, patience: float
) -> Any:
    """Return an errand's last answer, or None if that was lost.

    Raise TimeoutError if its worker has stopped it after `seconds`, or if there is no news within `patience`.
    """
    end = time.monotonic() + patience
    with suppress(SearchError):  # The search mustn't be lost over this.
        for _ in range(_TRIES):
            with blame(label):
                outcomes = _outcomes_of(pool, Task(next(ids), 1.0, (), errand, timeout=seconds), end)
            if outcomes is None or any(outcome.cause == "timeout" for outcome in outcomes):
                raise TimeoutError
            if outcomes and outcomes[-1].cause != "killed":
                return outcomes[-1].answer
    return None


def _outcomes_of(pool: Pool, task: Task, end: float) -> list[Outcome] | None:
    outcomes: list[Outcome] = []
    pool.submit(task)
    while time.monotonic() < end:
        for report in pool.collect():
            if report.task == task.id:
                outcomes += report.outcomes
                if report.done:
                    return outcomes
    return None
