"""Notice a test score that lies far from what the folds led one to expect."""

import math
from collections.abc import Iterator

import numpy as np

from tuner_core import Feature, Finding, Holdout, Result, Search

_STANDARD_ERRORS = 4  # few folds show the spread only roughly, and the winner's are optimistic
_LEAST_GAP = 0.02  # of the larger score; a smaller gap is no matter, however sure it is


class Surprise(Feature):
    """Such a gap points to a leak, to drift, or to a final model that is unlike its folds'."""

    order = 90

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Compare the gap with the luck of the folds' rows and of the test rows."""
        winner = result.trials[result.best_index]
        # Without a task, a score may be a sum over the rows.
        if holdout is None or search.task is None or winner.status != "complete":
            return
        expected = result.cv_score if result.ensemble_cv_score is None else result.ensemble_cv_score
        gap = result.test_score - expected
        fold_rows = np.mean([len(scored) for _, scored in search.splits])

        # The test score's standard error is the larger of what its interval and the folds' spread imply.
        errors = []
        if result.test_interval:
            towards_expected = result.test_interval[0 if gap > 0 else 1]
            errors.append(abs(towards_expected - result.test_score) / 2)
        if winner.n_splits > 2:
            errors.append(np.std(winner.scores, ddof=1) * math.sqrt(fold_rows / holdout.n_rows))
        if not errors:
            return
        # The CV score has an error too, which falls with the number of rows that it is from.
        error = max(errors) * math.sqrt(1 + holdout.n_rows / (fold_rows * winner.n_splits))
        if abs(gap) > max(_STANDARD_ERRORS * error, _LEAST_GAP * max(abs(expected), abs(result.test_score))):
            yield Finding("surprise", _message(result, expected, is_better=gap > 0))


def _message(result: Result, expected: float, is_better: bool) -> str:
    sign = -1 if result.negated else 1
    if is_better:
        advice = "check that the test rows aren't easier than the others, or copies of them"
    else:
        advice = "look for test rows that differ from the others, a leak between folds, or a fit that is unstable"
    return (
        f"The test score, {sign * result.test_score:.4g}, is far {'better' if is_better else 'worse'} than the CV "
        f"score, {sign * expected:.4g}, so {advice}, before you rely on either."
    )
