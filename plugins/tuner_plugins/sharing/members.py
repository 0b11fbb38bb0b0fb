"""Ensembles of any model, whose first n members are the ensemble of size n."""

from typing import Any

from tuner_plugins.sharing.models import changed, is_exactly, predicts_alike
from tuner_plugins.sharing.reuse import Reuse


class Bagging(Reuse):
    """`n_estimators` of bagging."""

    size_parameter = "n_estimators"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is bagging without out-of-bag scores, of members that predict the same each time."""
        known = is_exactly(estimator, "sklearn", "BaggingClassifier", "BaggingRegressor")
        return known and not estimator.oob_score and predicts_alike(estimator.estimator)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first members."""
        return _first(fitted, size, "estimators_", "estimators_features_", "_seeds")


class AdaBoost(Reuse):
    """`n_estimators` of AdaBoost. Its staged predictions round in another way, so each size predicts for itself."""

    size_parameter = "n_estimators"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is AdaBoost, of members that predict the same each time."""
        known = is_exactly(estimator, "sklearn", "AdaBoostClassifier", "AdaBoostRegressor")
        return known and predicts_alike(estimator.estimator)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first members."""
        return _first(fitted, size, "estimators_", "estimator_weights_", "estimator_errors_")


def _first(fitted: Any, size: int, *names: str) -> Any:
    return changed(fitted, **{name: getattr(fitted, name)[:size] for name in names})
