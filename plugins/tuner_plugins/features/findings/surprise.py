"""Notice a test score that lies far from what the folds led one to expect."""

import math
from collections.abc import Iterator

import numpy as np

from tuner_core import Feature, Finding, Holdout, Result, Search, Trial

# A gap must be this many standard errors. Few folds show the spread only roughly, and the winner's are optimistic.
_STANDARD_ERRORS = 4
# It must also be this share of the larger score. A smaller gap doesn't matter, however sure it is.
_LEAST_GAP = 0.02


class Surprise(Feature):
    """Says when the test score is far from the CV score.

    Such a gap points to a leak, to drift, or to a final model that is unlike those of the folds.
    """

    order = 90

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Compare the gap with what the luck of the folds' rows and of the test rows could explain."""
        winner = result.trials[result.best_index]
        # If the model is neither a classifier nor a regressor, its score may be a sum that grows with the rows.
        if holdout is None or search.task is None or winner.status != "complete":
            return
        cv_score = result.cv_score if result.ensemble_cv_score is None else result.ensemble_cv_score
        gap = result.test_score - cv_score
        is_better = gap > 0

        fold_sizes = [len(scored_rows) for _, scored_rows in search.splits]
        rows_per_fold = float(np.mean(fold_sizes))
        test_error = _standard_error_of_test(result, winner, is_better, rows_per_fold, holdout.n_rows)
        if test_error is None:
            return

        # The CV score has an error too. The two variances add up, and each is inverse to its number of rows.
        cv_rows = rows_per_fold * winner.n_splits
        gap_error = test_error * math.sqrt(1 + holdout.n_rows / cv_rows)
        larger_score = max(abs(cv_score), abs(result.test_score))
        if abs(gap) > max(_STANDARD_ERRORS * gap_error, _LEAST_GAP * larger_score):
            yield Finding("surprise", _message(result, cv_score, is_better))


def _standard_error_of_test(
    result: Result, winner: Trial, is_better: bool, rows_per_fold: float, n_test_rows: int
) -> float | None:
    """Return the larger of the errors that the test score's interval and the folds' spread imply, if any is known."""
    errors = []
    if result.test_interval:
        # A 95% interval reaches about two standard errors to each side. The side towards the CV score counts.
        low, high = result.test_interval
        end_towards_cv_score = low if is_better else high
        errors.append(abs(end_towards_cv_score - result.test_score) / 2)
    if winner.n_splits > 2:
        # The folds' spread is the error of a score on one fold's rows, and an error falls with the root of the rows.
        spread = np.std(winner.scores, ddof=1)
        errors.append(spread * math.sqrt(rows_per_fold / n_test_rows))
    return max(errors, default=None)


def _message(result: Result, cv_score: float, is_better: bool) -> str:
    if is_better:
        direction = "better"
        advice = "check that the test rows aren't easier than the others, or copies of them"
    else:
        direction = "worse"
        advice = "look for test rows that differ from the others, a leak between folds, or a fit that is unstable"
    sign = -1 if result.negated else 1
    return (
        f"The test score, {sign * result.test_score:.4g}, is far {direction} than the CV "
        f"score, {sign * cv_score:.4g}, so {advice}, before you rely on either."
    )
