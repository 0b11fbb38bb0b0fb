"""Run the rounds that a scheduler asks for."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tuner_core.engine.common_failure import AllFail, CommonFailure
from tuner_core.engine.dispatch import Dispatcher
from tuner_core.engine.history import History
from tuner_core.engine.time_budget import Deadline, TimeBudget
from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.trials.trial import Trial
from tuner_core.worker.job import Job


class RoundRunner:
    """Takes a round's cells from the store where it can, and has the dispatcher run the rest.

    Attributes
    ----------
    last_error : Exception or None
        The error that last ended a round. It passes through the scheduler's code, but isn't the scheduler's fault.
    """

    def __init__(
        self,
        job: Job,
        sharing: SharingPlanner,
        history: History,
        dispatcher: Dispatcher,
        time_budget: TimeBudget,
        common_failure: CommonFailure,
    ) -> None:
        self._job = job
        self._sharing = sharing
        self._history = history
        self._dispatcher = dispatcher
        self._time_budget = time_budget
        self._common_failure = common_failure
        self.last_error: Exception | None = None

    def evaluate(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        """Run one round for a scheduler, and return its scores: a row per candidate and a column per split."""
        trials = list(candidates)
        splits = [int(split) for split in splits]
        n_splits = len(self._job.folds)
        are_splits_valid = all(0 <= split < n_splits for split in splits)
        if not 0 < fraction <= 1 or not are_splits_valid:
            raise ValueError(f"evaluate takes splits below {n_splits} and a fraction above 0, up to 1.")

        try:
            distinct_trials = list(dict.fromkeys(trials))
            distinct_splits = list(dict.fromkeys(splits))
            self._run_round(distinct_trials, distinct_splits, float(fraction))
        except Exception as error:
            self.last_error = error
            raise

        scores = np.array([trial.scores_at(fraction) for trial in trials])
        scores = scores.reshape(-1, n_splits)[:, splits]  # The reshape gives even an empty array its columns.
        if self._history.limits:
            return _demote_outside_limits(scores, trials)
        return scores

    def _run_round(self, trials: list[Trial], splits: list[int], fraction: float) -> None:
        is_first_fold_alone = splits == [0] and fraction == 1
        if not is_first_fold_alone:
            trials = self._settle_curves(trials)

        self._history.restore(trials, splits, fraction)
        completes_trials = fraction == 1 and len(splits) == len(self._job.folds)
        deadline = partial(self._time_budget.deadline, completes_trials, self._dispatcher.n_workers)
        unfinished = [trial for trial in trials if not _has_all(trial, splits, fraction)]

        # A round may outlast a time budget, so one trial goes ahead until there is a result to fall back on.
        portions = [unfinished]
        if completes_trials and self._time_budget.lacks_a_result:
            portions = [unfinished[:1], unfinished[1:]]
        try:
            for portion in portions:
                self._run_cells(portion, splits, fraction, deadline)
        finally:
            self._history.end_round(trials)

    def _settle_curves(self, trials: list[Trial]) -> list[Trial]:
        """Run the first fold of each booster whose curve is *open*: its number of boosting rounds isn't settled yet.

        The first fold settles that number, and the other folds need it. Return all the trials but those that have
        just failed on the first fold.
        """
        unsettled = [trial for trial in trials if self._history.unsettled_curve(trial)]
        if not unsettled:
            return trials
        self._run_round(unsettled, splits=[0], fraction=1.0)
        failed = {trial for trial in unsettled if trial.status == "failed"}
        return [trial for trial in trials if trial not in failed]

    def _run_cells(
        self, trials: Sequence[Trial], splits: Sequence[int], fraction: float, deadline: Callable[[], Deadline]
    ) -> None:
        """Run a round's cells. If a fold brings only errors, pause to see whether every candidate would fail."""
        failure = self._common_failure

        def should_pause() -> bool:
            return bool(failure.splits_to_check(splits))

        graphs = [self._graph_of(trial, fraction) for trial in trials]
        self._dispatcher.run(graphs, splits, fraction, deadline, should_pause)
        splits_to_check = failure.splits_to_check(splits)
        if not splits_to_check:
            return

        # A few trials that are unlike one another go first, and stand for the whole round.
        first_graphs = [self._graph_of(trial, fraction) for trial in failure.representatives(trials)]
        self._dispatcher.run(first_graphs, splits_to_check, fraction, deadline)
        if failure.is_certain():
            raise AllFail
        self._dispatcher.run(graphs, splits, fraction, deadline)

    def _graph_of(self, trial: Trial, fraction: float) -> TrialGraph:
        # The fraction may apply to a parameter, such as the number of trees, in place of the rows.
        reduced_params = self._job.share_of_resource(fraction)
        if reduced_params:
            trial = trial.renamed(trial.number, trial.params | reduced_params, trial.key, trial.family, limits=())
        return self._sharing.graph_of(trial, self._history.unsettled_curve(trial))


def _has_all(trial: Trial, splits: Sequence[int], fraction: float) -> bool:
    return all(trial.has(split, fraction) for split in splits)


def _demote_outside_limits(scores: NDArray[np.float64], trials: Sequence[Trial]) -> NDArray[np.float64]:
    """Give trials outside the limits lower scores than all others, and the lowest to those furthest out.

    So a scheduler prefers trials within the limits, without knowing of them.
    """
    excess = np.array([trial.excess for trial in trials]).reshape(-1, 1)
    is_scored = np.isfinite(scores)

    # This is negative and below every score, so multiplying it by more than 1 takes it lower still.
    below_all = scores[is_scored].min(initial=0) - 1
    # The arctangent rises with the excess, but stays finite even if that is infinite.
    demoted = below_all * (2 + np.arctan(excess))
    is_outside = excess > 0
    return np.where(is_outside & is_scored, demoted, scores)
