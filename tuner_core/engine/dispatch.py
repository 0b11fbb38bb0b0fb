"""Keep a pool of workers busy with the cells of one round."""

import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tuner_core.basics.errors import SearchError, blame
from tuner_core.engine.backend import Pool, Report
from tuner_core.engine.history import History
from tuner_core.engine.probing import ProbeTracker
from tuner_core.engine.progress import Progress
from tuner_core.engine.queue import UnitQueue
from tuner_core.engine.time_budget import Deadline, OutOfTime
from tuner_core.engine.trust import Trust
from tuner_core.engine.work_ahead import WorkAhead
from tuner_core.engine.worker_calls import call_on_worker
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import MOST_KILLS, Outcome
from tuner_core.worker.task import JobFunction, Task, Unit

logger = logging.getLogger("tuner_core")

_TASK_SECONDS = 0.8  # small fits are batched to about this, which hides a cluster's cost per task
_SLOW_SECONDS = 3.0  # work of this length is worth dividing, though some of it is then done twice
_MAX_CELLS = 2000
_MAX_FAILING_CELLS = 4
_LOSSES = 20
_START_SECONDS = 20
_LEAST_PROBE_SECONDS = 3.0  # a small probe in a task of its own may take this long...
_PROBE_FITS = 20  # ...or as long as this many of the slowest probe so far


@dataclass
class _Running:
    """A task that the pool has, and how many outcomes it has brought."""

    task: Task
    units: list[Unit]
    start: float
    is_guess: bool = False
    n_outcomes: int = 0
    fit_seconds: float = 0.0
    probe_seconds: float = 0.0
    has_news_of_a_probe: bool = False  # which then explains why no cell has an outcome


class Dispatcher:
    """Runs rounds on a pool.

    Parameters
    ----------
    label : str
        How errors name the backend.
    raises : bool
        Whether a crash or a timeout ends the search.

    Attributes
    ----------
    trust : Trust
        What the workers have found out about the shortcuts.
    ahead : WorkAhead
        What workers do that a round leaves idle.
    """

    def __init__(
        self,
        pool: Pool,
        label: str,
        history: History,
        progress: Progress,
        probing: ProbeTracker,
        ahead: WorkAhead,
        raises: bool,
    ) -> None:
        self._pool, self._label, self._history, self._progress, self._raises = pool, label, history, progress, raises
        self._probing = probing
        self.ahead = ahead
        self._ids = itertools.count()
        self._running: dict[int, _Running] = {}
        self._setbacks: Counter[tuple[Any, ...]] = Counter()
        self._logged: set[str] = set()
        self._n_guesses = 0  # of the running tasks
        self._width = 0  # the most tasks that the round has had at once
        self._cell_seconds = self._task_seconds = math.inf
        self._has_a_score = False
        self._fit_seconds = 0.0  # of the latest task, by the cell, and without any wait for a worker to start
        self._slowest_probe_seconds = 0.0
        self._probe_seconds = 0.0  # of the workers and the driver together
        self.trust = Trust()

    @property
    def n_workers(self) -> int:
        """The size of the pool, and at least one."""
        return max(1, self._pool.size)

    def run(
        self,
        graphs: Sequence[TrialGraph],
        splits: Sequence[int],
        fraction: float,
        deadline: Callable[[], Deadline],
        should_pause: Callable[[], bool] = lambda: False,
    ) -> None:
        """Run the cells that have no outcome yet. The deadline moves as fits show how long they take.

        While `should_pause` says so it starts no more, and returns once the running ones have ended.
        """
        trials, known = self._history.trials, self.ahead.begin_round(graphs, splits, fraction)
        self._probing.begin_round([trials[graph.number] for graph in graphs], fraction)
        self._accept(known, fraction)
        begun = set(self.ahead.awaited)

        def is_wanted(number: int, split: int) -> bool:
            cell = number, split
            return not trials[number].has(split, fraction) and cell not in begun and cell not in self._probing.held

        queue = UnitQueue(graphs, splits, is_wanted)
        self.trust.begin_round(graphs, queue.cells_left)
        try:
            self._run_queue(queue, fraction, deadline, should_pause)
        finally:
            if tainted := self.trust.tainted():
                self._history.forget(tainted, fraction)
        if tainted or not all(trials[number].has(split, fraction) for number, split in begun):
            self.run(graphs, splits, fraction, deadline, should_pause)

    def _run_queue(
        self, queue: UnitQueue, fraction: float, deadline: Callable[[], Deadline], should_pause: Callable[[], bool]
    ) -> None:
        is_first, self._width = True, 0
        while queue or self._is_waiting():
            self._submit_probes()
            if should_pause():
                if not self._is_waiting():
                    return
            elif (seconds_left := deadline().to_start - self._elapsed()) > 0:
                self._submit(queue, fraction, is_first, seconds_left)
                is_first = False
            elif not self._is_waiting():
                raise OutOfTime
            for report in self._collect():
                self._receive(report, queue)
                self._check_clock(deadline)
            self._check_clock(deadline)

    def _is_waiting(self) -> bool:
        """Tell whether some cell that a round has asked for is still with the pool, or waits for a probe."""
        return len(self._running) > self._n_guesses or bool(self.ahead.awaited or self._probing.held)

    def call_on_worker(self, errand: JobFunction, seconds: float) -> Any:
        """Have a worker call a function of the job whose first step may take `seconds`.

        Return its last answer, or None if that was lost. Raise TimeoutError if it had to be given up.
        """
        # It may be queued behind a fit that the time budget has abandoned, or else have to wait for a worker to start.
        is_blocked = len(self._running) > self._n_guesses
        patience = 2 * seconds if is_blocked else 3 * seconds + _START_SECONDS
        return call_on_worker(self._pool, self._label, self._ids, errand, seconds, patience)

    def _check_clock(self, deadline: Callable[[], Deadline]) -> None:
        self._progress.tick(self._pool)
        if not self._is_waiting() or self._elapsed() <= deadline().to_end:
            return
        self._probing.hurry()
        self._accept([], 1.0)
        awaits_first_score = bool(self._probing.held) and not self._history.n_cells
        if self._is_waiting() and not awaits_first_score:
            raise OutOfTime

    def _elapsed(self) -> float:
        """Return the seconds that count against a deadline. Probes mustn't cost a search its first score."""
        return self._history.elapsed - (0 if self._history.n_cells else self._probe_seconds)

    def _submit(self, queue: UnitQueue, fraction: float, is_first: bool, seconds_left: float) -> None:
        size, limit = self.n_workers, self._pool.size + self._backlog(seconds_left)
        while len(self._running) < limit and queue:
            # Batches shrink towards the end, so that the workers finish together.
            cells = min(_TASK_SECONDS / self._cell_seconds, queue.cells_left / (2 * size - 1), _MAX_CELLS)
            if not self._has_a_score:  # Errors come quickly, and a large batch of them would delay a pause.
                cells = min(cells, _MAX_FAILING_CELLS)
            # Cutting a unit fits its shared parts again, which pays only at the start or once it has proved slow.
            idle = size - len(self._running) if is_first or queue.resumes_a_unit else 1
            if self._fit_seconds * queue.cells_left > _SLOW_SECONDS:
                queue.spread_last_units(size)
            self._start(queue.take(max(1, int(cells)), idle), fraction)
            self._width = max(self._width, len(self._running) - self._n_guesses)
        while len(self._running) < size and (unit := self.ahead.take(size, self._n_guesses, self._width)):
            self._probing.begin_round([self._history.trials[graph.number] for graph in unit.graphs], 1.0)
            self._start((unit,), 1.0, is_guess=True)

    def _submit_probes(self) -> None:
        """Give a task of its own to a probe that outcomes wait for, unless it is running already."""
        has_a_yardstick = bool(self._slowest_probe_seconds or self._probing.held)
        if not has_a_yardstick or len(self._running) >= self._pool.size + self._backlog(math.inf):
            return
        for probe in self._probing.awaited():
            if not any(probe is other for running in self._running.values() for _, other in running.task.probes):
                # A whole cell is known to end. A small fit at the far end of the space may take far too long.
                seconds = max(_LEAST_PROBE_SECONDS, _PROBE_FITS * self._slowest_probe_seconds)
                timeout = None if probe.fit.cell else seconds
                self._hand_over(Task(next(self._ids), 1.0, (), probes=((None, probe),), timeout=timeout))
                return

    def _backlog(self, seconds_left: float) -> int:
        """Return how many tasks may wait in the pool: no more than can start in time, as none can be taken back."""
        wanted = int(getattr(self._pool, "backlog", 0))
        if seconds_left == math.inf:
            return wanted
        return min(wanted, int(max(self._pool.size * seconds_left / (2 * self._task_seconds), not self._pool.size)))

    def _start(self, units: tuple[Unit, ...], fraction: float, is_guess: bool = False) -> None:
        probes = self._probing.probes_for(graph.number for unit in units for graph in unit.graphs)
        trust = self.trust
        task = Task(next(self._ids), fraction, units, verdicts=trust.verdicts, n_planned=trust.n_planned, probes=probes)
        self._hand_over(task, is_guess)

    def _hand_over(self, task: Task, is_guess: bool = False) -> None:
        self._running[task.id] = _Running(task, list(task.units), time.monotonic(), is_guess)
        self._n_guesses += is_guess
        with blame(self._label):
            self._pool.submit(task)

    def _collect(self) -> Iterator[Report]:
        with blame(self._label):
            yield from self._pool.collect()

    def _receive(self, report: Report, queue: UnitQueue) -> None:
        running = self._running[report.task]
        task = running.task
        cells = self._hear_probes(report.outcomes, running)
        self.trust.hear_verdicts(cells)
        if self.trust.has_failures:
            self.ahead.stop()
        if running.is_guess:
            outcomes = self.ahead.hear(cells)
        else:
            outcomes = [outcome for outcome in cells if not self._will_retry(outcome, running)]
        self._accept(outcomes, task.fraction)
        running.n_outcomes += len(outcomes)
        self._has_a_score |= any(outcome.error is None for outcome in outcomes)
        running.fit_seconds += sum(outcome.values.get("fit_time", 0) for outcome in outcomes if outcome.fitted)
        if report.done:
            del self._running[task.id]
            seconds = report.seconds or time.monotonic() - running.start
            self._end(running, seconds - running.probe_seconds, queue)

    def _hear_probes(self, outcomes: Sequence[Outcome], running: _Running) -> list[Outcome]:
        """Have the outcomes of probes judged, and return those of cells."""
        for outcome in outcomes:
            if outcome.trial < 0:
                seconds = outcome.values.get("fit_time", 0)
                self._slowest_probe_seconds = max(self._slowest_probe_seconds, seconds)
                start = time.monotonic()
                self._probing.hear(outcome)
                self._probe_seconds += seconds + time.monotonic() - start
                running.probe_seconds += seconds
                running.has_news_of_a_probe |= outcome.answer is None or not running.units
        return [outcome for outcome in outcomes if outcome.trial >= 0]

    def _accept(self, outcomes: Sequence[Outcome], fraction: float) -> None:
        """Record the outcomes that probes vouch for, among them any that were waiting for one."""
        for its_fraction, admitted in self._probing.admit(outcomes, fraction).items():
            recorded = [outcome for outcome in admitted if not outcome.exception]
            self._history.record(recorded, its_fraction)
            self.trust.note_recorded(recorded)
            for outcome in admitted:
                self._pass_on(outcome)

    def _end(self, running: _Running, seconds: float, queue: UnitQueue) -> None:
        task = running.task
        if running.is_guess:
            self._n_guesses -= 1
            self.ahead.end(task.cells())
            return
        queue.give_back(running.units)
        if running.n_outcomes:
            self._task_seconds = max(seconds, _TASK_SECONDS)
            self._cell_seconds = max(seconds, 1e-6) / running.n_outcomes
            self._fit_seconds = running.fit_seconds / running.n_outcomes
        elif not running.has_news_of_a_probe:
            self._count_loss(task)

    def _count_loss(self, task: Task) -> None:
        work = (task.units[0].graphs[0].number, task.units[0].split) if task.units else (task.probes[0][1].number,)
        if self._count("lost", *work, task.fraction) >= _LOSSES:
            raise SearchError(f"The {self._label} lost the same task {_LOSSES} times.")

    def _pass_on(self, outcome: Outcome) -> None:
        """Log an outcome's notes, once each, and raise its error if that ends the search."""
        for note in outcome.notes:
            if note not in self._logged:
                self._logged.add(note)
                logger.warning("%s", note)
        if outcome.exception:
            raise outcome.exception
        if self._raises and outcome.cause in ("crash", "timeout"):
            raise SearchError(f"{outcome.error} Its parameters: {self._history.trials[outcome.trial].params}")

    def _will_retry(self, outcome: Outcome, running: _Running) -> bool:
        """Tell whether a cell that ended its process gets another try, because the fault may not be its own."""
        if outcome.cause == "killed":
            outcome.cause, outcome.transient = "crash", True
            if self._count("killed", outcome.trial, outcome.split, running.task.fraction) < MOST_KILLS:
                return True
        if outcome.cause not in ("crash", "timeout"):
            return False
        for place, unit in enumerate(running.units):
            suspects = (one for one in unit.graphs if one.number == outcome.trial and one.works_for_others)
            if unit.shortcuts and unit.split == outcome.split and any(suspects):
                running.units[place] = unit._replace(shortcuts=False)
                return True
        return False

    def _count(self, *setback: Any) -> int:
        self._setbacks[setback] += 1
        return self._setbacks[setback]
