"""LightGBM."""

import copy
import importlib
import os
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import special

from tuner_core import Boosting, Curve, FitArguments, ModelAdapter, Objective
from tuner_plugins.models import common
from tuner_plugins.models.binning import LightGBMBins

_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
_USUAL_ROUNDS = 100
_NO_METRIC = ("None", "none", "na", "null", "custom")
_FOR_EVALUATION = {"sample_weight": "eval_sample_weight", "init_score": "eval_init_score"}
_OBJECTIVES = {
    **dict.fromkeys(("regression_l1", "l1", "mae", "mean_absolute_error"), common.ABSOLUTE_ERROR),
    **dict.fromkeys(("mape", "mean_absolute_percentage_error"), common.PERCENTAGE_ERROR),
    "poisson": common.POISSON,
    "gamma": common.GAMMA,
}


class LightGBM(ModelAdapter):
    """The models of LightGBM's scikit-learn interface."""

    evaluation_parameters = ("eval_set", "eval_X")
    needs_rows_to_stop_by = True
    offset_parameter = "init_score"

    def applies(self, model: Any) -> bool:
        """Tell whether it is LightGBM's."""
        return common.comes_from(model, "lightgbm")

    def examples(self) -> list[Any]:
        """Return a classifier and a regressor."""
        return common.examples("lightgbm", "LGBM", verbose=-1, n_jobs=1)

    def parameter_names(self, model: Any) -> set[str]:
        """Return the wrapper's names and the library's."""
        return set(model.get_params()).union(*_groups_of_synonyms())

    def synonyms(self, model: Any, name: str) -> set[str]:
        """Look the name up in LightGBM's own table."""
        return common.group_of(name, _groups_of_synonyms())

    def set_threads(self, model: Any, count: int) -> None:
        """Set `n_jobs`."""
        common.set_n_jobs(self, model, count)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Follow the `objective`."""
        if common.comes_from(model, "lightgbm", "LGBMRanker"):
            common.refuse_ranking()
        name = self._objective_name(model)
        if name == "quantile":
            return common.quantile(self._value(model, "alpha", 0.9))
        if name == "tweedie":
            return common.tweedie(self._value(model, "tweedie_variance_power", 1.5))
        return _OBJECTIVES.get(name)

    def queries(self, model: Any, X: Any, params: Mapping[str, Any]) -> None:
        """Refuse the sizes of queries, which can't be sliced with the rows."""
        if params.get("group") is not None:
            raise ValueError(
                "LightGBM's group lists the sizes of the queries, which no longer hold in a fold. Put each row's query "
                "in the index of X, pass it as groups= too, and use a subclass whose fit counts the sizes from that."
            )

    def fit_params(self, model: Any, params: dict[str, Any]) -> dict[str, Any]:
        """Copy the callbacks that stop early: one dart fit switches such a callback off for good."""
        if not params.get("callbacks"):
            return params
        callbacks = [copy.copy(one) if common.is_stopper(one) else one for one in params["callbacks"]]
        return params | {"callbacks": callbacks}

    def predict_with_offsets(self, model: Any, method: str, X: Any, offsets: Any) -> Any:
        """Add the offsets to the raw scores, and apply the objective's link, as LightGBM can't."""
        raw = model.predict(X, raw_score=True)
        raw = raw + np.asarray(offsets).reshape(raw.shape)
        name = self._objective_name(model)
        if method == "decision_function" or callable(self._value(model, "objective")):
            return raw
        if not hasattr(model, "classes_"):
            return _inverse_link(name, raw, self._is_on(model, "reg_sqrt"))
        if raw.ndim == 1:
            second = special.expit(self._value(model, "sigmoid", 1) * raw)
            probabilities = np.column_stack([1 - second, second])
        elif name in ("multiclassova", "multiclass_ova", "ova", "ovr"):
            probabilities = special.expit(self._value(model, "sigmoid", 1) * raw)
        else:
            probabilities = special.softmax(raw, axis=1)
        return probabilities if method == "predict_proba" else model.classes_[probabilities.argmax(axis=1)]

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Look for a patience or a callback."""
        given = {**model.get_params(deep=False), **params}
        if not common.takes_evaluation_set(model) or common.first_value(given, self.evaluation_parameters) is not None:
            return False
        return common.is_patient(given, _PATIENCE) or any(map(common.is_stopper, given.get("callbacks") or ()))

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return `n_estimators`, unless another of its names beats it."""
        given = model.get_params(deep=False)
        for name in self._by_precedence(model, "n_estimators"):
            if given.get(name):
                return name, given[name]
        return "n_estimators", _USUAL_ROUNDS

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Pass the rows as the evaluation set, weighted as the training rows are."""
        self._fit_beside(model, train, stop)
        rounds = model.best_iteration_ or model.n_iter_
        return {"n_rounds": rounds - _rounds_of(train.params.get("init_model"))}

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Say so for plain boosting, unless the user has their own say in the rounds, or has no loss to follow."""
        kind = str(self._value(model, "boosting_type")).lower()
        metrics = np.ravel(self._value(model, "metric", "default")).tolist()
        has_a_loss = not callable(self._value(model, "objective")) and metrics and metrics[0] not in _NO_METRIC
        if kind not in ("gbdt", "goss") or not has_a_loss or not common.fits_as_usual(model, "lightgbm"):
            return None
        if self.stops_early(model, params, 0):
            return Boosting("n_estimators", "learning_rate", stops_by_itself=True)
        is_plain = params.keys() <= {"sample_weight", "init_score", "categorical_feature", "feature_name"}
        return Boosting("n_estimators", "learning_rate") if is_plain else None

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Follow the first metric of the evaluation set."""

        def fit(first: Any, callbacks: list[Any]) -> None:
            self._fit_beside(first, train._replace(params=train.params | {"callbacks": callbacks}), validation)

        bins = kept.get("lightgbm")
        if bins is None or not bins.serve(model):
            kept.clear()  # This frees the old bins before the new are made.
            bins = kept["lightgbm"] = LightGBMBins(model, fit)
        booster = bins.start(model)
        n_trees = []  # after each round, since one that finds no split leaves no tree
        goes_on = True
        while goes_on:
            booster.update()
            n_trees.append(booster.current_iteration())
            _, _, value, is_higher_better = booster.eval_valid()[0][:4]
            goes_on = curve.goes_on(-value if is_higher_better else value)
        booster.best_iteration = n_trees[curve.best_rounds - 1]
        names = model.get_params().keys() & self.synonyms(model, "n_estimators")
        model.set_params(**dict.fromkeys(names, curve.best_rounds))

    def _fit_beside(self, model: Any, train: FitArguments, stop: FitArguments) -> None:
        aside = dict(stop.params)
        if (factors := self._class_factors(model, train.y, stop.y)) is not None:
            aside["sample_weight"] = common.weighted(aside, factors)
        evaluation = {theirs: [aside[ours]] for ours, theirs in _FOR_EVALUATION.items() if ours in aside}
        with warnings.catch_warnings():
            # Its successor in LightGBM 4.7, `eval_y`, doesn't get the labels encoded.
            warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
            model.fit(train.X, train.y, eval_set=[(stop.X, stop.y)], **train.params | evaluation)

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Switch early stopping off, and run the rounds that the folds found."""
        if not learnt:
            return params
        given = model.get_params(deep=False)
        rounds = max(1, round(learnt["n_rounds"]))
        model.set_params(**dict.fromkeys(given.keys() & _PATIENCE))
        model.set_params(**dict.fromkeys(given.keys() & self.synonyms(model, "n_estimators"), rounds))
        params = {name: value for name, value in params.items() if name not in _PATIENCE}
        if params.get("callbacks"):
            params["callbacks"] = [_cut_to(rounds, one) for one in params["callbacks"] if not common.is_stopper(one)]
        return params

    def _by_precedence(self, model: Any, name: str) -> list[str]:
        """Return a parameter's names. LightGBM lets any other beat the wrapper's."""
        return [*sorted(self.synonyms(model, name) - {name}), name]

    def _value(self, model: Any, name: str, default: Any = None) -> Any:
        return common.first_value(model.get_params(deep=False), self._by_precedence(model, name), default)

    def _objective_name(self, model: Any) -> str:
        return str(self._value(model, "objective")).lower()  # LightGBM ignores case

    def _is_on(self, model: Any, name: str) -> bool:
        return str(self._value(model, name)).lower() in ("true", "+")

    def _class_factors(self, model: Any, y: Any, y_to_weigh: Any) -> Any:
        """Return the weight that the model gives the class of each row, or None if they are all alike."""
        if not common.comes_from(model, "lightgbm", "LGBMClassifier"):
            return None
        classes, counts = np.unique(y, return_counts=True)
        factors = common.class_weights(model.class_weight, classes, counts)
        if len(classes) == 2:
            factors[1] *= self._value(model, "scale_pos_weight", 1)
            if self._is_on(model, "is_unbalance"):
                factors *= counts.max() / counts
        return None if (factors == 1).all() else factors[np.searchsorted(classes, np.ravel(y_to_weigh))]


def _groups_of_synonyms() -> list[list[str]]:
    """Return the names of each parameter, which LightGBM reads from its compiled library."""
    table = importlib.import_module("lightgbm.basic")._ConfigAliases
    table.get("seed")  # the first use fills it
    return list(table.aliases.values())


def _inverse_link(objective: str, raw: Any, fits_roots: bool) -> Any:
    if objective in ("poisson", "gamma", "tweedie"):
        return np.exp(raw)
    if objective in ("binary", "cross_entropy", "xentropy"):
        return special.expit(raw)
    if objective in ("cross_entropy_lambda", "xentlambda"):
        return np.logaddexp(0, raw)
    return raw * np.abs(raw) if fits_roots and objective != "huber" else raw


def _rounds_of(model: Any) -> int:
    """Return the rounds of an `init_model`, which is a model, a booster or a file."""
    if isinstance(model, str | os.PathLike):
        model = importlib.import_module("lightgbm").Booster(model_file=model)
    return 0 if model is None else int(getattr(model, "booster_", model).current_iteration())


def _cut_to(rounds: int, callback: Any) -> Any:
    """Return a callback for fewer rounds: a list in `reset_parameter` must have exactly one value for each."""
    if type(callback).__name__ != "_ResetParameterCallback":
        return callback
    schedules = {name: one[:rounds] if isinstance(one, list) else one for name, one in callback.kwargs.items()}
    return type(callback)(**schedules)
