"""Boosted models, whose first n rounds are the model with n rounds."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tuner_plugins.sharing.models import changed, is_exactly, predicts_alike
from tuner_plugins.sharing.sizes import BySize, SizeShortcut


class _ScikitLearnBoosting(SizeShortcut):
    """scikit-learn's boosters, which can predict round by round."""

    def predictions(self, fitted: Any, X: Any, method: str, sizes: Sequence[int]) -> BySize:
        """Keep the predictions at each size. One past an early stop gets the last."""
        kept, wanted, last = {}, set(sizes), None
        for count, last in enumerate(getattr(fitted, f"staged_{method}")(X), 1):
            if count in wanted:
                kept[count] = _as_plain_method_gives(last)
        return lambda size: kept[size] if size in kept else _as_plain_method_gives(last)


def _as_plain_method_gives(staged: Any) -> Any:
    """Return a copy of staged predictions, which may keep a lone column or lose a lone row."""
    predictions = np.array(staged, ndmin=1)
    return predictions[:, 0] if predictions.shape[1:] == (1,) else predictions


class GradientBoosting(_ScikitLearnBoosting):
    """`n_estimators` of gradient boosting."""

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is gradient boosting, starting from predictions that are the same each time."""
        known = is_exactly(estimator, "sklearn", "GradientBoostingClassifier", "GradientBoostingRegressor")
        return known and predicts_alike(estimator.init)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        per_round = ("estimators_", "train_score_", "oob_improvement_", "oob_scores_")
        rounds = {name: getattr(fitted, name)[:size] for name in per_round if hasattr(fitted, name)}
        if "oob_scores_" in rounds:
            rounds["oob_score_"] = rounds["oob_scores_"][-1]
        return changed(fitted, n_estimators=size, n_estimators_=len(rounds["estimators_"]), **rounds)


class HistGradientBoosting(_ScikitLearnBoosting):
    """`max_iter` of histogram gradient boosting, with or without early stopping."""

    size_parameter = "max_iter"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is histogram gradient boosting."""
        return is_exactly(estimator, "sklearn", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor")

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        scores = {name: getattr(fitted, name)[: size + 1] for name in ("train_score_", "validation_score_")}
        return changed(fitted, max_iter=size, _predictors=fitted._predictors[:size], **scores)


class LightGBM(SizeShortcut):
    """`n_estimators` of LightGBM's plain boosting."""

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is LightGBM, with no other name for the rounds, kind of boosting or early stopping set."""
        if not is_exactly(estimator, "lightgbm", "LGBMClassifier", "LGBMRegressor"):
            return False
        special = r"iter|round|n_tree|num_tree|boost(ing)?$|early_stop"
        return estimator.boosting_type == "gbdt" and not any(re.search(special, key) for key in estimator.get_params())

    def fit_largest(self, estimator: Any, X: Any, y: Any, **params: Any) -> Any:
        """Have the wrapper set up one round, and run the rounds here.

        Its own fit would end by writing the booster out and reading it back, which takes a fifth of a small fit.
        """
        size, seen = estimator.n_estimators, []
        if callable(estimator.objective) or "sigmoid" in estimator.get_params():  # which the text would round
            return estimator.fit(X, y, **params)

        def watch(state: Any) -> None:
            seen.append((state.params, state.model.train_set))

        estimator.set_params(n_estimators=1).fit(X, y, callbacks=[watch], **params)
        ((settings, rows),) = seen
        booster = type(estimator.booster_)(settings | {"num_iterations": size}, rows)
        for _ in range(size):
            booster.update()
        booster.best_iteration = 0
        return changed(estimator.set_params(n_estimators=size), _Booster=booster)

    def answers_for(self, fitted: Any, size: int) -> bool:
        """Say no if a round found no split: that leaves no tree, so the first trees aren't the first rounds."""
        return bool(fitted.booster_.current_iteration() == fitted.n_estimators)

    def predictions(self, fitted: Any, X: Any, method: str, sizes: Sequence[int]) -> BySize:
        """Ask the one booster for its first rounds. The wrapper's checks take as long, so they are made only once."""
        params = fitted.get_params()
        is_plain = isinstance(X, pd.DataFrame) or (isinstance(X, np.ndarray) and X.dtype.kind == "f")
        if not is_plain or callable(params["objective"]) or any(name.startswith("pred") for name in params):
            return lambda size: getattr(fitted, method)(X, num_iteration=size)
        getattr(fitted, method)(X, num_iteration=1)
        options = {"raw_score": method == "decision_function", "num_threads": fitted.booster_.params["num_threads"]}

        def at_size(size: int) -> Any:
            values = fitted.booster_.predict(X, num_iteration=size, **options)
            if method == "decision_function" or not hasattr(fitted, "classes_"):
                return values
            chances = values if values.ndim == 2 else np.vstack((1 - values, values)).T
            return chances if method == "predict_proba" else fitted.classes_[chances.argmax(axis=1)]

        return at_size

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        booster = type(fitted.booster_)(model_str=fitted.booster_.model_to_string(num_iteration=size))
        booster.pandas_categorical = fitted.booster_.pandas_categorical  # the text holds only what JSON can
        booster.params = fitted.booster_.params | {"num_iterations": size}
        return changed(fitted, n_estimators=size, _Booster=booster)


class XGBoost(SizeShortcut):
    """`n_estimators` of XGBoost's tree booster."""

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is XGBoost, where later rounds can't change earlier ones and the fit can't stop early."""
        if not is_exactly(estimator, "xgboost", "XGBClassifier", "XGBRegressor"):
            return False
        params = estimator.get_params()
        special = ("early_stopping_rounds", "callbacks", "rate_drop", "one_drop", "process_type")
        return params["booster"] in (None, "gbtree") and not any(map(params.get, special))

    def predictions(self, fitted: Any, X: Any, method: str, sizes: Sequence[int]) -> BySize:
        """Ask the one booster for its first rounds."""
        return lambda size: getattr(fitted, method)(X, iteration_range=(0, size))

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds, unless there are categories: a slice of a booster forgets how to recode them."""
        booster = fitted.get_booster()
        if "c" in (booster.feature_types or ()):
            return None
        return changed(fitted, n_estimators=size, _Booster=booster[:size])
