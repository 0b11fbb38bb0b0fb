"""scikit-learn's histogram gradient boosting."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tuner_core import Boosting, FitArguments, ModelAdapter, Objective
from tuner_plugins.models import common

_MOST_ROWS_WITHOUT_STOPPING = 10_000  # for early_stopping="auto"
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
        """Say so if it has been told to stop early. Whether "auto" does depends on the rows."""
        does_stop = model.early_stopping is True and model.validation_fraction is not None
        return Boosting("max_iter", "learning_rate", stops_by_itself=True) if does_stop else None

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
