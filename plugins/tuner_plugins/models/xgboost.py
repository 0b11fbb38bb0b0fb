"""XGBoost."""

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

_USUAL_ROUNDS = 100
_SYNONYMS = [  # XGBoost has no table to ask
    {"learning_rate", "eta"},
    {"gamma", "min_split_loss"},
    {"reg_alpha", "alpha"},
    {"reg_lambda", "lambda"},
    {"random_state", "seed"},
    {"n_jobs", "nthread"},
]
_FOR_EVALUATION = {"sample_weight": "sample_weight_eval_set", "base_margin": "base_margin_eval_set", "qid": "eval_qid"}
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
        """Tell whether it is XGBoost's."""
        return common.comes_from(model, "xgboost")

    def examples(self) -> list[Any]:
        """Return a classifier and a regressor."""
        return common.examples("xgboost", "XGB", n_jobs=1)

    def synonyms(self, model: Any, name: str) -> set[str]:
        """Return the wrapper's name and the library's."""
        return common.group_of(name, _SYNONYMS)

    def set_threads(self, model: Any, count: int) -> None:
        """Set `n_jobs`."""
        common.set_n_jobs(self, model, count)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Follow the `objective`."""
        given = model.get_params(deep=False)
        name = str(given.get("objective"))
        if name.startswith("rank:") and not common.comes_from(model, "xgboost", "XGBRanker"):  # which has a `score`
            common.refuse_ranking()
        if name.startswith("survival:"):
            common.refuse_survival()
        if name == "reg:expectileerror":
            common.refuse("an expectile", "make_scorer of the asymmetric squared error, and greater_is_better=False")
        if name == "reg:quantileerror":
            return common.quantile(common.first_value(given, ["quantile_alpha"], 0.5))
        if name == "reg:tweedie":
            return common.tweedie(common.first_value(given, ["tweedie_variance_power"], 1.5))
        return _OBJECTIVES.get(name)

    def queries(self, model: Any, X: Any, params: Mapping[str, Any]) -> Any:
        """Return `qid`, which is a fit parameter or a column. Refuse the sizes of queries, which can't be sliced."""
        if not common.comes_from(model, "xgboost", "XGBRanker"):
            return None
        if params.get("group") is not None:
            raise ValueError(
                "XGBoost's group lists the sizes of the queries, which no longer hold in a fold: pass qid."
            )
        return X["qid"] if "qid" in getattr(X, "columns", ()) else params.get("qid")

    def events(self, model: Any, y: Any) -> Any:
        """Read them from the sign: a Cox model takes a negative time as censored."""
        return np.ravel(y) > 0 if model.get_params(deep=False).get("objective") == "survival:cox" else None

    def predict_with_offsets(self, model: Any, method: str, X: Any, offsets: Any) -> Any:
        """Pass them as `base_margin`."""
        return getattr(model, method)(X, base_margin=offsets)

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Look for a patience or a callback."""
        if not common.takes_evaluation_set(model) or params.get("eval_set") is not None:
            return False
        given = model.get_params(deep=False)
        has_stopper = any(map(common.is_stopper, given.get("callbacks") or ()))
        return has_stopper or common.is_patient(given, ["early_stopping_rounds"])

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return `n_estimators`."""
        return "n_estimators", model.get_params(deep=False).get("n_estimators") or _USUAL_ROUNDS

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Pass the rows as the evaluation set, weighted as the training rows are."""
        self._fit_beside(model, train, stop)
        return {"n_rounds": model.best_iteration + 1 - _rounds_of(train.params.get("xgb_model"))}

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Say so for plain trees, unless the user has their own say in the rounds, or has no loss to follow."""
        given = model.get_params(deep=False)
        is_special = any(map(given.get, ("rate_drop", "one_drop", "process_type"))) or callable(given.get("objective"))
        is_a_forest = common.comes_from(model, "xgboost", "XGBRFClassifier", "XGBRFRegressor")
        if given.get("booster") not in (None, "gbtree") or is_special or is_a_forest:
            return None
        if not common.fits_as_usual(model, "xgboost"):
            return None
        if self.stops_early(model, params, 0):
            return Boosting("n_estimators", "learning_rate", stops_by_itself=True)
        has_a_say = any(map(given.get, ("callbacks", "early_stopping_rounds", "disable_default_eval_metric")))
        is_plain = not has_a_say and params.keys() <= {"sample_weight", "base_margin", "verbose"}
        return Boosting("n_estimators", "learning_rate") if is_plain else None

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Follow the objective's own loss, for which lower is better."""

        def after_iteration(self: Any, booster: Any, epoch: int, log: Any) -> bool:
            (losses,) = log["validation_0"].values()
            return not curve.goes_on(losses[-1])

        callback = importlib.import_module("xgboost.callback").TrainingCallback
        follower = type("Follower", (callback,), {"after_iteration": after_iteration})()
        metric = model.eval_metric
        bins = kept.get("xgboost")
        if bins is None or not bins.serve(model):
            kept.clear()
            bins = kept["xgboost"] = XGBoostBins(model)
        model.set_params(callbacks=[follower], eval_metric=None)
        bins.fit(model, lambda: self._fit_beside(model, train, validation))
        # A slice of the booster would forget how to recode categories.
        model.get_booster().set_attr(best_iteration=str(curve.best_rounds - 1))
        vars(model).update(callbacks=None, eval_metric=metric, n_estimators=curve.best_rounds)

    def _fit_beside(self, model: Any, train: FitArguments, stop: FitArguments) -> None:
        aside = dict(stop.params)
        positive_weight = model.get_params(deep=False).get("scale_pos_weight")
        is_binary = np.ndim(train.y) == 1 and len(np.unique(train.y)) == 2
        if is_binary and positive_weight not in (None, 1):
            aside["sample_weight"] = common.weighted(aside, np.where(np.ravel(stop.y) == 1, positive_weight, 1.0))
        evaluation = {theirs: [aside[ours]] for ours, theirs in _FOR_EVALUATION.items() if ours in aside}
        model.fit(train.X, train.y, eval_set=[(stop.X, stop.y)], **{"verbose": False} | train.params | evaluation)

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Switch early stopping off, and run the rounds that the folds found."""
        if not learnt:
            return params
        model.set_params(n_estimators=max(1, round(learnt["n_rounds"])), early_stopping_rounds=None)
        if callbacks := model.get_params(deep=False).get("callbacks"):
            model.set_params(callbacks=[one for one in callbacks if not common.is_stopper(one)] or None)
        return params


def _rounds_of(model: Any) -> int:
    """Return the rounds of an `xgb_model`, which is a model, a booster or a file."""
    if model is None:
        return 0
    if isinstance(model, str | os.PathLike | bytearray):
        model = importlib.import_module("xgboost").Booster(model_file=model)
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    return int(booster.num_boosted_rounds())
