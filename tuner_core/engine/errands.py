"""Have a worker call a function, between rounds or after the last."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from tuner_core.engine.backend import Pool, Report
from tuner_core.trials import Outcome
from tuner_core.worker.task import Task

_TRIES = 3


class Overdue(BaseException):
    """An errand has taken too long. It isn't an Exception, so that the backend isn't blamed."""


def run_errand(
    pool: Pool, ids: Iterator[int], errand: Callable[[Any], Any], seconds: float, hear: Callable[[Report], None]
) -> Any:
    """Return what a function of the job gives, or None if that was lost. Raise Overdue after `seconds`.

    Reports on other tasks go to `hear`.
    """
    end = time.monotonic() + seconds
    for _ in range(_TRIES):
        outcomes = _outcomes_of(pool, Task(next(ids), 1.0, (), errand), end, hear)
        if outcomes and outcomes[0].cause != "killed":
            return outcomes[0].answer
    return None


def _outcomes_of(pool: Pool, task: Task, end: float, hear: Callable[[Report], None]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    pool.submit(task)
    while time.monotonic() < end:
        is_done = False
        for report in pool.collect():
            if report.task == task.id:
                outcomes += report.outcomes
                is_done = report.done
            else:
                hear(report)
        if is_done:
            return outcomes
    raise Overdue
