"""scikit-learn's boosted trees.

A round depends only on the rounds before it, so the first n rounds of a fit are the model with n rounds. A `max_depth`
that no tree reached has ruled out no split, so the same fit serves for it too.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from tuner_plugins.sharing.estimators import copy_with, is_exactly, predicts_repeatably
from tuner_plugins.sharing.reuse import PredictionsBySize, ReusingShortcut
from tuner_plugins.sharing.row_cache import CachedRows


class _ScikitLearnBoosting(ReusingShortcut):
    """Boosters that can predict round by round, with methods such as `staged_predict`."""

    limit_parameter = "max_depth"

    def predictions_by_size(
        self, fitted: Any, rows: CachedRows, method: str, sizes: Sequence[int]
    ) -> PredictionsBySize:
        """Go through the rounds once, and keep the predictions at each size."""
        wanted_sizes = set(sizes)
        predictions = {}
        latest = None
        stages = getattr(fitted, f"staged_{method}")(rows.X)
        for n_rounds, latest in enumerate(islice(stages, max(wanted_sizes)), start=1):
            if n_rounds in wanted_sizes:
                predictions[n_rounds] = _in_usual_shape(latest)

        def predictions_at(size: int) -> Any:
            if size in predictions:
                return predictions[size]
            # The fit stopped early, as the candidate's own would have.
            return _in_usual_shape(latest)

        return predictions_at


def _in_usual_shape(staged: Any) -> Any:
    """Return a copy of staged predictions, in the shape that the unstaged method gives.

    A staged method may give one column where the other gives a flat array, or a scalar for a single row.
    """
    predictions = np.array(staged, ndmin=1)
    has_one_column = predictions.shape[1:] == (1,)
    return predictions[:, 0] if has_one_column else predictions


class GradientBoosting(_ScikitLearnBoosting):
    """Shares a fit of gradient boosting with fewer `n_estimators`, and with a `max_depth` that it never reached.

    Later rounds don't change earlier ones, so the first rounds are the smaller model.
    """

    size_parameter = "n_estimators"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is gradient boosting, starting from predictions that are the same each time."""
        if not is_exactly(estimator, "sklearn", "GradientBoostingClassifier", "GradientBoostingRegressor"):
            return False
        return predicts_repeatably(estimator.init)

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether all trees are shallower than the limit."""
        if fitted.ccp_alpha:  # Pruning hides how deep they grew.
            return False
        return all(tree.get_depth() < limit for tree in fitted.estimators_.flat)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        attributes = {}
        for name in ("estimators_", "train_score_", "oob_improvement_", "oob_scores_"):
            if hasattr(fitted, name):
                attributes[name] = getattr(fitted, name)[:size]
        if "oob_scores_" in attributes:
            attributes["oob_score_"] = attributes["oob_scores_"][-1]

        n_rounds = len(attributes["estimators_"])  # This is less than the size if the fit stopped early.
        return copy_with(fitted, n_estimators_=n_rounds, **attributes)


class HistGradientBoosting(_ScikitLearnBoosting):
    """Shares a fit of histogram boosting with a smaller `max_iter`, and with a `max_depth` that it never reached.

    Later rounds don't change earlier ones, and whether it stops early depends only on the rounds so far.
    """

    size_parameter = "max_iter"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is histogram gradient boosting."""
        return is_exactly(estimator, "sklearn", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor")

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether all trees are shallower than the limit."""
        for trees_of_round in fitted._predictors:
            if not all(tree.get_max_depth() < limit for tree in trees_of_round):
                return False
        return True

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        n_scores = size + 1  # The first score is from before any round.
        return copy_with(
            fitted,
            _predictors=fitted._predictors[:size],
            train_score_=fitted.train_score_[:n_scores],
            validation_score_=fitted.validation_score_[:n_scores],
        )
