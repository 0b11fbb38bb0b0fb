"""Bring the rows that were set aside to a model that stops early, and bring what its folds learnt to the refit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline

from tuner_core.adapters.adapter import FitArguments, adapter_of
from tuner_core.adapters.cloning import clone
from tuner_core.adapters.curves import BEST_LOSS, ROUNDS_KEPT, BestRounds, Curve
from tuner_core.model.building import is_skipped, last_model, transforms_target, within
from tuner_core.model.folds import FoldShape
from tuner_core.model.rows import Data


def stops_early(model: Any, fit_params: Mapping[str, Any], shape: FoldShape | None) -> bool:
    """Tell whether the search must set rows aside for a model to stop by. Without a `shape`, it never does."""
    if shape is None:
        return False
    path, last = last_model(model)
    adapter = adapter_of(last)
    if adapter.picks_own_rows and not shape.has_ties:
        return False
    return adapter.stops_early(last, within(path, fit_params), shape.n_rows)


def fit_stopping(
    model: Any,
    data: Data,
    stop: Data,
    path: str = "",
    rounds: BestRounds | None = None,
    kept: dict[str, Any] | None = None,
) -> dict[str, float]:
    """Fit a model that stops by the rows `stop`, and return what a refit needs to know.

    It stops in its own way, or else where its curve has the best of some `rounds`. `kept` is what earlier
    fits on the same rows have left for its adapter.

    The steps before it are fitted without those rows, and then transform them.
    """
    if isinstance(model, Pipeline):
        *steps, (last_name, last) = model.steps
        for name, step in steps:
            data, stop = _through(step, data, stop, within(f"{path}{name}__", data.fit_params))
        return fit_stopping(last, data, stop, f"{path}{last_name}__", rounds)
    if transforms_target(model):
        regressor = model.regressor
        model.set_params(regressor=DummyRegressor()).fit(data.X, data.y)
        model.regressor = regressor
        model.regressor_ = clone(regressor)
        return fit_stopping(model.regressor_, _with_target(model, data), _with_target(model, stop), path)
    adapter = adapter_of(model)
    if is_classifier(model) and np.ndim(data.y) == 1:
        stop = _of_known_classes(stop, data.y)
    train = FitArguments(data.X, data.y, adapter.fit_params(model, _params_of(data, path)))
    aside = FitArguments(stop.X, stop.y, _params_of(stop, path))
    if rounds is None:
        return adapter.fit_with_stopping(model, train, aside)
    curve = Curve(rounds)
    adapter.fit_along_curve(model, train, aside, curve, {} if kept is None else kept)
    return {ROUNDS_KEPT: curve.best_rounds, BEST_LOSS: curve.best_loss}


def prepare_refit(model: Any, data: Data, learnt: Mapping[str, float], fold_rows: int) -> Data:
    """Make an unfitted model train as it did on its folds. Return the data to fit it with."""
    path, last = last_model(model)
    own = adapter_of(last).prepare_refit(last, within(path, data.fit_params), learnt, fold_rows, len(data))
    others = {name: value for name, value in data.fit_params.items() if not name.startswith(path)}
    return replace(data, fit_params=others | {path + name: value for name, value in own.items()})


def _of_known_classes(rows: Data, y: Any) -> Data:
    """Leave out the rows of a class that the model won't be trained on, for which it has no loss."""
    is_known = pd.Series(np.asarray(rows.y)).isin(pd.unique(np.asarray(y))).to_numpy()
    return rows if is_known.all() else rows.take(np.flatnonzero(is_known))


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
