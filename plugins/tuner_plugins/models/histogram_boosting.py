"""The adapter for scikit-learn's histogram gradient boosting.

Besides naming its objective, it gives a search two ways to find the number of boosting rounds:

- If the user has switched early stopping on, `fit_with_stopping` gets rows to stop by. What it returns is averaged over
  the folds, and reaches `prepare_refit` as `learnt`.
- If `boosting` allows it, `fit_along_curve` tells a `Curve` each round's validation loss, until that says to stop.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tuner_core import Boosting, Curve, FitArguments, ModelAdapter, Objective
from tuner_plugins.models import common

_MOST_ROWS_WITHOUT_STOPPING = 10_000  # With more, early_stopping="auto" switches it on.
_CURVE_PATIENCE = 2  # Divided by the learning rate, this is how many rounds a fit along a curve waits for a gain.
_OBJECTIVES = {"absolute_error": common.ABSOLUTE_ERROR, "poisson": common.POISSON, "gamma": common.GAMMA}


class HistogramBoosting(ModelAdapter):
    """Histogram gradient boosting. Left alone, it stops early by shuffled rows, regardless of groups or time."""

    evaluation_parameters = ("X_val",)
    picks_own_rows = True
    weighs_classes_by_code = True

    def applies(self, model: Any) -> bool:
        """Tell whether it is histogram boosting."""
        return common.comes_from(model, "sklearn", "BaseHistGradientBoosting")

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Return the metric that matches the `loss`."""
        if model.loss == "quantile" and model.quantile is not None:
            return common.quantile(model.quantile)
        return _OBJECTIVES.get(model.loss) if isinstance(model.loss, str) else None

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Tell whether it would set rows aside. Without a `validation_fraction`, it stops by its training score."""
        if not _takes_validation_rows(model) or params.get("X_val") is not None:
            return False
        return model.validation_fraction is not None and _does_stop(model, n_rows)

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return `max_iter`."""
        return "max_iter", model.max_iter

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Name the rounds and the rate. Return None for `early_stopping="auto"`, which depends on the rows."""
        if model.early_stopping is True and model.validation_fraction is not None:
            return Boosting("max_iter", "learning_rate", stops_by_itself=True)

        is_plain = model.early_stopping is False and not model.warm_start and params.keys() <= {"sample_weight"}
        if is_plain and _takes_validation_rows(model) and common.fits_as_usual(model, "sklearn"):
            return Boosting("max_iter", "learning_rate")
        return None

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Pass the rows as `X_val`, weighted as the training rows are."""
        weights = stop.params.get("sample_weight")
        if getattr(model, "class_weight", None) is not None:
            weights = common.scaled_weights(stop.params, _class_factors(model, train.y, stop.y))

        model.set_params(early_stopping=True)  # "auto" would count only the rows that are left.
        model.fit(train.X, train.y, X_val=stop.X, y_val=stop.y, sample_weight_val=weights, **train.params)
        return {"n_rounds": model.n_iter_}

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Let the model stop early by itself, as it takes no callback, and tell the curve its losses afterwards."""
        original = {name: getattr(model, name) for name in ("early_stopping", "scoring", "n_iter_no_change", "tol")}
        patience = max(curve.least_rounds, round(_CURVE_PATIENCE / model.learning_rate))
        model.set_params(scoring="loss", n_iter_no_change=patience, tol=0)
        self.fit_with_stopping(model, train, validation)

        for score in model.validation_score_[1:]:  # The first is from before any round.
            if not curve.goes_on(-score):
                break
        del model._predictors[curve.best_rounds :]  # This drops the trees of the rounds after the best.
        model.set_params(max_iter=curve.best_rounds, **original)

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Set the rounds that the folds found. If the folds were too small to stop early, the refit mustn't stop."""
        if learnt:
            model.set_params(early_stopping=False, max_iter=common.refit_rounds(learnt))
            return params

        only_refit_would_stop = _does_stop(model, all_rows) and not _does_stop(model, fold_rows)
        if only_refit_would_stop and "X_val" not in params:
            model.set_params(early_stopping=False)
        return params


def _class_factors(model: Any, training_y: Any, y: Any) -> Any:
    """Return for each label in `y` the weight that the model gives its class in training."""
    classes, counts = np.unique(training_y, return_counts=True)
    # The keys of its `class_weight` are the classes' codes, 0, 1 and so on, and not their labels.
    weights_by_code = common.class_weights(model.class_weight, np.arange(len(classes)), counts)
    codes = np.searchsorted(classes, np.ravel(y))
    return weights_by_code[codes]


def _takes_validation_rows(model: Any) -> bool:
    return "X_val" in common.argument_names(model.fit)


def _does_stop(model: Any, n_rows: int) -> bool:
    """Tell whether early stopping is on in a fit on so many rows."""
    if model.early_stopping == "auto":
        return n_rows > _MOST_ROWS_WITHOUT_STOPPING
    return bool(model.early_stopping)
