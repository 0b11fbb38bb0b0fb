"""Keep a pool of workers busy with the cells of one round."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tuner_core.engine.ledger import Ledger
from tuner_core.errors import SearchError, blame
from tuner_core.protocols import Pool, Report
from tuner_core.records import Outcome, Trial
from tuner_core.sharing.plan import Plan, Sharing, Task

_TASK_SECONDS = 0.8  # small fits are batched to about this, which hides a cluster's cost per task
_MAX_CELLS = 2000
_KILLS = 3  # a cell whose process is killed this often, as for lack of memory, is itself the cause
_LOSSES = 20


class OutOfTime(BaseException):
    """The time budget has ended. It isn't an Exception, so that it passes through a scheduler's code."""


class Dispatcher:
    """Runs rounds on a pool."""

    def __init__(self, pool: Pool, label: str, ledger: Ledger, sharing: Sharing, raises: bool) -> None:
        self._pool, self._label, self._ledger, self._sharing = pool, label, ledger, sharing
        self._raises = raises
        self._ids = itertools.count()
        self._running: dict[int, tuple[Task, float, int]] = {}
        self._setbacks: Counter[tuple[Any, ...]] = Counter()
        self._cell_seconds = math.inf

    @property
    def size(self) -> int:
        """The number of workers."""
        return max(1, self._pool.size)

    def run(self, trials: Sequence[Trial], splits: Sequence[int], fraction: float, until: float, stop: float) -> None:
        """Run the cells that aren't known. Start none after `until` seconds, and abandon them all after `stop`."""
        ledger = self._ledger

        def wanted(number: int, split: int) -> bool:
            return not ledger.trials[number].has(split, fraction)

        open_trials = [trial for trial in trials if any(wanted(trial.number, split) for split in splits)]
        plan = Plan([self._sharing.candidate(trial) for trial in open_trials], splits, wanted)
        first = True
        while plan or self._running:
            if ledger.elapsed < until:
                self._submit(plan, fraction, first)
                first = False
            elif not self._running:
                raise OutOfTime
            for report in self._collect():
                self._receive(report, plan)
                self._check_clock(stop)
            self._check_clock(stop)

    def _check_clock(self, stop: float) -> None:
        self._ledger.tick()
        if self._running and self._ledger.elapsed > stop:
            raise OutOfTime

    def _submit(self, plan: Plan, fraction: float, first: bool) -> None:
        size = self._pool.size
        while len(self._running) < size and plan:
            # Batches shrink towards the end, so that the workers finish together.
            cells = min(_TASK_SECONDS / self._cell_seconds, plan.cells_left / (2 * size - 1), _MAX_CELLS)
            # Splitting a group fits its prefix again, which pays only at the start or for a group that has proved slow.
            idle = size - len(self._running) if first or plan.resumes_a_group else 1
            task = Task(next(self._ids), fraction, plan.take(max(1, int(cells)), idle))
            self._running[task.id] = task, time.monotonic(), 0
            with blame(self._label):
                self._pool.submit(task)

    def _collect(self) -> Iterator[Report]:
        with blame(self._label):
            yield from self._pool.collect()

    def _receive(self, report: Report, plan: Plan) -> None:
        task, start, count = self._running[report.task]
        outcomes = [outcome for outcome in report.outcomes if not self._will_retry(outcome, task.fraction)]
        self._ledger.record([outcome for outcome in outcomes if not outcome.exception], task.fraction)
        for outcome in outcomes:
            if outcome.exception:
                raise outcome.exception
            if self._raises and outcome.cause in ("crash", "timeout"):
                raise SearchError(f"{outcome.error} Its parameters: {self._ledger.trials[outcome.trial].params}")
        count += len(outcomes)
        self._running[task.id] = task, start, count
        if report.done:
            del self._running[task.id]
            plan.give_back(task.units)
            if count:
                self._cell_seconds = (time.monotonic() - start) / count
            elif self._count("lost", *next(task.cells()), task.fraction) >= _LOSSES:
                raise SearchError(f"The {self._label} lost the same task {_LOSSES} times.")

    def _will_retry(self, outcome: Outcome, fraction: float) -> bool:
        if outcome.cause != "killed":
            return False
        outcome.cause = "crash"
        return self._count("killed", outcome.trial, outcome.split, fraction) < _KILLS

    def _count(self, *setback: Any) -> int:
        self._setbacks[setback] += 1
        return self._setbacks[setback]
