"""Boosted models, whose first n rounds are the model with n rounds."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tuner_plugins.shortcuts.copies import changed, is_exactly


class _Staged:
    """scikit-learn's boosters, which predict round by round."""

    def stages(self, fitted: Any, X: Any, method: str, values: Sequence[int]) -> Callable[[int], Any] | None:
        """Keep the predictions at each value. One past an early stop gets the last."""
        kept, wanted, last = {}, set(values), None
        for count, last in enumerate(getattr(fitted, f"staged_{method}")(X), 1):
            if count in wanted:
                # Unlike the plain methods, the staged ones may keep a lone column.
                kept[count] = _flat(last).copy()
        return lambda value: kept.get(value, _flat(last))


def _flat(predictions: Any) -> Any:
    return predictions[:, 0] if predictions.shape[1:] == (1,) else predictions


class GradientBoosting(_Staged):
    """`n_estimators` of gradient boosting."""

    def parameter(self, estimator: Any) -> str | None:
        """Return the parameter."""
        known = is_exactly(estimator, "sklearn", "GradientBoostingClassifier", "GradientBoostingRegressor")
        return "n_estimators" if known else None

    def shrink(self, fitted: Any, value: int) -> Any:
        """Keep the first rounds."""
        per_round = ("estimators_", "train_score_", "oob_improvement_", "oob_scores_")
        rounds = {name: getattr(fitted, name)[:value] for name in per_round if hasattr(fitted, name)}
        if "oob_scores_" in rounds:
            rounds["oob_score_"] = rounds["oob_scores_"][-1]
        return changed(fitted, n_estimators=value, n_estimators_=len(rounds["estimators_"]), **rounds)


class HistGradientBoosting(_Staged):
    """`max_iter` of histogram gradient boosting, with or without early stopping."""

    def parameter(self, estimator: Any) -> str | None:
        """Return the parameter."""
        known = is_exactly(estimator, "sklearn", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
        return "max_iter" if known else None

    def shrink(self, fitted: Any, value: int) -> Any:
        """Keep the first rounds."""
        scores = {name: getattr(fitted, name)[: value + 1] for name in ("train_score_", "validation_score_")}
        return changed(fitted, max_iter=value, _predictors=fitted._predictors[:value], **scores)


class LightGBM:
    """`n_estimators` of LightGBM's plain boosting."""

    def parameter(self, estimator: Any) -> str | None:
        """Return the parameter, unless another name for the rounds, the kind of boosting or early stopping is set."""
        if not is_exactly(estimator, "lightgbm", "LGBMClassifier", "LGBMRegressor"):
            return None
        aliases = r"iter|round|n_tree|num_tree|boost(ing)?$|early_stop"
        plain = estimator.boosting_type == "gbdt" and not any(re.search(aliases, key) for key in estimator.get_params())
        return "n_estimators" if plain else None

    def shrink(self, fitted: Any, value: int) -> Any:
        """Keep the first rounds."""
        text = fitted.booster_.model_to_string(num_iteration=value)
        return changed(fitted, n_estimators=value, _Booster=type(fitted.booster_)(model_str=text))


class XGBoost:
    """`n_estimators` of XGBoost's tree booster."""

    def parameter(self, estimator: Any) -> str | None:
        """Return the parameter, unless later rounds can change earlier ones or the fit can stop early."""
        if not is_exactly(estimator, "xgboost", "XGBClassifier", "XGBRegressor"):
            return None
        params = estimator.get_params()
        special = ("early_stopping_rounds", "callbacks", "rate_drop", "one_drop", "process_type")
        return "n_estimators" if params["booster"] in (None, "gbtree") and not any(map(params.get, special)) else None

    def shrink(self, fitted: Any, value: int) -> Any:
        """Keep the first rounds."""
        return changed(fitted, n_estimators=value, _Booster=fitted.get_booster()[:value])
