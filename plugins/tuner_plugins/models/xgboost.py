"""The adapter for XGBoost.

Besides naming its parameters and its objective, it gives a search two ways to find the number of boosting rounds:

- If the user has switched early stopping on, `fit_with_stopping` gets rows to stop by. What it returns is averaged over
  the folds, and reaches `prepare_refit` as `learnt`.
- If `boosting` allows it, `fit_along_curve` tells a `Curve` each round's validation loss, until the curve says to stop.
"""

import importlib
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from tuner_core import Boosting, Curve, FitArguments, ModelAdapter, Objective
from tuner_plugins.models import common
from tuner_plugins.models.binning import XGBoostBins
from tuner_plugins.scorers import squared_log_error

_DEFAULT_ROUNDS = 100
_SYNONYMS = [  # XGBoost has no table to ask.
    {"learning_rate", "eta"},
    {"gamma", "min_split_loss"},
    {"reg_alpha", "alpha"},
    {"reg_lambda", "lambda"},
    {"random_state", "seed"},
    {"n_jobs", "nthread"},
]
# With one of these, later rounds may change earlier ones.
_CHANGES_EARLIER_ROUNDS = ("rate_drop", "one_drop", "process_type")
# With one of these, the user may decide when a fit ends, or the fit reports no loss.
_NOT_FOR_CURVES = ("callbacks", "early_stopping_rounds", "disable_default_eval_metric")
_EVALUATION_NAMES = {
    "sample_weight": "sample_weight_eval_set",
    "base_margin": "base_margin_eval_set",
    "qid": "eval_qid",
}
_OBJECTIVES = {
    "reg:absoluteerror": common.ABSOLUTE_ERROR,
    "reg:squaredlogerror": Objective(make_scorer(squared_log_error, greater_is_better=False)),
    "count:poisson": common.POISSON,
    "reg:gamma": common.GAMMA,
}


class XGBoost(ModelAdapter):
    """The models of XGBoost's scikit-learn interface."""

    evaluation_parameters = ("eval_set",)
    needs_rows_to_stop_by = True
    offset_parameter = "base_margin"

    def applies(self, model: Any) -> bool:
        """Tell whether the model is XGBoost's."""
        return common.comes_from(model, "xgboost")

    def examples(self) -> list[Any]:
        """Return a classifier and a regressor."""
        return common.examples("xgboost", "XGB", n_jobs=1)

    def synonyms(self, model: Any, name: str) -> set[str]:
        """Return all names for a parameter: that of the scikit-learn interface, and XGBoost's own."""
        return common.synonyms_of(name, _SYNONYMS)

    def set_threads(self, model: Any, count: int) -> None:
        """Set `n_jobs`."""
        common.set_n_jobs(self, model, count)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Return the metric that matches the `objective`."""
        settings = model.get_params(deep=False)
        name = str(settings.get("objective"))
        # An XGBRanker needs no metric from here, since it has a `score` of its own.
        if name.startswith("rank:") and not common.comes_from(model, "xgboost", "XGBRanker"):
            common.refuse_ranking()
        if name.startswith("survival:"):
            common.refuse_survival()
        if name == "reg:expectileerror":
            common.refuse("an expectile", "make_scorer of the asymmetric squared error, and greater_is_better=False")

        if name == "reg:quantileerror":
            return common.quantile(common.first_value(settings, ["quantile_alpha"], default=0.5))
        if name == "reg:tweedie":
            return common.tweedie(common.first_value(settings, ["tweedie_variance_power"], default=1.5))
        return _OBJECTIVES.get(name)

    def queries(self, model: Any, X: Any, params: Mapping[str, Any]) -> Any:
        """Return `qid`, which is a fit parameter or a column. Refuse the sizes of queries, which can't be sliced."""
        if not common.comes_from(model, "xgboost", "XGBRanker"):
            return None
        if params.get("group") is not None:
            raise ValueError(
                "XGBoost's group lists the sizes of the queries, which no longer hold in a fold: pass qid."
            )
        if "qid" in getattr(X, "columns", ()):
            return X["qid"]
        return params.get("qid")

    def events(self, model: Any, y: Any) -> Any:
        """Tell which rows of a survival model aren't censored. A Cox model marks the others by a negative time."""
        objective = model.get_params(deep=False).get("objective")
        if objective != "survival:cox":
            return None
        return np.ravel(y) > 0

    def predict_with_offsets(self, model: Any, method: str, X: Any, offsets: Any) -> Any:
        """Pass the offsets as `base_margin`."""
        return getattr(model, method)(X, base_margin=offsets)

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Look for `early_stopping_rounds` or a callback that stops early, unless the user has given an `eval_set`."""
        if not common.takes_evaluation_set(model) or params.get("eval_set") is not None:
            return False
        settings = model.get_params(deep=False)
        if common.has_stopping_callback(settings):
            return True
        return common.switches_stopping_on(settings, ["early_stopping_rounds"])

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return `n_estimators`."""
        n_rounds = model.get_params(deep=False).get("n_estimators")
        if not n_rounds:
            n_rounds = _DEFAULT_ROUNDS
        return "n_estimators", n_rounds

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Pass the rows of `stop` as the evaluation set, weighted as the training rows are."""
        self._fit_with_evaluation_set(model, train, stop)
        n_rounds = model.best_iteration + 1  # The iterations are counted from 0.
        n_inherited = _rounds_of(train.params.get("xgb_model"))  # A fit may continue an earlier model.
        return {"n_rounds": n_rounds - n_inherited}

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Name the rounds and the rate, or return None unless it is plain boosting that reports a validation loss."""
        settings = model.get_params(deep=False)
        if settings.get("booster") not in (None, "gbtree"):
            return None
        if any(settings.get(name) for name in _CHANGES_EARLIER_ROUNDS):
            return None
        if callable(settings.get("objective")):
            return None
        is_a_forest = common.comes_from(model, "xgboost", "XGBRFClassifier", "XGBRFRegressor")
        if is_a_forest or not common.fits_as_usual(model, "xgboost"):
            return None

        any_n_rows = 0  # XGBoost's early stopping doesn't depend on the number of rows.
        if self.stops_early(model, params, any_n_rows):
            return Boosting("n_estimators", "learning_rate", stops_by_itself=True)
        if any(settings.get(name) for name in _NOT_FOR_CURVES):
            return None
        has_plain_params = params.keys() <= {"sample_weight", "base_margin", "verbose"}
        return Boosting("n_estimators", "learning_rate") if has_plain_params else None

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Run rounds for as long as the curve of the objective's loss goes on. `kept` holds bins for the next fit."""
        callback = _curve_callback(curve)
        original_metric = model.eval_metric
        if "xgboost" not in kept or not kept["xgboost"].can_serve(model):
            kept.clear()  # This frees the old bins before the new are made.
            kept["xgboost"] = XGBoostBins(model)

        # Without an `eval_metric`, XGBoost reports the objective's own loss.
        model.set_params(callbacks=[callback], eval_metric=None)
        with kept["xgboost"].used_by(model):
            self._fit_with_evaluation_set(model, train, validation)

        # The rounds after the best stay, but go unused. A slice of the booster would forget how to recode categories.
        model.get_booster().set_attr(best_iteration=str(curve.best_rounds - 1))
        # On a fitted model, `set_params` would also reconfigure the booster.
        vars(model).update(callbacks=None, eval_metric=original_metric, n_estimators=curve.best_rounds)

    def _fit_with_evaluation_set(self, model: Any, train: FitArguments, evaluation: FitArguments) -> None:
        """Fit with some rows as the evaluation set, whose positive class is weighted as in the training rows."""
        row_params = _weighted_as_in_training(model, train.y, evaluation)
        params = {"verbose": False} | train.params | common.for_evaluation_set(row_params, _EVALUATION_NAMES)
        model.fit(train.X, train.y, eval_set=[(evaluation.X, evaluation.y)], **params)

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Switch early stopping off, and run the rounds that the folds found."""
        if not learnt:
            return params
        model.set_params(n_estimators=common.refit_rounds(learnt), early_stopping_rounds=None)

        callbacks = model.get_params(deep=False).get("callbacks")
        if callbacks:
            remaining = [callback for callback in callbacks if not common.is_stopping_callback(callback)]
            model.set_params(callbacks=remaining if remaining else None)
        return params


def _weighted_as_in_training(model: Any, training_y: Any, rows: FitArguments) -> dict[str, Any]:
    """Return some rows' fit parameters, with the model's `scale_pos_weight` worked into their weights."""
    positive_weight = model.get_params(deep=False).get("scale_pos_weight")
    is_binary = np.ndim(training_y) == 1 and len(np.unique(training_y)) == 2
    if not is_binary or positive_weight in (None, 1):
        return rows.params

    is_positive = np.ravel(rows.y) == 1
    factors = np.where(is_positive, positive_weight, 1.0)
    return rows.params | {"sample_weight": common.scaled_weights(rows.params, factors)}


def _curve_callback(curve: Curve) -> Any:
    """Return a callback that tells the curve each round's loss, and ends the fit when the curve says so."""

    def after_iteration(self: Any, booster: Any, epoch: int, log: Any) -> bool:
        (losses,) = log["validation_0"].values()
        return not curve.goes_on(losses[-1])

    # The class is made only now, because its parent is XGBoost's, which may not be installed.
    parent = importlib.import_module("xgboost.callback").TrainingCallback
    callback_class = type("CurveCallback", (parent,), {"after_iteration": after_iteration})
    return callback_class()


def _rounds_of(model: Any) -> int:
    """Return the rounds of an `xgb_model`, which is a model, a booster or a file."""
    if model is None:
        return 0
    if isinstance(model, str | os.PathLike | bytearray):
        model = importlib.import_module("xgboost").Booster(model_file=model)
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    return int(booster.num_boosted_rounds())
