"""scikit-learn's histogram gradient boosting."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tuner_core import Boosting, Curve, FitArguments, ModelAdapter, Objective
from tuner_plugins.models import common

_MOST_ROWS_WITHOUT_STOPPING = 10_000  # for early_stopping="auto"
_PATIENCE = 2  # rounds along a curve at a learning rate of 1, and more at a lower rate
_OBJECTIVES = {"absolute_error": common.ABSOLUTE_ERROR, "poisson": common.POISSON, "gamma": common.GAMMA}


class HistogramBoosting(ModelAdapter):
    """Left alone, it stops by shuffled rows of its own, which know nothing of groups or time."""

    evaluation_parameters = ("X_val",)
    picks_own_rows = True
    weighs_classes_by_code = True

    def applies(self, model: Any) -> bool:
        """Tell whether it is histogram boosting."""
        return common.comes_from(model, "sklearn", "BaseHistGradientBoosting")

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Follow the `loss`."""
        if model.loss == "quantile" and model.quantile is not None:
            return common.quantile(model.quantile)
        return _OBJECTIVES.get(model.loss) if isinstance(model.loss, str) else None

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Tell whether it would set rows aside. Without a `validation_fraction`, it goes by the training rows."""
        if "X_val" not in common.argument_names(model.fit) or params.get("X_val") is not None:
            return False
        return model.validation_fraction is not None and _does_stop(model, n_rows)

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return `max_iter`."""
        return "max_iter", model.max_iter

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Say so, unless it is left to the number of rows whether it stops early."""
        if model.early_stopping is True and model.validation_fraction is not None:
            return Boosting("max_iter", "learning_rate", stops_by_itself=True)
        is_plain = model.early_stopping is False and not model.warm_start and params.keys() <= {"sample_weight"}
        takes_rows = "X_val" in common.argument_names(model.fit) and common.fits_as_usual(model, "sklearn")
        return Boosting("max_iter", "learning_rate") if is_plain and takes_rows else None

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Pass the rows as `X_val`, weighted as the training rows are."""
        weights = stop.params.get("sample_weight")
        if getattr(model, "class_weight", None) is not None:
            classes, counts = np.unique(train.y, return_counts=True)
            factors = common.class_weights(model.class_weight, np.arange(len(classes)), counts)
            weights = common.weighted(stop.params, factors[np.searchsorted(classes, np.ravel(stop.y))])
        model.set_params(early_stopping=True)  # "auto" would count the rows that are left
        model.fit(train.X, train.y, X_val=stop.X, y_val=stop.y, sample_weight_val=weights, **train.params)
        return {"n_rounds": model.n_iter_}

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Let it stop in its own way, as it takes no callback, and read its curve afterwards."""
        own = {name: getattr(model, name) for name in ("early_stopping", "scoring", "n_iter_no_change", "tol")}
        patience = max(curve.least_rounds, round(_PATIENCE / model.learning_rate))
        model.set_params(scoring="loss", n_iter_no_change=patience, tol=0)
        self.fit_with_stopping(model, train, validation)
        for score in model.validation_score_[1:]:  # The first is from before any round.
            if not curve.goes_on(-score):
                break
        del model._predictors[curve.best_rounds :]
        model.set_params(max_iter=curve.best_rounds, **own)

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Run the rounds that the folds found. If they were too small to stop early, the refit mustn't either."""
        if learnt:
            model.set_params(early_stopping=False, max_iter=max(1, round(learnt["n_rounds"])))
        elif "X_val" not in params and _does_stop(model, all_rows) and not _does_stop(model, fold_rows):
            model.set_params(early_stopping=False)
        return params


def _does_stop(model: Any, n_rows: int) -> bool:
    if model.early_stopping == "auto":
        return n_rows > _MOST_ROWS_WITHOUT_STOPPING
    return bool(model.early_stopping)
