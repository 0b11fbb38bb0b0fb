"""Ensembles of any model, whose first n members are the ensemble of size n."""

from typing import Any

from tuner_plugins.sharing.estimators import copy_with, is_exactly, predicts_repeatably
from tuner_plugins.sharing.reuse import ReusingShortcut


class Bagging(ReusingShortcut):
    """Shares one fit among all `n_estimators` of bagging.

    The ensemble draws a seed for each member in turn, and a member's rows, columns and fit follow from its seed.
    """

    size_parameter = "n_estimators"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is bagging without out-of-bag scores, of members that predict the same each time."""
        if not is_exactly(estimator, "sklearn", "BaggingClassifier", "BaggingRegressor"):
            return False
        return not estimator.oob_score and predicts_repeatably(estimator.estimator)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first members."""
        return _first_members(fitted, size, ["estimators_", "estimators_features_", "_seeds"])


class AdaBoost(ReusingShortcut):
    """Shares one fit among all `n_estimators` of AdaBoost, where a member depends only on those before it.

    Its staged predictions round in another way than `predict`, so each size predicts for itself.
    """

    size_parameter = "n_estimators"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is AdaBoost, of members that predict the same each time."""
        if not is_exactly(estimator, "sklearn", "AdaBoostClassifier", "AdaBoostRegressor"):
            return False
        return predicts_repeatably(estimator.estimator)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first members."""
        return _first_members(fitted, size, ["estimators_", "estimator_weights_", "estimator_errors_"])


def _first_members(fitted: Any, size: int, names: list[str]) -> Any:
    """Return a smaller copy of an ensemble. `names` are its attributes that have an entry for each member."""
    shortened = {name: getattr(fitted, name)[:size] for name in names}
    return copy_with(fitted, **shortened)
