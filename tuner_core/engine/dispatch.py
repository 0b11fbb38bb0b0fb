"""Keep a pool of workers busy with the cells of one round.

A round may hold millions of cells, and a pool may lose a task, end it early or report in any order. So the `Dispatcher`
never plans the whole round. It repeats three steps until every cell has an outcome, or the time is up:

1. Submit. While the pool has room, it takes units from a `UnitQueue` and hands them over as tasks, each with the probes
   that its trials need. Workers that are still idle then get speculative work from `WorkAhead`.
2. Receive. The outcomes of probes go to the `ProbeTracker`. Those of cells wait there until the probes have shown that
   workers compute what the driver would, and are then recorded in the `History`.
3. Queue again. When a task ends, any of its cells without an outcome go back to the queue. That one rule covers lost
   tasks, tasks that were cut short, and cells that get another try after a crash.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from tuner_core.basics.errors import SearchError
from tuner_core.engine.backend import Pool, Report
from tuner_core.engine.history import History
from tuner_core.engine.probing import ProbeTracker
from tuner_core.engine.progress import Progress
from tuner_core.engine.queue import UnitQueue
from tuner_core.engine.shortcut_verdicts import ShortcutVerdicts
from tuner_core.engine.tasks import RunningTask, RunningTasks, TaskSizer
from tuner_core.engine.time_budget import Deadline, OutOfTime
from tuner_core.engine.work_ahead import WorkAhead
from tuner_core.probes.probe import Probe
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker.task import JobFunction, Task, Unit

logger = logging.getLogger("tuner_core")

# A small probe in a task of its own may take this many seconds, or this many times the slowest probe so far if longer.
_LEAST_PROBE_TIMEOUT = 3.0
_PROBE_TIMEOUT_FACTOR = 20


class Dispatcher:
    """Runs rounds on a pool, one at a time.

    Parameters
    ----------
    label : str
        How errors name the backend.
    raises : bool
        Whether a crash or a timeout ends the search.

    Attributes
    ----------
    shortcut_verdicts : ShortcutVerdicts
        What the workers have found out about the shortcuts.
    work_ahead : WorkAhead
        Chooses speculative work for the workers that a round leaves idle.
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
        self._pool = pool
        self._history = history
        self._progress = progress
        self._probing = probing
        self._raises = raises
        self._tasks = RunningTasks(pool, label)
        self._sizer = TaskSizer()
        self._logged_notes: set[str] = set()
        self._round_width = 0  # The most tasks that this round has had at once, without the speculative ones.
        self._slowest_probe_seconds = 0.0
        self._probe_seconds = 0.0  # Spent on probes by the workers and the driver together.
        self._n_planned_cells = 0  # In the whole search. Workers tell from this whether checking a shortcut can pay.
        self.shortcut_verdicts = ShortcutVerdicts()
        self.work_ahead = ahead

    @property
    def n_workers(self) -> int:
        """The size of the pool, and at least one."""
        return max(1, self._pool.size)

    def expect_cells(self, n_cells: int) -> None:
        """Add a stage's estimate to the number of cells that the search will run."""
        self._n_planned_cells += n_cells

    def run(
        self,
        graphs: Sequence[TrialGraph],
        splits: Sequence[int],
        fraction: float,
        deadline: Callable[[], Deadline],
        should_pause: Callable[[], bool] = lambda: False,
    ) -> None:
        """Run each trial on each split, unless that cell has an outcome already. Raise OutOfTime at the deadline.

        Parameters
        ----------
        deadline : callable
            Returns the deadline as it now stands. That moves as fits show how long they take.
        should_pause : callable
            While it returns True, no more cells start, and this returns once the running ones have ended.
        """
        trials = self._history.trials
        done_ahead = self.work_ahead.begin_round(graphs, splits, fraction)
        self._probing.begin_round([trials[graph.number] for graph in graphs], fraction)
        self._accept(done_ahead, fraction)
        begun_ahead = set(self.work_ahead.awaited)

        def is_wanted(number: int, split: int) -> bool:
            if trials[number].has(split, fraction):
                return False
            cell = (number, split)
            return cell not in begun_ahead and cell not in self._probing.held

        queue = UnitQueue(graphs, splits, is_wanted)
        self._n_planned_cells = max(self._n_planned_cells, queue.cells_left)  # The estimates may have been too low.
        self.shortcut_verdicts.begin_round(graphs)
        try:
            self._run_queue(queue, fraction, deadline, should_pause)
        finally:
            # A shortcut that has failed its check may have given outcomes before that was known.
            unreliable = self.shortcut_verdicts.unreliable_outcomes()
            if unreliable:
                self._history.forget(unreliable, fraction)

        # Two kinds of cell may still lack an outcome: those just forgotten, and those whose speculative task gave none.
        lacks_speculative_outcome = any(not trials[number].has(split, fraction) for number, split in begun_ahead)
        if unreliable or lacks_speculative_outcome:
            self.run(graphs, splits, fraction, deadline, should_pause)

    def call_on_worker(self, function: JobFunction, seconds: float) -> Any:
        """Have a worker call a generator function with the job. Its first answer may take up to `seconds`.

        Return the last answer that it yields, or None if that was lost. Raise TimeoutError if the call takes too long.
        """
        return self._tasks.call_on_worker(function, seconds)

    def _run_queue(
        self, queue: UnitQueue, fraction: float, deadline: Callable[[], Deadline], should_pause: Callable[[], bool]
    ) -> None:
        self._round_width = 0
        is_round_start = True
        while queue or self._is_waiting():
            self._submit_awaited_probe()
            if should_pause():
                if not self._is_waiting():
                    return
            else:
                seconds_left = deadline().to_start - self._elapsed()
                if seconds_left > 0:
                    self._submit_cells(queue, fraction, is_round_start, seconds_left)
                    is_round_start = False
                elif not self._is_waiting():
                    raise OutOfTime

            for report in self._tasks.collect():
                self._receive(report, queue)
                self._check_clock(deadline)
            self._check_clock(deadline)

    def _is_waiting(self) -> bool:
        """Tell whether some cell that a round has asked for is still with the pool, or waits for a probe."""
        if self._tasks.n_requested > 0:
            return True
        return bool(self.work_ahead.awaited or self._probing.held)

    def _check_clock(self, deadline: Callable[[], Deadline]) -> None:
        """Let the observers know that time has passed. Past the deadline, abandon the running cells with OutOfTime."""
        self._progress.tick(self._pool)
        if not self._is_waiting() or self._elapsed() <= deadline().to_end:
            return

        # Keep as many as possible of the outcomes that only wait for a probe.
        self._probing.drop_search_wide_probes()
        self._accept(outcomes=[], fraction=1.0)  # Held outcomes are recorded with their own fractions.
        awaits_first_score = bool(self._probing.held) and self._history.n_cells == 0
        if self._is_waiting() and not awaits_first_score:
            raise OutOfTime

    def _elapsed(self) -> float:
        """Return the seconds that count against a deadline. Probes mustn't cost a search its first score."""
        if self._history.n_cells == 0:
            return self._history.elapsed - self._probe_seconds
        return self._history.elapsed

    def _submit_cells(self, queue: UnitQueue, fraction: float, is_round_start: bool, seconds_left: float) -> None:
        """Fill the pool with tasks from the queue, and then give speculative work to the workers that are left."""
        n_workers = self.n_workers
        capacity = self._sizer.capacity(self._pool, seconds_left)
        while self._tasks.n_running < capacity and queue:
            n_cells = self._sizer.n_cells(queue.cells_left, n_workers)

            # Cutting a unit up for idle workers fits its shared parts again. That pays only at the start of a round, or
            # once a unit has proved slow by coming back unfinished.
            n_workers_to_supply = 1
            if is_round_start or queue.has_unfinished_unit:
                n_workers_to_supply = n_workers - self._tasks.n_running
            if self._sizer.is_worth_dividing(queue.cells_left):
                queue.spread_last_units(n_workers)

            self._submit_units(queue.take(n_cells, n_workers_to_supply), fraction)
            self._round_width = max(self._round_width, self._tasks.n_requested)
        self._submit_speculative(n_workers)

    def _submit_speculative(self, n_workers: int) -> None:
        while self._tasks.n_running < n_workers:
            unit = self.work_ahead.take(n_workers, self._tasks.n_speculative, self._round_width)
            if unit is None:
                return
            trials = [self._history.trials[graph.number] for graph in unit.graphs]
            self._probing.begin_round(trials, fraction=1.0)  # This chooses probes for trials that no round has had yet.
            self._submit_units((unit,), fraction=1.0, is_speculative=True)

    def _submit_units(self, units: tuple[Unit, ...], fraction: float, is_speculative: bool = False) -> None:
        trial_numbers = (graph.number for unit in units for graph in unit.graphs)
        task = Task(
            self._tasks.new_id(),
            fraction,
            units,
            verdicts=self.shortcut_verdicts.verdicts,
            n_planned=self._n_planned_cells,
            probes=self._probing.probes_for(trial_numbers),
        )
        self._tasks.submit(task, is_speculative)

    def _submit_awaited_probe(self) -> None:
        """Give a task of its own to the first probe that outcomes wait for, and that isn't running already."""
        # The timeout goes by the probes so far. So wait until one has been timed, unless outcomes are held up already.
        if not self._slowest_probe_seconds and not self._probing.held:
            return
        if self._tasks.n_running >= self._sizer.capacity(self._pool, math.inf):
            return

        for probe in self._probing.awaited():
            if not self._tasks.has_probe(probe):
                probes = ((None, probe),)  # None says that the probe is tied to no trial's cell.
                timeout = self._timeout_of(probe)
                task = Task(self._tasks.new_id(), fraction=1.0, units=(), probes=probes, timeout=timeout)
                self._tasks.submit(task)
                return

    def _timeout_of(self, probe: Probe) -> float | None:
        # A whole cell is known to end. A small fit of a trial that has not run yet may take far too long.
        if probe.fit.is_whole_cell:
            return None
        return max(_LEAST_PROBE_TIMEOUT, _PROBE_TIMEOUT_FACTOR * self._slowest_probe_seconds)

    def _receive(self, report: Report, queue: UnitQueue) -> None:
        """Deal with a report's outcomes, and then with the end of its task, if the task is done."""
        running = self._tasks.by_id[report.task]
        outcomes = []
        for outcome in report.outcomes:
            if outcome.trial < 0:  # Probes are numbered below zero.
                self._receive_probe(outcome, running)
            else:
                outcomes.append(outcome)

        self.shortcut_verdicts.add_verdicts(outcomes)
        if self.shortcut_verdicts.has_failures:
            self.work_ahead.stop()

        if running.is_speculative:
            outcomes = self.work_ahead.receive(outcomes)
        else:
            outcomes = [outcome for outcome in outcomes if not self._tasks.grant_retry(outcome, running)]
        self._accept(outcomes, running.task.fraction)

        running.n_outcomes += len(outcomes)
        running.fit_seconds += sum(outcome.values.get("fit_time", 0) for outcome in outcomes if outcome.fitted)
        if any(outcome.error is None for outcome in outcomes):
            self._sizer.note_score()
        if report.done:
            self._end_task(running, report, queue)

    def _receive_probe(self, outcome: Outcome, running: RunningTask) -> None:
        worker_seconds = outcome.values.get("fit_time", 0)
        self._slowest_probe_seconds = max(self._slowest_probe_seconds, worker_seconds)

        start = time.monotonic()
        self._probing.receive(outcome)  # The driver may run the same fit here.
        driver_seconds = time.monotonic() - start
        self._probe_seconds += worker_seconds + driver_seconds

        running.probe_seconds += worker_seconds
        has_killed_its_process = outcome.answer is None
        if has_killed_its_process or not running.units:
            running.was_spent_on_a_probe = True

    def _accept(self, outcomes: Sequence[Outcome], fraction: float) -> None:
        """Record these outcomes unless they must wait for a probe, and any earlier ones whose wait is now over."""
        admitted_by_fraction = self._probing.admit(outcomes, fraction)
        for admitted_fraction, admitted in admitted_by_fraction.items():
            # An outcome has an `exception` only if that is to end the search. An ordinary `error` is recorded.
            recorded = [outcome for outcome in admitted if not outcome.exception]
            self._history.record(recorded, admitted_fraction)
            self.shortcut_verdicts.note_recorded(recorded)
            for outcome in admitted:
                self._log_notes(outcome)
                self._raise_if_fatal(outcome)

    def _end_task(self, ended: RunningTask, report: Report, queue: UnitQueue) -> None:
        self._tasks.remove(ended)
        if ended.is_speculative:
            self.work_ahead.end_task(ended.task.cells())
            return

        seconds = report.seconds
        if not seconds:
            seconds = time.monotonic() - ended.start
        queue.give_back(ended.units)  # Only their cells that lack an outcome are queued again.
        if ended.n_outcomes:
            self._sizer.note_speed(ended, seconds - ended.probe_seconds)
        elif not ended.was_spent_on_a_probe:
            self._tasks.count_loss(ended.task)

    def _log_notes(self, outcome: Outcome) -> None:
        """Log those of an outcome's notes that no earlier one has had."""
        for note in outcome.notes:
            if note not in self._logged_notes:
                self._logged_notes.add(note)
                logger.warning("%s", note)

    def _raise_if_fatal(self, outcome: Outcome) -> None:
        if outcome.exception:
            raise outcome.exception
        if self._raises and outcome.cause in ("crash", "timeout"):
            params = self._history.trials[outcome.trial].params
            raise SearchError(f"{outcome.error} Its parameters: {params}")
