"""CatBoost."""

import functools
import importlib
import os
import re
import weakref
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from tuner_core import Boosting, Curve, FitArguments, ModelAdapter, Objective
from tuner_plugins.models import common

_USUAL_ROUNDS = 1000
_PATIENCE = ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model")
_SYNONYMS = [  # CatBoost has no table to ask
    {"learning_rate", "eta"},
    {"border_count", "max_bin"},
    {"depth", "max_depth"},
    {"rsm", "colsample_bylevel"},
    {"random_state", "random_seed"},
    {"l2_leaf_reg", "reg_lambda"},
    {"iterations", "n_estimators", "num_boost_round", "num_trees"},
    {"od_wait", "early_stopping_rounds"},
    {"custom_metric", "custom_loss"},
    {"max_leaves", "num_leaves"},
    {"min_data_in_leaf", "min_child_samples"},
    {"loss_function", "objective"},
]
# CatBoost picks these by the rounds that it is allowed, so a refit with fewer would get others.
_CHOSEN_BY_ROUNDS = ("learning_rate", "max_ctr_complexity", "leaf_estimation_iterations")
_SHORT_FIT = 200  # with fewer rounds, CatBoost takes other defaults
_NOT_FOR_CURVES = "^od_|early_stop|best_model|shrink|monotone|langevin|posterior|callback|task_type|eval_frac"
_KINDS_OF_COLUMN = ("cat_features", "text_features", "embedding_features")
_OBJECTIVES = {"MAE": common.ABSOLUTE_ERROR, "MAPE": common.PERCENTAGE_ERROR, "Poisson": common.POISSON}


class CatBoost(ModelAdapter):
    """CatBoost's models. Their `get_params` lists only what was set, and returns copies."""

    evaluation_parameters = ("eval_set",)
    offset_parameter = "baseline"

    def applies(self, model: Any) -> bool:
        """Tell whether it is CatBoost's."""
        return common.comes_from(model, "catboost")

    def examples(self) -> list[Any]:
        """Return a classifier and a regressor."""
        return common.examples(
            "catboost", "CatBoost", learning_rate=0.3, verbose=0, thread_count=1, allow_writing_files=False
        )

    def clone(self, model: Any) -> Any:
        """Return a copy that scikit-learn can clone too, even with a list such as `cat_features`."""
        twin = type(model)(**model.get_params())
        # Meta-estimators clone their models while they fit. The reference is weak so that a fit is freed at once.
        reference = weakref.ref(twin)
        twin.__sklearn_clone__ = lambda: self.clone(reference())
        return twin

    def parameter_names(self, model: Any) -> Collection[str]:
        """Return the names in the constructors."""
        constructors = [vars(cls).get("__init__") for cls in type(model).__mro__]
        return {name for constructor in constructors for name in common.argument_names(constructor)} - {"self"}

    def synonyms(self, model: Any, name: str) -> set[str]:
        """Return the names that CatBoost's constructors have for one parameter."""
        return common.group_of(name, _SYNONYMS)

    def overrule_synonyms(self, model: Any, names: Collection[str]) -> None:
        """Unset the other names, since CatBoost refuses two even if they agree."""
        for name in names:
            _unset(model, self.synonyms(model, name).difference(names))

    def set_threads(self, model: Any, count: int) -> None:
        """Set `thread_count`, for predictions too."""
        # Fits that run side by side would all write into one catboost_info folder.
        model.set_params(thread_count=count, allow_writing_files=False, save_snapshot=False)
        model.__class__ = _predicting_on_threads(model.__class__, count)

    def has_usual_score(self, model: Any) -> bool:
        """Tell whether `score` is still CatBoost's."""
        return bool(type(model).score.__module__ == "catboost.core")

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Follow the `loss_function`."""
        name, arguments = _loss(model)
        if common.comes_from(model, "catboost", "CatBoostRanker"):
            common.refuse_ranking()
        if name in ("Cox", "SurvivalAft"):
            common.refuse_survival()
        if name in ("Expectile", "LogLinQuantile", "RMSEWithUncertainty"):
            common.refuse(f"the loss {name}", "a function of (model, X, y) that returns that loss, negated")
        if name in ("Quantile", "MultiQuantile"):
            return common.quantile([float(one) for one in arguments.get("alpha", "0.5").split(",")])
        if name == "Tweedie" and "variance_power" in arguments:
            return common.tweedie(arguments["variance_power"])
        return _OBJECTIVES.get(name)

    def queries(self, model: Any, X: Any, params: Mapping[str, Any]) -> Any:
        """Return `group_id`."""
        return params.get("group_id")

    def events(self, model: Any, y: Any) -> Any:
        """Read them from the sign of a Cox model's time, or from the upper end of a range, where -1 is censored."""
        name, _ = _loss(model)
        if name == "SurvivalAft":
            return np.asarray(y)[:, 1] != -1
        return np.ravel(y) > 0 if name == "Cox" else None

    def predict_with_offsets(self, model: Any, method: str, X: Any, offsets: Any) -> Any:
        """Pass them as a pool's `baseline`."""
        columns = {
            "cat_features": model.get_cat_feature_indices(),
            "text_features": model.get_text_feature_indices(),
            "embedding_features": model.get_embedding_feature_indices(),
        }
        return getattr(model, method)(_pool(X, baseline=offsets, **columns))

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Look for a patience or another setting of the overfitting detector."""
        given = {**model.get_params(), **params}
        has_rows = common.first_value(given, ["eval_set", "eval_fraction"]) is not None
        return common.takes_evaluation_set(model) and not has_rows and common.is_patient(given, _PATIENCE)

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return the rounds under the name that they were given by."""
        given = model.get_params()
        names = given.keys() & self.synonyms(model, "iterations")
        return next(((name, given[name]) for name in names), ("iterations", _USUAL_ROUNDS))

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Pass the rows as the evaluation set, which CatBoost weighs by class itself. Note its defaults."""
        given = {**model.get_params(), **stop.params}
        model.fit(train.X, train.y, eval_set=_evaluation_pool(model, stop), **train.params)
        learnt = {"n_rounds": model.tree_count_ - _rounds_of(train.params.get("init_model"))}
        used = model.get_all_params() | {"learning_rate": model.learning_rate_}
        for name in _CHOSEN_BY_ROUNDS:
            if name in used and self.synonyms(model, name).isdisjoint(given):
                learnt[f"chosen_{name}"] = used[name]
        return learnt

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Say so if no round changes an earlier one, and it has a rate, which it would else pick by the rounds."""
        given = model.get_params()
        if not common.fits_as_usual(model, "catboost"):
            return None
        if self.stops_early(model, params, 0):
            return Boosting("iterations", "learning_rate", stops_by_itself=True)
        has_a_rate = common.first_value(given, self.synonyms(model, "learning_rate")) is not None
        is_plain = params.keys() <= {"sample_weight", "baseline", "verbose", "silent", *_KINDS_OF_COLUMN}
        if not has_a_rate or not is_plain or any(re.search(_NOT_FOR_CURVES, name) for name in given):
            return None
        return Boosting("iterations", "learning_rate", least_rounds=_SHORT_FIT)

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Follow the loss that it is trained on."""

        def after_iteration(state: Any) -> bool:
            losses = next(iter(state.metrics["validation"].values()))
            return curve.goes_on(losses[-1])

        _unset(model, ["eval_metric", "custom_metric", "custom_loss", "metric_period"])
        options = {"use_best_model": False, "callbacks": [SimpleNamespace(after_iteration=after_iteration)]}
        model.fit(train.X, train.y, eval_set=_evaluation_pool(model, validation), **options, **train.params)
        model.shrink(curve.best_rounds)
        model._init_params[self.most_rounds(model)[0]] = curve.best_rounds  # a fitted model refuses `set_params`

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Switch early stopping off, and keep the rounds and the defaults that the folds had."""
        if not learnt:
            return params
        _unset(model, _PATIENCE)
        rounds_name, _ = self.most_rounds(model)
        model.set_params(**{rounds_name: max(1, round(learnt["n_rounds"]))})
        for name in _CHOSEN_BY_ROUNDS:
            if (value := learnt.get(f"chosen_{name}")) is not None:
                model.set_params(**{name: value if name == "learning_rate" else round(value)})
        return {name: value for name, value in params.items() if name not in _PATIENCE}


def _loss(model: Any) -> tuple[str, dict[str, str]]:
    """Return the parts of a loss such as "Quantile:alpha=0.9"."""
    loss = common.first_value(model.get_params(), ["objective", "loss_function"], "")
    name, _, arguments = str(loss).partition(":")
    return name, dict(argument.split("=", 1) for argument in arguments.split(";") if "=" in argument)


def _rounds_of(model: Any) -> int:
    """Return the rounds of an `init_model`, which is a model or a file."""
    if isinstance(model, str | os.PathLike):
        model = importlib.import_module("catboost").CatBoost().load_model(model)
    return 0 if model is None else int(model.tree_count_)


def _evaluation_pool(model: Any, rows: FitArguments) -> Any:
    given = {**model.get_params(), **rows.params}
    options = {name: given[name] for name in (*_KINDS_OF_COLUMN, "baseline", "group_id") if name in given}
    return _pool(rows.X, rows.y, weight=given.get("sample_weight"), **options)


def _unset(model: Any, names: Collection[str]) -> None:
    for name in names:
        model._init_params.pop(name, None)  # CatBoost has no public way


def _pool(*arguments: Any, **options: Any) -> Any:
    return importlib.import_module("catboost").Pool(*arguments, **options)


@functools.cache
def _predicting_on_threads(catboost_class: Any, count: int) -> Any:
    """Return a subclass for the search's own use, since CatBoost's predictions ignore the model's `thread_count`."""

    def _predict(
        self: Any,
        data: Any,
        prediction_type: str,
        ntree_start: int,
        ntree_end: int,
        thread_count: int,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        return catboost_class._predict(self, data, prediction_type, ntree_start, ntree_end, count, *args, **kwargs)

    def __reduce__(self: Any) -> tuple[Any, ...]:  # a scorer may pickle the model, to measure its size
        return catboost_class, (), self.__getstate__()

    return type(catboost_class.__name__, (catboost_class,), {"_predict": _predict, "__reduce__": __reduce__})
