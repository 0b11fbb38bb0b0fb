"""The tasks that a pool has: how large they should be, which are running, and what follows when one is lost."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tuner_core.basics.errors import SearchError, blame
from tuner_core.engine.backend import Pool, Report
from tuner_core.probes.probe import Probe
from tuner_core.trials.outcomes import MOST_KILLS, Outcome
from tuner_core.worker.task import JobFunction, Task, Unit

_TASK_SECONDS = 0.8  # Small fits are put together into tasks of about this length, which hides the cost of a task.
_SLOW_SECONDS = 3.0  # Work of this length is worth dividing, though some of it is then done twice.
_MOST_CELLS = 2000  # No task is asked to hold more.
_MOST_CELLS_BEFORE_A_SCORE = 4
_MOST_LOSSES = 20  # The search ends once the pool has lost the same work this often.
_WORKER_START_SECONDS = 20
_CALL_TRIES = 3


@dataclass
class RunningTask:
    """A task that the pool has, and what it has brought so far.

    Attributes
    ----------
    units : list of Unit
        The task's units, as they are to be queued again if some of their cells get no outcome.
    start : float
        When it was submitted, by `time.monotonic`.
    is_speculative : bool
        Whether it was started before any round asked for its cells.
    n_outcomes : int
        How many of its cells have an outcome, not counting cells that will be tried again.
    fit_seconds, probe_seconds : float
        The time spent on its cells' fits, and on its probes.
    was_spent_on_a_probe : bool
        Whether it held only a probe, or a probe killed its process. It then doesn't count as lost, even if it ends
        without the outcome of any cell.
    """

    task: Task
    units: list[Unit]
    start: float
    is_speculative: bool = False
    n_outcomes: int = 0
    fit_seconds: float = 0.0
    probe_seconds: float = 0.0
    was_spent_on_a_probe: bool = False


class TaskSizer:
    """Says how much work to hand out, going by the speed of the task that ended last."""

    def __init__(self) -> None:
        # Until a task has ended, everything is taken to be slow, so the first tasks are as small as they can be.
        self._task_seconds = math.inf
        self._seconds_per_cell = math.inf
        # The two times above may include a wait for a worker to start. This one counts only the fits.
        self._fit_seconds_per_cell = 0.0
        self._has_a_score = False

    def note_score(self) -> None:
        """Note that some cell has brought a score, and not an error."""
        self._has_a_score = True

    def note_speed(self, ended: RunningTask, seconds: float) -> None:
        """Learn from a task that has spent `seconds` on its cells, of which at least one has an outcome."""
        self._task_seconds = max(seconds, _TASK_SECONDS)
        self._seconds_per_cell = max(seconds, 1e-6) / ended.n_outcomes  # `n_cells` divides by this.
        self._fit_seconds_per_cell = ended.fit_seconds / ended.n_outcomes

    def n_cells(self, cells_left: int, n_workers: int) -> int:
        """Return how many cells the next task should have."""
        by_time = _TASK_SECONDS / self._seconds_per_cell
        # A task takes about half of a worker's share of what is left, so tasks shrink towards the end of the round and
        # the workers finish together. The "- 1" lets a lone worker take everything.
        by_share = cells_left / (2 * n_workers - 1)
        n_cells = min(by_time, by_share, _MOST_CELLS)

        # Errors come quickly, and a task full of them would delay the pause in which a common failure is looked for.
        if not self._has_a_score:
            n_cells = min(n_cells, _MOST_CELLS_BEFORE_A_SCORE)
        return max(1, int(n_cells))

    def is_worth_dividing(self, cells_left: int) -> bool:
        """Tell whether the rest of a round is so slow that even a shortcut's work should be divided among workers."""
        return self._fit_seconds_per_cell * cells_left > _SLOW_SECONDS

    def capacity(self, pool: Pool, seconds_left: float) -> int:
        """Return how many tasks a pool may have at once: one for each worker, and any backlog that it asks for.

        A task can't be taken back, so the backlog holds no more than can start within `seconds_left`.
        """
        size = pool.size
        backlog = int(getattr(pool, "backlog", 0))
        if seconds_left == math.inf:
            return size + backlog
        if size == 0:  # A pool that is waiting for its workers may still queue one task.
            return min(backlog, 1)

        # This allows each task twice as long as the last one took.
        n_in_time = int(size * seconds_left / (2 * self._task_seconds))
        return size + min(backlog, n_in_time)


class RunningTasks:
    """Hands tasks to a pool, and keeps each until it has ended.

    Parameters
    ----------
    label : str
        How errors name the backend.

    Attributes
    ----------
    by_id : dict
        The tasks that haven't ended.
    n_speculative : int
        How many of those are speculative.
    """

    def __init__(self, pool: Pool, label: str) -> None:
        self._pool = pool
        self._label = label
        self._ids = itertools.count()
        self._n_losses: Counter[tuple[float, ...]] = Counter()
        self._n_kills: Counter[tuple[int, int, float]] = Counter()
        self.by_id: dict[int, RunningTask] = {}
        self.n_speculative = 0

    @property
    def n_running(self) -> int:
        """How many tasks the pool has."""
        return len(self.by_id)

    @property
    def n_requested(self) -> int:
        """How many of the pool's tasks aren't speculative."""
        return len(self.by_id) - self.n_speculative

    def new_id(self) -> int:
        """Return an id for a task."""
        return next(self._ids)

    def submit(self, task: Task, is_speculative: bool = False) -> None:
        """Hand a task to the pool."""
        self.by_id[task.id] = RunningTask(task, list(task.units), time.monotonic(), is_speculative)
        if is_speculative:
            self.n_speculative += 1
        with blame(self._label):
            self._pool.submit(task)

    def collect(self) -> Iterator[Report]:
        """Yield the pool's reports."""
        with blame(self._label):
            yield from self._pool.collect()

    def remove(self, ended: RunningTask) -> None:
        """Forget a task that has ended."""
        del self.by_id[ended.task.id]
        if ended.is_speculative:
            self.n_speculative -= 1

    def has_probe(self, probe: Probe) -> bool:
        """Tell whether a probe is part of some running task."""
        for running in self.by_id.values():
            for _, other in running.task.probes:
                if other is probe:
                    return True
        return False

    def count_loss(self, task: Task) -> None:
        """Note that a task has ended with nothing to show. Raise SearchError if that keeps happening to its work."""
        # Work that is tried again gets a new task, so it is known by its first cell or by its probe.
        work: tuple[float, ...]
        if task.units:
            unit = task.units[0]
            work = (unit.graphs[0].number, unit.split, task.fraction)
        else:
            _, probe = task.probes[0]
            work = (probe.number, task.fraction)

        self._n_losses[work] += 1
        if self._n_losses[work] >= _MOST_LOSSES:
            raise SearchError(f"The {self._label} lost the same task {_MOST_LOSSES} times.")

    def grant_retry(self, outcome: Outcome, running: RunningTask) -> bool:
        """Tell whether a cell that ended its process gets another try, because the fault may not be its own.

        A kill from outside is retried until the cell has had `MOST_KILLS` of them. Its outcome is changed to a
        transient crash, which is what is recorded if no retry follows.

        A crash or a timeout is retried if a shortcut may have been doing other trials' work at the time. The cell's
        unit is then changed so that it runs again without shortcuts.
        """
        if outcome.cause == "killed":
            outcome.cause = "crash"
            outcome.transient = True
            cell = (outcome.trial, outcome.split, running.task.fraction)
            self._n_kills[cell] += 1
            if self._n_kills[cell] < MOST_KILLS:
                return True

        if outcome.cause not in ("crash", "timeout"):
            return False
        for place, unit in enumerate(running.units):
            if _may_have_worked_for_others(unit, outcome):
                running.units[place] = unit._replace(shortcuts=False)
                return True
        return False

    def call_on_worker(self, function: JobFunction, seconds: float) -> Any:
        """Have a worker call a generator function with the job. Use this only once no more cells are wanted.

        Return the last answer that the function yields, or None if that was lost. Raise TimeoutError if the worker
        stops the function for giving no answer within `seconds`, or if the pool doesn't report the task's end in time.
        """
        # The wait allows for a worker to start. But a task that is still running has been abandoned by the time
        # budget, and may block the call for long, so the wait is then shorter.
        longest_wait = 3 * seconds + _WORKER_START_SECONDS
        if self.n_requested > 0:
            longest_wait = 2 * seconds
        give_up_at = time.monotonic() + longest_wait

        with suppress(SearchError):  # The search mustn't be lost over this.
            for _ in range(_CALL_TRIES):
                with blame(self._label):
                    task = Task(self.new_id(), fraction=1.0, units=(), errand=function, timeout=seconds)
                    outcomes = self._run_alone(task, give_up_at)
                if outcomes is None or any(outcome.cause == "timeout" for outcome in outcomes):
                    raise TimeoutError
                if outcomes and outcomes[-1].cause != "killed":
                    return outcomes[-1].answer
        return None

    def _run_alone(self, task: Task, give_up_at: float) -> list[Outcome] | None:
        """Return a task's outcomes, or None if it doesn't end in time. Reports on other tasks are thrown away."""
        outcomes: list[Outcome] = []
        self._pool.submit(task)
        while time.monotonic() < give_up_at:
            for report in self._pool.collect():
                if report.task == task.id:
                    outcomes += report.outcomes
                    if report.done:
                        return outcomes
        return None


def _may_have_worked_for_others(unit: Unit, outcome: Outcome) -> bool:
    """Tell whether an outcome's cell is in this unit, and a shortcut may have done other trials' work during it."""
    if not unit.shortcuts or unit.split != outcome.split:
        return False
    return any(graph.works_for_others for graph in unit.graphs if graph.number == outcome.trial)
