"""Fit a booster that asks to stop early, on rows that were set aside for that, and refit it with known rounds."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline

from tuner_core.cloning import clone
from tuner_core.model import boosters
from tuner_core.model.building import is_skipped, within
from tuner_core.model.rows import Data
from tuner_core.trials import ROUNDS
from tuner_core.values import comes_from, signature_of

RATE = "chosen_learning_rate"  # the column for CatBoost's own choice, which depends on the rounds that it is allowed
EVALUATION_SETS = ("eval_set", "eval_X")

_PATIENCE = (
    *("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change"),
    *("od_wait", "od_pval", "od_type", "use_best_model"),
)
# Fit parameters with a value for each row, and their names for the evaluation set.
_FOR_EVALUATION = {
    "lightgbm": {"sample_weight": "eval_sample_weight", "init_score": "eval_init_score"},
    "xgboost": {"sample_weight": "sample_weight_eval_set", "base_margin": "base_margin_eval_set", "qid": "eval_qid"},
}


def is_about_stopping(name: str) -> bool:
    """Tell whether a parameter may make a booster stop early."""
    return name.rpartition("__")[2] in (*_PATIENCE, "callbacks")


def asks_to_stop(booster: Any, fit_params: Mapping[str, Any]) -> bool:
    """Tell whether a model is a booster that asks to stop early, and has no rows to do so by."""
    if not boosters.library_of(booster):
        return False
    if "eval_set" not in signature_of(booster.fit).parameters:  # a subclass that sees to that itself
        return False
    params = {**booster.get_params(deep=False), **fit_params}
    if any(params.get(name) is not None for name in (*EVALUATION_SETS, "eval_fraction")):
        return False
    is_patient = any(params.get(name) not in (None, 0, -1) for name in _PATIENCE)
    return is_patient or any(map(_is_stopper, params.get("callbacks") or ()))


def stopping_booster(model: Any, fit_params: Mapping[str, Any], path: str = "") -> tuple[str, Any] | None:
    """Return the prefix and the booster at the end of a model, if it asks to stop early."""
    if isinstance(model, Pipeline) and model.steps:
        return stopping_booster(model.steps[-1][1], fit_params, f"{path}{model.steps[-1][0]}__")
    if transforms_target(model):
        return stopping_booster(model.regressor, fit_params, path)
    return (path, model) if asks_to_stop(model, within(path, fit_params)) else None


def fit_stopping(model: Any, data: Data, stop: Data, path: str = "") -> dict[str, float]:
    """Fit a model whose booster stops by the rows `stop`, and return what a refit needs to know.

    The steps before the booster are fitted without those rows, and then transform them.
    """
    if isinstance(model, Pipeline):
        for name, step in model.steps[:-1]:
            data, stop = _through(step, data, stop, within(f"{path}{name}__", data.fit_params))
        return fit_stopping(model.steps[-1][1], data, stop, f"{path}{model.steps[-1][0]}__")
    if transforms_target(model):
        booster = model.regressor
        model.set_params(regressor=DummyRegressor()).fit(data.X, data.y)
        model.regressor, model.regressor_ = booster, clone(booster)
        return fit_stopping(model.regressor_, _with_target(model, data), _with_target(model, stop), path)
    params, aside = (_params_of(rows, path) for rows in (data, stop))
    library = boosters.library_of(model)
    if library == "catboost":
        return _fit_catboost(model, data, stop, params, aside)
    params |= {theirs: [aside[ours]] for ours, theirs in _FOR_EVALUATION[library or ""].items() if ours in aside}
    if library == "xgboost":
        model.fit(data.X, data.y, eval_set=[(stop.X, stop.y)], **{"verbose": False, **params})
        return {ROUNDS: model.best_iteration + 1}
    with warnings.catch_warnings():
        # Its successor in LightGBM 4.7, `eval_y`, doesn't get the labels encoded.
        warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
        model.fit(data.X, data.y, eval_set=[(stop.X, stop.y)], **params)
    return {ROUNDS: model.best_iteration_ or model.n_iter_}


def fix_rounds(model: Any, data: Data, learnt: Mapping[str, float]) -> Data:
    """Make an unfitted model's booster run the rounds that its folds found. Return the data to fit it with."""
    found = stopping_booster(model, data.fit_params)
    if found is None:
        return data
    path, booster = found
    given, rounds = booster.get_params(deep=False), max(1, round(learnt[ROUNDS]))
    if boosters.library_of(booster) == "catboost":
        for name in given.keys() & _PATIENCE:
            del booster._init_params[name]  # it has no way to unset one
        changes: dict[str, Any] = {"learning_rate": learnt[RATE]} if RATE in learnt else {}
    else:
        changes = dict.fromkeys(given.keys() & _PATIENCE)
        if given.get("callbacks"):
            changes["callbacks"] = _without_stoppers(given["callbacks"])
    names = boosters.spellings(booster, "n_estimators") & given.keys() or {"iterations"}
    booster.set_params(**changes, **dict.fromkeys(names, rounds))
    params = {name: value for name, value in data.fit_params.items() if name.removeprefix(path) not in _PATIENCE}
    if params.get(f"{path}callbacks"):
        params[f"{path}callbacks"] = _without_stoppers(params[f"{path}callbacks"])
    return replace(data, fit_params=params)


def most_rounds(model: Any, fit_params: Mapping[str, Any]) -> tuple[str, int] | None:
    """Return the parameter that ends a model's booster if it doesn't stop early as it asks to, and its value."""
    if not (found := stopping_booster(model, fit_params)):
        return None
    given, default = found[1].get_params(deep=False), 1000 if boosters.library_of(found[1]) == "catboost" else 100
    names = [*sorted(boosters.spellings(found[1], "n_estimators") - {"n_estimators"}), "n_estimators"]  # an alias wins
    return next(((name, given[name]) for name in names if given.get(name)), ("n_estimators", default))


def _is_stopper(callback: Any) -> bool:
    return "EarlyStopping" in type(callback).__name__ and getattr(callback, "enabled", True)


def _without_stoppers(callbacks: Any) -> list[Any] | None:
    return [callback for callback in callbacks if not _is_stopper(callback)] or None


def transforms_target(model: Any) -> bool:
    """Tell whether a model is scikit-learn's wrapper that changes y."""
    return type(model).__name__ == "TransformedTargetRegressor" and comes_from(model, "sklearn")


def _with_target(fitted: Any, rows: Data) -> Data:
    y = np.asarray(rows.y, dtype=float)
    transformed = np.asarray(fitted.transformer_.transform(y.reshape(len(y), -1)))
    return replace(rows, y=transformed.ravel() if transformed.shape[1] == 1 else transformed)


def _through(step: Any, data: Data, stop: Data, params: Mapping[str, Any]) -> tuple[Data, Data]:
    if is_skipped(step):
        return data, stop
    if hasattr(step, "fit_resample"):
        X, y = step.fit_resample(data.X, data.y, **params)
        return replace(data, X=X, y=y), stop
    if hasattr(step, "fit_transform"):
        X = step.fit_transform(data.X, data.y, **params)
    else:
        X = step.fit(data.X, data.y, **params).transform(data.X)
    return replace(data, X=X), replace(stop, X=step.transform(stop.X))


def _params_of(rows: Data, path: str) -> dict[str, Any]:
    weights = {} if rows.weights is None else {"sample_weight": rows.weights}
    return weights | within(path, rows.fit_params)


def _fit_catboost(
    model: Any, data: Data, stop: Data, params: Mapping[str, Any], aside: Mapping[str, Any]
) -> dict[str, float]:
    given = {**model.get_params(), **aside}
    shared = ("cat_features", "text_features", "embedding_features", "baseline", "group_id")
    options = {name: given[name] for name in shared if name in given}
    pool = import_module("catboost").Pool(stop.X, stop.y, weight=given.get("sample_weight"), **options)
    model.fit(data.X, data.y, eval_set=pool, **params)
    is_chosen = not boosters.spellings(model, "learning_rate") & given.keys()
    return {ROUNDS: model.tree_count_} | ({RATE: model.learning_rate_} if is_chosen else {})
