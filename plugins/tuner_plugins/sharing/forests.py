"""Ensembles whose first n members are the ensemble of size n."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from tuner_plugins.sharing.models import changed, is_exactly, predicts_alike
from tuner_plugins.sharing.sizes import BySize, SizeShortcut

_FORESTS = ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor")


class Forest(SizeShortcut):
    """`n_estimators` of random forests and extra trees."""

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is a forest without out-of-bag scores, which would be those of the larger one."""
        return is_exactly(estimator, "sklearn", *_FORESTS) and not estimator.oob_score

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first trees."""
        return changed(fitted, n_estimators=size, estimators_=fitted.estimators_[:size])

    def predictions(self, fitted: Any, X: Any, method: str, sizes: Sequence[int]) -> BySize | None:
        """Ask each tree once, and keep the running mean at each size."""
        # A forest that encodes categories itself hands its trees another X.
        if fitted.n_outputs_ != 1 or getattr(fitted, "is_categorical_", None) is not None:
            return None
        X = validate_data(fitted, X, dtype=np.float32, accept_sparse="csr", reset=False, ensure_all_finite=False)
        votes = hasattr(fitted, "classes_")
        total, means, wanted = 0.0, {}, set(sizes)
        for count, tree in enumerate(fitted.estimators_, 1):
            predict = tree.predict_proba if votes else tree.predict
            total = total + predict(X, check_input=count == 1)  # one check serves all
            if count in wanted:
                means[count] = total / count
        if votes and method == "predict":
            return lambda size: fitted.classes_.take(np.argmax(means[size], axis=1))
        return means.__getitem__


class Bagging(SizeShortcut):
    """`n_estimators` of bagging."""

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is bagging without out-of-bag scores, of members that predict the same each time."""
        known = is_exactly(estimator, "sklearn", "BaggingClassifier", "BaggingRegressor")
        return known and not estimator.oob_score and predicts_alike(estimator.estimator)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first members."""
        members = {name: getattr(fitted, name)[:size] for name in ("estimators_", "estimators_features_", "_seeds")}
        return changed(fitted, n_estimators=size, **members)
