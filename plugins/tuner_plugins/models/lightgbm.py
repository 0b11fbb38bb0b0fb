"""The adapter for LightGBM.

Besides naming its parameters and its objective, it gives a search two ways to find the number of boosting rounds:

- If the user has switched early stopping on, `fit_with_stopping` gets rows to stop by. What it returns is averaged over
  the folds, and reaches `prepare_refit` as `learnt`.
- If `boosting` allows it, `fit_along_curve` tells a `Curve` each round's validation loss, until the curve ends.
"""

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

_STOPPING_PARAMETERS = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
_DEFAULT_ROUNDS = 100
_NO_METRIC = ("None", "none", "na", "null", "custom")
_ONE_VERSUS_REST = ("multiclassova", "multiclass_ova", "ova", "ovr")
_EVALUATION_NAMES = {"sample_weight": "eval_sample_weight", "init_score": "eval_init_score"}
_OBJECTIVES = {
    "regression_l1": common.ABSOLUTE_ERROR,
    "l1": common.ABSOLUTE_ERROR,
    "mae": common.ABSOLUTE_ERROR,
    "mean_absolute_error": common.ABSOLUTE_ERROR,
    "mape": common.PERCENTAGE_ERROR,
    "mean_absolute_percentage_error": common.PERCENTAGE_ERROR,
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
        wrapper_names = set(model.get_params())
        return wrapper_names.union(*_groups_of_synonyms())

    def synonyms(self, model: Any, name: str) -> set[str]:
        """Look the name up in LightGBM's own table."""
        return common.synonyms_of(name, _groups_of_synonyms())

    def set_threads(self, model: Any, count: int) -> None:
        """Set `n_jobs`."""
        common.set_n_jobs(self, model, count)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Return the metric that matches the `objective`."""
        if common.comes_from(model, "lightgbm", "LGBMRanker"):
            common.refuse_ranking()
        name = self._objective_name(model)
        if name == "quantile":
            return common.quantile(self._value(model, "alpha", default=0.9))
        if name == "tweedie":
            return common.tweedie(self._value(model, "tweedie_variance_power", default=1.5))
        return _OBJECTIVES.get(name)

    def queries(self, model: Any, X: Any, params: Mapping[str, Any]) -> None:
        """Refuse a ranker's `group`: it has the size of each query, and so can't be sliced with the rows."""
        if params.get("group") is not None:
            raise ValueError(
                "LightGBM's group lists the sizes of the queries, which no longer hold in a fold. Put each row's query "
                "in the index of X, pass it as groups= too, and use a subclass whose fit counts the sizes from that."
            )

    def fit_params(self, model: Any, params: dict[str, Any]) -> dict[str, Any]:
        """Copy the callbacks that stop early: one dart fit switches such a callback off for good."""
        if not params.get("callbacks"):
            return params
        callbacks = []
        for callback in params["callbacks"]:
            if common.is_stopping_callback(callback):
                callback = copy.copy(callback)
            callbacks.append(callback)
        return params | {"callbacks": callbacks}

    def predict_with_offsets(self, model: Any, method: str, X: Any, offsets: Any) -> Any:
        """Add the offsets to the raw scores, and apply the objective's link, as LightGBM can't."""
        raw = model.predict(X, raw_score=True)
        raw = raw + np.asarray(offsets).reshape(raw.shape)
        objective = self._objective_name(model)
        if method == "decision_function" or callable(self._value(model, "objective")):
            return raw
        if not hasattr(model, "classes_"):
            return _inverse_link(objective, raw, fits_roots=self._is_on(model, "reg_sqrt"))

        probabilities = _probabilities(objective, raw, steepness=self._value(model, "sigmoid", default=1))
        if method == "predict_proba":
            return probabilities
        return model.classes_[probabilities.argmax(axis=1)]

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Tell whether a parameter or a callback asks to stop early, and the user has brought no rows to stop by."""
        settings = {**model.get_params(deep=False), **params}
        has_evaluation_set = common.first_value(settings, self.evaluation_parameters) is not None
        if not common.takes_evaluation_set(model) or has_evaluation_set:
            return False
        return common.switches_stopping_on(settings, _STOPPING_PARAMETERS) or common.has_stopping_callback(settings)

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return `n_estimators`, unless another of its names takes precedence."""
        settings = model.get_params(deep=False)
        for name in self._names_by_precedence(model, "n_estimators"):
            if settings.get(name):
                return name, settings[name]
        return "n_estimators", _DEFAULT_ROUNDS

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Pass the rows as the evaluation set, weighted as the training rows are."""
        self._fit_with_evaluation_set(model, train, stop)
        n_rounds = model.best_iteration_
        if not n_rounds:  # Early stopping was ignored, as it is with dart.
            n_rounds = model.n_iter_
        n_inherited = _rounds_of(train.params.get("init_model"))
        return {"n_rounds": n_rounds - n_inherited}

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Name the rounds and the rate, or return None unless it is plain boosting that reports a validation loss."""
        kind = str(self._value(model, "boosting_type")).lower()
        if not self._reports_a_loss(model) or kind not in ("gbdt", "goss"):
            return None
        if not common.fits_as_usual(model, "lightgbm"):
            return None

        if self.stops_early(model, params, 0):  # The 0 is the number of rows, which makes no difference to LightGBM.
            return Boosting("n_estimators", "learning_rate", stops_by_itself=True)
        has_plain_params = params.keys() <= {"sample_weight", "init_score", "categorical_feature", "feature_name"}
        return Boosting("n_estimators", "learning_rate") if has_plain_params else None

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Run rounds for as long as the curve of the first metric goes on. `kept` holds binned rows for later fits."""

        def fit_with_callbacks(template: Any, callbacks: list[Any]) -> None:
            params = train.params | {"callbacks": callbacks}
            self._fit_with_evaluation_set(template, train._replace(params=params), validation)

        if "lightgbm" not in kept or not kept["lightgbm"].can_serve(model):
            kept.clear()  # This frees the old bins before the new are made.
            kept["lightgbm"] = LightGBMBins(model, fit_with_callbacks)
        booster = kept["lightgbm"].start_booster(model)

        # A round that finds no split leaves no tree, so LightGBM's count of iterations may fall behind the rounds.
        iteration_by_round = []
        goes_on = True
        while goes_on:
            booster.update()
            iteration_by_round.append(booster.current_iteration())
            goes_on = curve.goes_on(_validation_loss(booster))

        booster.best_iteration = iteration_by_round[curve.best_rounds - 1]
        names_of_rounds = model.get_params().keys() & self.synonyms(model, "n_estimators")
        _set_all(model, names_of_rounds, curve.best_rounds)

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Switch early stopping off, and run the rounds that the folds found."""
        if not learnt:
            return params
        names = model.get_params(deep=False).keys()
        n_rounds = common.refit_rounds(learnt)
        _set_all(model, names & _STOPPING_PARAMETERS, None)
        _set_all(model, names & self.synonyms(model, "n_estimators"), n_rounds)

        params = common.without(params, _STOPPING_PARAMETERS)
        if params.get("callbacks"):
            remaining = [callback for callback in params["callbacks"] if not common.is_stopping_callback(callback)]
            params["callbacks"] = [_for_fewer_rounds(callback, n_rounds) for callback in remaining]
        return params

    def _fit_with_evaluation_set(self, model: Any, train: FitArguments, evaluation: FitArguments) -> None:
        """Fit with some rows as the evaluation set, whose classes are weighted as in the training rows."""
        row_params = dict(evaluation.params)
        factors = self._class_factors(model, train.y, evaluation.y)
        if factors is not None:
            row_params["sample_weight"] = common.scaled_weights(row_params, factors)

        params = train.params | common.for_evaluation_set(row_params, _EVALUATION_NAMES)
        with warnings.catch_warnings():
            # LightGBM 4.7 deprecates `eval_set`, but doesn't encode the labels in its successor, `eval_y`.
            warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
            model.fit(train.X, train.y, eval_set=[(evaluation.X, evaluation.y)], **params)

    def _class_factors(self, model: Any, training_y: Any, y: Any) -> Any:
        """Return for each label in `y` the weight that the model gives its class in training, or None if all are 1."""
        if not common.comes_from(model, "lightgbm", "LGBMClassifier"):
            return None
        classes, counts = np.unique(training_y, return_counts=True)
        weights = common.class_weights(model.class_weight, classes, counts)
        if len(classes) == 2:
            weights[1] *= self._value(model, "scale_pos_weight", default=1)
            if self._is_on(model, "is_unbalance"):  # The rarer class then counts as much as the other.
                weights *= counts.max() / counts

        if (weights == 1).all():
            return None
        return weights[np.searchsorted(classes, np.ravel(y))]

    def _names_by_precedence(self, model: Any, name: str) -> list[str]:
        """Return a parameter's names, with the wrapper's `name` last: LightGBM prefers any synonym to it."""
        other_names = sorted(self.synonyms(model, name) - {name})
        return [*other_names, name]

    def _value(self, model: Any, name: str, default: Any = None) -> Any:
        """Return the value that LightGBM would use for a parameter, under whichever name it is set."""
        settings = model.get_params(deep=False)
        return common.first_value(settings, self._names_by_precedence(model, name), default)

    def _objective_name(self, model: Any) -> str:
        return str(self._value(model, "objective")).lower()  # LightGBM ignores case.

    def _is_on(self, model: Any, name: str) -> bool:
        """Read a switch as LightGBM does, which also takes "+" for true."""
        return str(self._value(model, name)).lower() in ("true", "+")

    def _reports_a_loss(self, model: Any) -> bool:
        """Tell whether the objective is a built-in one, and the metric hasn't been switched off."""
        metrics = np.ravel(self._value(model, "metric", default="default")).tolist()
        if callable(self._value(model, "objective")) or not metrics:
            return False
        return metrics[0] not in _NO_METRIC


def _set_all(model: Any, names: Collection[str], value: Any) -> None:
    model.set_params(**dict.fromkeys(names, value))


def _validation_loss(booster: Any) -> Any:
    """Return the first metric of the evaluation set, negated if need be so that lower is better."""
    first_metric = booster.eval_valid()[0]
    _, _, value, is_higher_better = first_metric[:4]
    return -value if is_higher_better else value


def _groups_of_synonyms() -> list[list[str]]:
    """Return the names of each parameter, which LightGBM reads from its compiled library."""
    table = importlib.import_module("lightgbm.basic")._ConfigAliases
    table.get("seed")  # The first use fills it.
    return list(table.aliases.values())


def _probabilities(objective: str, raw: Any, steepness: float) -> Any:
    """Turn a classifier's raw scores into a probability for each class. `steepness` is its `sigmoid`."""
    if raw.ndim == 1:
        second_class = special.expit(steepness * raw)
        return np.column_stack([1 - second_class, second_class])
    if objective in _ONE_VERSUS_REST:
        return special.expit(steepness * raw)
    return special.softmax(raw, axis=1)


def _inverse_link(objective: str, raw: Any, fits_roots: bool) -> Any:
    """Turn a regressor's raw scores into predictions. `fits_roots` says that it was fitted to the roots of y."""
    if objective in ("poisson", "gamma", "tweedie"):
        return np.exp(raw)
    if objective in ("binary", "cross_entropy", "xentropy"):
        return special.expit(raw)
    if objective in ("cross_entropy_lambda", "xentlambda"):
        return np.logaddexp(0, raw)
    if fits_roots and objective != "huber":  # That objective ignores `reg_sqrt`.
        return raw * np.abs(raw)
    return raw


def _rounds_of(model: Any) -> int:
    """Return the rounds of an `init_model`, which is a model, a booster or a file."""
    if model is None:
        return 0
    if isinstance(model, str | os.PathLike):
        model = importlib.import_module("lightgbm").Booster(model_file=model)
    booster = getattr(model, "booster_", model)
    return int(booster.current_iteration())


def _for_fewer_rounds(callback: Any, n_rounds: int) -> Any:
    """Return a callback for fewer rounds: a list in `reset_parameter` must have exactly one value for each."""
    if type(callback).__name__ != "_ResetParameterCallback":
        return callback
    schedules = {}
    for name, schedule in callback.kwargs.items():
        schedules[name] = schedule[:n_rounds] if isinstance(schedule, list) else schedule
    return type(callback)(**schedules)
