"""The search loop: a sampler proposes, a scheduler evaluates, until the budget is spent."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NoReturn, Protocol

from tuner_core.basics.errors import blame
from tuner_core.contracts.protocols import Scheduler
from tuner_core.contracts.records import Shape
from tuner_core.engine.common_failure import AllFail, CommonFailure
from tuner_core.engine.dispatch import Dispatcher
from tuner_core.engine.finalists import Finalists
from tuner_core.engine.history import History
from tuner_core.engine.progress import Progress
from tuner_core.engine.proposals import CheckedStage, Proposals
from tuner_core.engine.rounds import RoundRunner
from tuner_core.engine.starts import Start, add_starts, earlier_trials
from tuner_core.engine.time_budget import OutOfTime, TimeBudget
from tuner_core.engine.work_ahead import LEAST_WORKERS
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.space import Space
from tuner_core.trials.evidence import n_without_gain
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import Trial
from tuner_core.worker.job import Job

_LONGEST_PASS = 2000  # After this many candidates of an endless stage, its scheduler finishes the best.


class _EndOfPreview(BaseException):
    """Ends a scheduler's call early. It isn't an Exception, so that it passes through the scheduler's code."""


class FeatureCalls(Protocol):
    """What the loop asks of the search's features. A feature may change which trials are within the limits."""

    def watch(self, trials: Sequence[Trial]) -> None:
        """Show the features all trials, after a batch."""

    def revise(self, trials: Sequence[Trial]) -> bool:
        """Let the features correct, after the last fit, how trials stand against the limits. Tell whether any did.

        For example, a leader's final model may turn out too large. Other trials may then have to be completed, after
        which this is called again, until it returns False.
        """


class Loop:
    """Runs the stages of one search.

    Parameters
    ----------
    features : FeatureCalls or None
        None for a drop-in, such as `GridSearchCV`, whose search no feature takes part in.
    tries_every_candidate : bool
        Whether the search goes on even if all its candidates fail alike, as scikit-learn's does.
    """

    def __init__(
        self,
        job: Job,
        space: Space,
        sharing: SharingPlanner,
        finalists: Finalists,
        history: History,
        progress: Progress,
        dispatcher: Dispatcher,
        features: FeatureCalls | None,
        tries_every_candidate: bool,
    ) -> None:
        self._job = job
        self._space = space
        self._sharing = sharing
        self._finalists = finalists
        self._history = history
        self._progress = progress
        self._dispatcher = dispatcher
        self._features = features
        self._untried_starts: Sequence[Start] = ()
        self._stop_reason = "finished"
        self._time_budget = TimeBudget(job.time_budget, history, finalists.n_complete)

        common_failure = CommonFailure(space, history)
        if not tries_every_candidate:
            history.listeners.append(common_failure.add_outcome)
        self._rounds = RoundRunner(job, sharing, history, dispatcher, self._time_budget, common_failure)

    def run(self, stages: Sequence[CheckedStage], starts: Sequence[Start] = ()) -> str:
        """Search, and return why it stopped: "finished", "patience", "time", or "error" if all would fail."""
        self._untried_starts = starts
        try:
            for index, stage in enumerate(stages):
                if stage.n_trials == math.inf:
                    self._run_endless_stage(index, stage)
                else:
                    self._run_stage(index, stage)
            self._complete_finalists()
            while self._revise_limits():
                self._complete_finalists()
        except OutOfTime:
            self._use_reserved_time()
            return "time"
        except AllFail:
            return "error"
        return self._stop_reason

    def _use_reserved_time(self) -> None:
        """Complete what the rest of the time budget allows: the leader, then the finalists, then the next best."""
        self._dispatcher.work_ahead.expect(more_candidates=False, cells=[])
        with suppress(OutOfTime):
            leading_family = next(self._time_budget.leaders(), None)
            if leading_family is not None:
                self._complete(leading_family)
            self._complete_finalists()
            self._complete_leaders()
        while self._revise_limits():
            pass  # There is no time to complete other trials.

    def _revise_limits(self) -> bool:
        """Let the features correct how trials stand against the limits, and tell whether any did."""
        if self._features is None:
            return False
        return self._features.revise(tuple(self._history.trials))

    def _complete(self, trials: Sequence[Trial]) -> None:
        """Run some trials on every fold."""
        self._rounds.evaluate(trials, range(len(self._job.folds)))

    def _complete_finalists(self) -> None:
        while missing := self._finalists.missing(self._history.trials, self._space):
            self._complete(missing)

    def _complete_leaders(self) -> None:
        """Complete the dropped trials, the most promising family first, for as long as there is time."""
        for family in self._time_budget.leaders():
            self._complete(family)

    def _run_endless_stage(self, index: int, stage: CheckedStage) -> None:
        """Run a stage whose `n_trials` is infinite, until the space, the patience or the time is used up.

        It runs in passes, each with as many candidates as all the passes before it, up to `_LONGEST_PASS`.
        """
        history = self._history
        usual_budget = replace(stage, n_trials=None).budget(self._space)
        n_proposed = 0
        self._stop_reason = "finished"
        while True:
            n_cells_before = history.n_cells
            n_trials = max(usual_budget, min(n_proposed, _LONGEST_PASS))
            self._run_stage(index, replace(stage, n_trials=n_trials))
            n_proposed += n_trials
            if self._stop_reason == "patience":
                return
            if history.n_cells == n_cells_before:  # The pass found nothing new to run.
                break

        # The rest of the time goes to the dropped trials. If one of them stays unfinished, the time has run out.
        self._complete_leaders()
        if any(trial.status == "dropped" and trial.has_begun for trial in history.trials):
            raise OutOfTime

    def _run_stage(self, index: int, stage: CheckedStage) -> None:
        space = self._space_of(stage)
        shape = self._shape_of(stage, space)
        self._announce(stage, shape)
        self._try_starts()

        has_time_budget = bool(self._job.time_budget)
        proposals = Proposals(stage, space, self._space, self._history, self._sharing, may_end_early=has_time_budget)
        seed = [self._job.seed or 0, index]
        for batch in proposals.batches(shape.n_trials, seed):
            self._screen(batch, stage, proposals, shape)
            if self._features:
                self._features.watch(tuple(self._history.trials))
            if self._is_out_of_patience(stage, proposals):
                self._stop_reason = "patience"
                break

        # A sampler with a patience of its own shows that it has run out by proposing no more.
        if proposals.n_left and getattr(stage.sampler, "has_patience", False):
            self._stop_reason = "patience"
        self._finish(stage, proposals, shape)

    def _space_of(self, stage: CheckedStage) -> Space:
        """Return the search's space, or for a stage that narrows it, the part around the best trial so far."""
        if not stage.narrow:
            return self._space
        best = tied_for_best(self._history.for_sampler(self._space, is_whole=True))
        if not best:
            return self._space
        return self._space.around(best[0].params)

    def _shape_of(self, stage: CheckedStage, space: Space) -> Shape:
        folds = self._job.folds
        n_rows = min(len(train) for train, _ in folds.splits)
        n_units = None
        if self._job.resource:  # It holds a parameter's name, such as "n_estimators", and the estimator's own value.
            _, n_units = self._job.resource
        return Shape(stage.budget(space), len(folds), n_rows, n_finalists=self._finalists.n_raced, n_units=n_units)

    def _announce(self, stage: CheckedStage, shape: Shape) -> None:
        """Tell the progress and the shortcuts' verdicts how many fits a stage is expected to take."""
        with self._blaming_scheduler(stage):
            if hasattr(stage.scheduler, "count"):
                n_fits = stage.scheduler.count(shape)
            else:
                n_fits = shape.n_trials * shape.n_splits

        n_starts = len(self._untried_starts)
        self._progress.begin_stage(shape.n_trials + n_starts, n_fits + n_starts * shape.n_splits)
        self._dispatcher.expect_cells(n_fits)

    def _try_starts(self) -> None:
        """Run the settings of `start_from` on every fold, and give the history the trials of their earlier searches.

        Only the first stage finds any untried.
        """
        starts = self._untried_starts
        if not starts:
            return
        self._untried_starts = ()

        history = self._history
        trials = add_starts(starts, self._space, history)
        history.n_starts = len(history.trials)
        self._complete(trials)
        history.earlier = earlier_trials(starts, trials, self._space, history)

    def _screen(self, batch: list[Trial], stage: CheckedStage, proposals: Proposals, shape: Shape) -> None:
        """Hand a batch to the scheduler. Idle workers may meanwhile start on the next, if that has been proposed."""
        with self._blaming_scheduler(stage):
            next_cells = self._preview_first_round(stage.scheduler, proposals.upcoming, shape)
            self._dispatcher.work_ahead.expect(proposals.has_more, next_cells)
            visible_trials = self._history.for_scheduler(proposals.upcoming)
            stage.scheduler.screen(batch, self._rounds.evaluate, visible_trials, shape)

    def _is_out_of_patience(self, stage: CheckedStage, proposals: Proposals) -> bool:
        if not stage.patience or not proposals.has_more:
            return False
        return n_without_gain(self._history.trials, proposals.trials) >= stage.patience

    def _finish(self, stage: CheckedStage, proposals: Proposals, shape: Shape) -> None:
        """Have the scheduler complete the best of a stage's trials."""
        self._dispatcher.work_ahead.expect(more_candidates=False, cells=[])
        with self._blaming_scheduler(stage):
            never_screened = proposals.upcoming  # This is empty, unless patience has run out.
            candidates = [trial for trial in proposals.trials if trial.has_begun or trial not in never_screened]
            visible_trials = self._history.for_scheduler(never_screened)
            stage.scheduler.finish(candidates, self._rounds.evaluate, visible_trials, shape)

    def _preview_first_round(
        self, scheduler: Scheduler, batch: Sequence[Trial], shape: Shape
    ) -> list[tuple[Trial, int]]:
        """Return the cells that a scheduler would first ask for, given a batch, if there are workers to run them ahead.

        The scheduler is called with a stand-in for `evaluate`, which notes the request and ends the call. Schedulers
        keep no state, so that changes nothing.
        """
        if not batch or self._dispatcher.n_workers < LEAST_WORKERS:
            return []
        cells: list[tuple[Trial, int]] = []

        def note_request(candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0) -> NoReturn:
            if fraction == 1:
                cells.extend(itertools.product(candidates, map(int, splits)))
            raise _EndOfPreview

        with suppress(_EndOfPreview):
            scheduler.screen(batch, note_request, tuple(self._history.trials), shape)
        return cells

    @contextmanager
    def _blaming_scheduler(self, stage: CheckedStage) -> Iterator[None]:
        """Name the scheduler in its own errors, but not in those that only pass through it."""
        try:
            yield
        except Exception as error:
            if error is self._rounds.last_error:
                raise
            with blame(stage.scheduler_label):
                raise
