"""Ensembles whose first n members are the ensemble of size n."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from tuner_plugins.shortcuts.copies import changed, is_exactly

_FORESTS = ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor")


class Forest:
    """`n_estimators` of random forests and extra trees."""

    def parameter(self, estimator: Any) -> str | None:
        """Return the parameter, unless out-of-bag scores would be those of the larger forest."""
        return "n_estimators" if is_exactly(estimator, "sklearn", *_FORESTS) and not estimator.oob_score else None

    def shrink(self, fitted: Any, value: int) -> Any:
        """Keep the first trees."""
        return changed(fitted, n_estimators=value, estimators_=fitted.estimators_[:value])

    def stages(self, fitted: Any, X: Any, method: str, values: Sequence[int]) -> Callable[[int], Any] | None:
        """Ask each tree once, and keep the running mean at each value."""
        if fitted.n_outputs_ != 1:
            return None
        X = validate_data(fitted, X, dtype=np.float32, accept_sparse="csr", reset=False, ensure_all_finite=False)
        votes = hasattr(fitted, "classes_")
        total, means, wanted = 0.0, {}, set(values)
        for count, tree in enumerate(fitted.estimators_, 1):
            total = total + (tree.predict_proba if votes else tree.predict)(
                X, check_input=count == 1
            )  # one check serves all
            if count in wanted:
                means[count] = total / count
        if votes and method == "predict":
            return lambda value: fitted.classes_.take(np.argmax(means[value], axis=1))
        return means.__getitem__


class Bagging:
    """`n_estimators` of bagging."""

    def parameter(self, estimator: Any) -> str | None:
        """Return the parameter, unless out-of-bag scores would be those of the larger ensemble."""
        known = is_exactly(estimator, "sklearn", "BaggingClassifier", "BaggingRegressor")
        return "n_estimators" if known and not estimator.oob_score else None

    def shrink(self, fitted: Any, value: int) -> Any:
        """Keep the first members."""
        members = {name: getattr(fitted, name)[:value] for name in ("estimators_", "estimators_features_", "_seeds")}
        return changed(fitted, n_estimators=value, **members)
