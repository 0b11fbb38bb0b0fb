"""The adapter for CatBoost.

Besides naming its parameters and its objective, it gives a search two ways to find the number of boosting rounds:

- If the user has switched early stopping on, `fit_with_stopping` gets rows to stop by. What it returns is averaged over
  the folds, and reaches `prepare_refit` as `learnt`.
- If `boosting` allows it, `fit_along_curve` tells a `Curve` each round's validation loss, until that says to stop.
"""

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

_DEFAULT_ROUNDS = 1000
_STOPPING_PARAMETERS = ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model")
_SYNONYMS = [  # CatBoost has no table to ask.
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
# CatBoost's defaults for these depend on `iterations`, so a refit with fewer rounds would get other values.
_CHOSEN_BY_ROUNDS = ("learning_rate", "max_ctr_complexity", "leaf_estimation_iterations")
SHORT_FIT_ROUNDS = 200  # With fewer rounds than this, CatBoost takes other defaults.
# With a parameter whose name matches this, later rounds may change earlier ones, or the fit may stop early.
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
        cloned = type(model)(**model.get_params())
        # Meta-estimators clone their models while they fit. The reference is weak so that a fit is freed at once.
        reference = weakref.ref(cloned)
        cloned.__sklearn_clone__ = lambda: self.clone(reference())
        return cloned

    def parameter_names(self, model: Any) -> Collection[str]:
        """Return the names in the constructors of the model's class and its parents."""
        names: set[str] = set()
        for cls in type(model).__mro__:
            constructor = vars(cls).get("__init__")
            names.update(common.argument_names(constructor))
        return names - {"self"}

    def synonyms(self, model: Any, name: str) -> set[str]:
        """Return the names that CatBoost's constructors have for one parameter."""
        return common.synonyms_of(name, _SYNONYMS)

    def overrule_synonyms(self, model: Any, names: Collection[str]) -> None:
        """Unset the other names, since CatBoost refuses two even if they agree."""
        for name in names:
            other_names = self.synonyms(model, name).difference(names)
            _unset(model, other_names)

    def set_threads(self, model: Any, count: int) -> None:
        """Set `thread_count`, for predictions too."""
        # Fits that run side by side would all write into one catboost_info folder.
        model.set_params(thread_count=count, allow_writing_files=False, save_snapshot=False)
        model.__class__ = _predicting_on_threads(model.__class__, count)

    def has_usual_score(self, model: Any) -> bool:
        """Tell whether `score` is still CatBoost's."""
        return bool(type(model).score.__module__ == "catboost.core")

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Return the metric that matches the `loss_function`."""
        name, arguments = _loss(model)
        if common.comes_from(model, "catboost", "CatBoostRanker"):
            common.refuse_ranking()
        if name in ("Cox", "SurvivalAft"):
            common.refuse_survival()
        if name in ("Expectile", "LogLinQuantile", "RMSEWithUncertainty"):
            common.refuse(f"the loss {name}", "a function of (model, X, y) that returns that loss, negated")

        if name in ("Quantile", "MultiQuantile"):
            levels = arguments.get("alpha", "0.5").split(",")
            return common.quantile([float(level) for level in levels])
        if name == "Tweedie" and "variance_power" in arguments:
            return common.tweedie(arguments["variance_power"])
        return _OBJECTIVES.get(name)

    def queries(self, model: Any, X: Any, params: Mapping[str, Any]) -> Any:
        """Return `group_id`."""
        return params.get("group_id")

    def events(self, model: Any, y: Any) -> Any:
        """Tell which rows of a survival model saw their event. The others have a negative time, or -1 as upper end."""
        name, _ = _loss(model)
        if name == "SurvivalAft":
            upper_ends = np.asarray(y)[:, 1]
            return upper_ends != -1
        if name == "Cox":
            return np.ravel(y) > 0
        return None

    def predict_with_offsets(self, model: Any, method: str, X: Any, offsets: Any) -> Any:
        """Pass the offsets as the `baseline` of a CatBoost `Pool`."""
        columns = {
            "cat_features": model.get_cat_feature_indices(),
            "text_features": model.get_text_feature_indices(),
            "embedding_features": model.get_embedding_feature_indices(),
        }
        return getattr(model, method)(_pool(X, baseline=offsets, **columns))

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Tell whether a setting such as `early_stopping_rounds` is on, and the user has brought no rows to stop by."""
        settings = {**model.get_params(), **params}
        has_evaluation_set = common.first_value(settings, ["eval_set", "eval_fraction"]) is not None
        if not common.takes_evaluation_set(model) or has_evaluation_set:
            return False
        return common.switches_stopping_on(settings, _STOPPING_PARAMETERS)

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return the name under which the user has set the number of rounds, and that number."""
        settings = model.get_params()
        names = list(settings.keys() & self.synonyms(model, "iterations"))
        if not names:
            return "iterations", _DEFAULT_ROUNDS
        return names[0], settings[names[0]]

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Pass the rows as the evaluation set, which CatBoost weighs by class itself.

        Return "n_rounds", and the defaults that CatBoost derived from `iterations`, such as "chosen_learning_rate".
        """
        settings = {**model.get_params(), **stop.params}
        model.fit(train.X, train.y, eval_set=_evaluation_pool(model, stop), **train.params)
        n_inherited = _rounds_of(train.params.get("init_model"))
        learnt = {"n_rounds": model.tree_count_ - n_inherited}

        used = model.get_all_params() | {"learning_rate": model.learning_rate_}
        for name in _CHOSEN_BY_ROUNDS:
            if name in used and self.synonyms(model, name).isdisjoint(settings):
                learnt[f"chosen_{name}"] = used[name]
        return learnt

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Name the rounds and the rate, or return None if a long fit's first rounds may differ from a short fit."""
        settings = model.get_params()
        if not common.fits_as_usual(model, "catboost"):
            return None
        any_n_rows = 0  # Whether CatBoost stops early doesn't depend on the rows.
        if self.stops_early(model, params, any_n_rows):
            return Boosting("iterations", "learning_rate", stops_by_itself=True)

        # Without a learning rate, CatBoost picks one by the number of rounds.
        has_a_rate = common.first_value(settings, self.synonyms(model, "learning_rate")) is not None
        has_plain_params = params.keys() <= {"sample_weight", "baseline", "verbose", "silent", *_KINDS_OF_COLUMN}
        has_plain_rounds = not any(re.search(_NOT_FOR_CURVES, name) for name in settings)
        if not has_a_rate or not has_plain_params or not has_plain_rounds:
            return None
        return Boosting("iterations", "learning_rate", least_rounds=SHORT_FIT_ROUNDS)

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Run rounds for as long as the curve of the `loss_function` goes on, and keep those up to the best."""

        def after_iteration(state: Any) -> bool:
            losses_by_metric = state.metrics["validation"]
            losses = next(iter(losses_by_metric.values()))
            return curve.goes_on(losses[-1])

        # Without these settings, the loss is the only metric that CatBoost reports, and it does so after every round.
        _unset(model, ["eval_metric", "custom_metric", "custom_loss", "metric_period"])
        model.fit(
            train.X,
            train.y,
            eval_set=_evaluation_pool(model, validation),
            use_best_model=False,
            callbacks=[SimpleNamespace(after_iteration=after_iteration)],
            **train.params,
        )

        model.shrink(curve.best_rounds)
        rounds_name, _ = self.most_rounds(model)
        model._init_params[rounds_name] = curve.best_rounds  # A fitted model refuses `set_params`.

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Switch early stopping off, and keep the rounds and the defaults that the folds had."""
        if not learnt:
            return params
        _unset(model, _STOPPING_PARAMETERS)
        rounds_name, _ = self.most_rounds(model)
        model.set_params(**{rounds_name: common.refit_rounds(learnt)})

        for name in _CHOSEN_BY_ROUNDS:
            value = learnt.get(f"chosen_{name}")
            if value is None:
                continue
            if name != "learning_rate":  # The others are counts, and this is their mean over the folds.
                value = round(value)
            model.set_params(**{name: value})
        return common.without(params, _STOPPING_PARAMETERS)


def _loss(model: Any) -> tuple[str, dict[str, str]]:
    """Return the name and the arguments of a model's loss, which is a text such as "Quantile:alpha=0.9"."""
    loss = common.first_value(model.get_params(), ["objective", "loss_function"], default="")
    name, _, assignments = str(loss).partition(":")
    arguments = {}
    for assignment in assignments.split(";"):
        if "=" in assignment:
            argument, value = assignment.split("=", 1)
            arguments[argument] = value
    return name, arguments


def _rounds_of(model: Any) -> int:
    """Return the rounds of an `init_model`, which is a model or a file."""
    if isinstance(model, str | os.PathLike):
        model = importlib.import_module("catboost").CatBoost().load_model(model)
    return 0 if model is None else int(model.tree_count_)


def _evaluation_pool(model: Any, rows: FitArguments) -> Any:
    """Return some rows as a CatBoost `Pool`, with their weights and offsets, and the kinds of their columns."""
    settings = {**model.get_params(), **rows.params}
    options = {name: settings[name] for name in (*_KINDS_OF_COLUMN, "baseline", "group_id") if name in settings}
    return _pool(rows.X, rows.y, weight=settings.get("sample_weight"), **options)


def _unset(model: Any, names: Collection[str]) -> None:
    for name in names:
        model._init_params.pop(name, None)  # CatBoost has no public way to do this.


def _pool(*arguments: Any, **options: Any) -> Any:
    return importlib.import_module("catboost").Pool(*arguments, **options)


@functools.cache
def _predicting_on_threads(catboost_class: Any, count: int) -> Any:
    """Return a subclass that predicts on `count` threads, since CatBoost's predictions ignore `thread_count`.

    It is for the search's own use. It has the same name as its parent, and is pickled as that.
    """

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

    def __reduce__(self: Any) -> tuple[Any, ...]:  # A scorer may pickle the model, to measure its size.
        return catboost_class, (), self.__getstate__()

    methods = {"_predict": _predict, "__reduce__": __reduce__}
    return type(catboost_class.__name__, (catboost_class,), methods)
