"""scikit-learn's boosted trees, whose first n rounds are the model with n rounds."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from tuner_plugins.sharing.models import changed, is_exactly, predicts_alike
from tuner_plugins.sharing.reuse import BySize, Reuse, Rows


class _ScikitLearnBoosting(Reuse):
    """Boosters that can predict round by round."""

    limit_parameter = "max_depth"

    def by_size(self, fitted: Any, rows: Rows, method: str, sizes: Sequence[int]) -> BySize:
        """Keep the predictions at each size. One past an early stop gets the last."""
        kept, wanted, last = {}, set(sizes), None
        stages = getattr(fitted, f"staged_{method}")(rows.X)
        for count, last in enumerate(islice(stages, max(wanted)), 1):
            if count in wanted:
                kept[count] = _as_plain_method_gives(last)
        return lambda size: kept[size] if size in kept else _as_plain_method_gives(last)


def _as_plain_method_gives(staged: Any) -> Any:
    """Return a copy of staged predictions, which may keep a lone column or lose a lone row."""
    predictions = np.array(staged, ndmin=1)
    return predictions[:, 0] if predictions.shape[1:] == (1,) else predictions


class GradientBoosting(_ScikitLearnBoosting):
    """`n_estimators` of gradient boosting, and a `max_depth` that it never reached."""

    size_parameter = "n_estimators"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is gradient boosting, starting from predictions that are the same each time."""
        known = is_exactly(estimator, "sklearn", "GradientBoostingClassifier", "GradientBoostingRegressor")
        return known and predicts_alike(estimator.init)

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether all trees are shallower. Pruning would hide how deep they grew."""
        return not fitted.ccp_alpha and all(tree.get_depth() < limit for tree in fitted.estimators_.flat)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        per_round = ("estimators_", "train_score_", "oob_improvement_", "oob_scores_")
        rounds = {name: getattr(fitted, name)[:size] for name in per_round if hasattr(fitted, name)}
        if "oob_scores_" in rounds:
            rounds["oob_score_"] = rounds["oob_scores_"][-1]
        return changed(fitted, n_estimators_=len(rounds["estimators_"]), **rounds)


class HistGradientBoosting(_ScikitLearnBoosting):
    """`max_iter` of histogram gradient boosting, with or without early stopping, and a `max_depth` likewise."""

    size_parameter = "max_iter"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is histogram gradient boosting."""
        return is_exactly(estimator, "sklearn", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor")

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether all trees are shallower."""
        return all(tree.get_max_depth() < limit for trees in fitted._predictors for tree in trees)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        scores = {name: getattr(fitted, name)[: size + 1] for name in ("train_score_", "validation_score_")}
        return changed(fitted, _predictors=fitted._predictors[:size], **scores)
