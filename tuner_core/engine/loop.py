"""The search loop: a sampler proposes, a scheduler evaluates, until the budget is spent."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from tuner_core.basics.errors import blame
from tuner_core.contracts.protocols import Scheduler
from tuner_core.contracts.records import Shape
from tuner_core.engine.common_failure import AllFail, CommonFailure
from tuner_core.engine.dispatch import Dispatcher
from tuner_core.engine.finalists import Finalists
from tuner_core.engine.history import History
from tuner_core.engine.patience import n_without_gain
from tuner_core.engine.progress import Progress
from tuner_core.engine.proposals import CheckedStage, Proposals
from tuner_core.engine.starts import Start, add_starts, earlier_trials
from tuner_core.engine.time_budget import Deadline, OutOfTime, TimeBudget
from tuner_core.engine.work_ahead import LEAST_WORKERS
from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.space import Space
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import Trial
from tuner_core.worker.job import Job

_LONGEST_PASS = 2000  # candidates of an endless stage, after which its scheduler finishes the best


class _Peeked(BaseException):
    """Ends a scheduler's call early. It isn't an Exception, so that it passes through the scheduler's code."""


class Reviser(Protocol):
    """May change which trials keep the limits."""

    def watch(self, trials: Sequence[Trial]) -> None:
        """Look at the trials after a batch."""

    def revise(self, trials: Sequence[Trial]) -> bool:
        """Tell whether it has changed something, now that the fits are over. It is asked until it says no."""


class Loop:
    """Runs the stages of one search."""

    def __init__(
        self,
        job: Job,
        space: Space,
        sharing: SharingPlanner,
        finalists: Finalists,
        history: History,
        progress: Progress,
        dispatcher: Dispatcher,
        reviser: Reviser | None,
    ) -> None:
        self._job, self._space, self._sharing, self._finalists = job, space, sharing, finalists
        self._history, self._progress, self._dispatcher = history, progress, dispatcher
        self._reviser = reviser
        self._time_budget = TimeBudget(job.time_budget, history, finalists.n_complete)
        self._starts: Sequence[Start] = ()  # until they have been tried
        self._ending = "finished"
        self._engine_error: Exception | None = None
        self._common_failure = CommonFailure(space, history)
        is_drop_in = reviser is None
        if not is_drop_in:  # A drop-in tries every candidate, as scikit-learn does.
            history.listeners.append(self._common_failure.hear)

    def run(self, stages: Sequence[CheckedStage], starts: Sequence[Start] = ()) -> str:
        """Search, and return why it stopped: "finished", "patience", "time", or "error" if all would fail."""
        self._starts = starts
        try:
            for index, stage in enumerate(stages):
                if stage.n_trials == math.inf:
                    self._run_endless_stage(index, stage)
                else:
                    self._run_stage(index, stage)
            self._complete_finalists()
            while self._revise():
                self._complete_finalists()
        except OutOfTime:
            self._dispatcher.ahead.expect(False, [])
            with suppress(OutOfTime):
                self._complete(itertools.islice(self._time_budget.leaders(), 1))
                self._complete_finalists()
                self._complete(self._time_budget.leaders())
            while self._revise():
                pass  # there is no time to complete others
            return "time"
        except AllFail:
            return "error"
        return self._ending

    def _revise(self) -> bool:
        return self._reviser is not None and self._reviser.revise(tuple(self._history.trials))

    def _run_endless_stage(self, index: int, stage: CheckedStage) -> None:
        """Run a stage again and again, each time with as many candidates as so far, until the space is used up."""
        history, usual = self._history, replace(stage, n_trials=None).budget(self._space)
        n_proposed = 0
        self._ending = "finished"
        while True:
            n_cells, n_trials = history.n_cells, max(usual, min(n_proposed, _LONGEST_PASS))
            self._run_stage(index, replace(stage, n_trials=n_trials))
            n_proposed += n_trials
            if self._ending == "patience":
                return
            if history.n_cells == n_cells:
                break
        self._complete(self._time_budget.leaders())
        if any(trial.status == "dropped" and trial.fraction for trial in history.trials):
            raise OutOfTime

    def _complete_finalists(self) -> None:
        while missing := self._finalists.missing(self._history.trials, self._space):
            self._complete([missing])

    def _complete(self, rounds: Iterable[Sequence[Trial]]) -> None:
        for trials in rounds:
            self._evaluate(trials, range(len(self._job.folds)))

    def _run_stage(self, index: int, stage: CheckedStage) -> None:
        history, space, folds, scheduler = self._history, self._space, self._job.folds, stage.scheduler
        if stage.narrow and (best := tied_for_best(history.for_sampler(space, is_whole=True))):
            space = space.around(best[0].params)
        n_rows = min(len(train) for train, _ in folds.splits)
        n_units = self._job.resource[1] if self._job.resource else None
        shape = Shape(stage.budget(space), len(folds), n_rows, self._finalists.n_raced, n_units)
        with self._blaming(stage):
            n_fits = scheduler.count(shape) if hasattr(scheduler, "count") else shape.n_trials * shape.n_splits
        self._progress.begin_stage(shape.n_trials + len(self._starts), n_fits + len(self._starts) * len(folds))
        self._dispatcher.trust.n_planned += n_fits
        self._try_starts()
        proposals = Proposals(
            stage, space, self._space, history, self._sharing, may_end_early=bool(self._job.time_budget)
        )
        for batch in proposals.batches(shape.n_trials, [self._job.seed or 0, index]):
            upcoming = proposals.upcoming
            with self._blaming(stage):
                next_cells = self._peek(scheduler, upcoming, shape)
                self._dispatcher.ahead.expect(bool(proposals.n_left or upcoming), next_cells)
                scheduler.screen(batch, self._evaluate, history.without(upcoming), shape)
            if self._reviser:
                self._reviser.watch(tuple(history.trials))
            has_more = proposals.n_left or proposals.upcoming
            if has_more and stage.patience and n_without_gain(history.trials, proposals.trials) >= stage.patience:
                self._ending = "patience"
                break
        if proposals.n_left and getattr(stage.sampler, "has_patience", False):
            self._ending = "patience"
        self._dispatcher.ahead.expect(False, [])
        with self._blaming(stage):
            upcoming = proposals.upcoming  # which is empty, unless patience has run out
            candidates = [trial for trial in proposals.trials if trial.fraction or trial not in upcoming]
            scheduler.finish(candidates, self._evaluate, history.without(upcoming), shape)

    def _try_starts(self) -> None:
        if starts := self._starts:
            self._starts, trials = (), add_starts(starts, self._space, self._history)
            self._history.n_starts = len(self._history.trials)
            self._complete([trials])
            self._history.earlier = earlier_trials(starts, trials, self._space, self._history)

    def _peek(self, scheduler: Scheduler, batch: Sequence[Trial], shape: Shape) -> list[tuple[Trial, int]]:
        """Return the cells that a scheduler would first ask for, given a batch. It keeps no state, so it won't know."""
        cells: list[tuple[Trial, int]] = []

        def note(candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0) -> NoReturn:
            if fraction == 1:
                cells.extend(itertools.product(candidates, map(int, splits)))
            raise _Peeked

        if batch and self._dispatcher.n_workers >= LEAST_WORKERS:
            with suppress(_Peeked):
                scheduler.screen(batch, note, tuple(self._history.trials), shape)
        return cells

    def _evaluate(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        """Run one round for the scheduler."""
        trials = list(candidates)
        splits, n_splits = [int(split) for split in splits], len(self._job.folds)
        if not 0 < fraction <= 1 or not all(0 <= split < n_splits for split in splits):
            raise ValueError(f"evaluate takes splits below {n_splits} and a fraction above 0, up to 1.")
        try:
            self._run_round(list(dict.fromkeys(trials)), list(dict.fromkeys(splits)), float(fraction))
        except Exception as error:
            self._engine_error = error
            raise
        scores = np.array([trial.scores_at(fraction) for trial in trials]).reshape(-1, n_splits)[:, splits]
        return _behind_if_outside(scores, trials) if self._history.limits else scores

    def _run_round(self, trials: Sequence[Trial], splits: Sequence[int], fraction: float) -> None:
        unsettled = [trial for trial in trials if self._history.open_curve(trial)]
        if unsettled and (splits, fraction) != ([0], 1):  # their other cells need the rounds that the first fold finds
            self._run_round(unsettled, [0], 1.0)
            trials = [trial for trial in trials if trial not in unsettled or trial.status != "failed"]
        self._history.restore(trials, splits, fraction)
        completes = fraction == 1 and len(splits) == len(self._job.folds)
        deadline = partial(self._time_budget.deadline, completes, self._dispatcher.n_workers)
        unfinished = [trial for trial in trials if not all(trial.has(split, fraction) for split in splits)]
        # A round may outlast a time budget, so one trial goes ahead until there is a result to fall back on.
        goes_ahead = completes and self._time_budget.lacks_a_result
        try:
            for some in (unfinished[:1], unfinished[1:]) if goes_ahead else (unfinished,):
                self._run_cells(some, splits, fraction, deadline)
        finally:
            self._history.end_round(trials)

    def _run_cells(
        self, trials: Sequence[Trial], splits: Sequence[int], fraction: float, deadline: Callable[[], Deadline]
    ) -> None:
        """Run a round's cells. If a fold brings nothing but errors, see first whether all would fail."""
        failure = self._common_failure
        graphs = [self._graph_of(trial, fraction) for trial in trials]
        self._dispatcher.run(graphs, splits, fraction, deadline, lambda: bool(failure.splits_to_check(splits)))
        splits_to_check = failure.splits_to_check(splits)
        if not splits_to_check:
            return
        unlike = [self._graph_of(trial, fraction) for trial in failure.unlike(trials)]
        self._dispatcher.run(unlike, splits_to_check, fraction, deadline)
        if failure.is_certain():
            raise AllFail
        self._dispatcher.run(graphs, splits, fraction, deadline)

    def _graph_of(self, trial: Trial, fraction: float) -> TrialGraph:
        if share := self._job.share_of_resource(fraction):
            trial = trial.renamed(trial.number, trial.params | share, trial.key, trial.family, ())
        return self._sharing.graph_of(trial, self._history.open_curve(trial))

    @contextmanager
    def _blaming(self, stage: CheckedStage) -> Iterator[None]:
        """Name the scheduler in its own errors, but not in those that only pass through it."""
        try:
            yield
        except Exception as error:
            if error is self._engine_error:
                raise
            with blame(stage.scheduler_label):
                raise


def _behind_if_outside(scores: NDArray[np.float64], trials: Sequence[Trial]) -> NDArray[np.float64]:
    """Give trials outside the limits lower scores than all others, and the lowest to those furthest out."""
    excess = np.array([trial.excess for trial in trials]).reshape(-1, 1)
    lowest = scores[np.isfinite(scores)].min(initial=0)
    return np.where((excess > 0) & np.isfinite(scores), (lowest - 1) * (2 + np.arctan(excess)), scores)
