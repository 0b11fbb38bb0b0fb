"""Fit a model that stops early, and prepare its refit from what the folds found, such as a booster's number of rounds.

Such a model watches its loss on the *rows to stop by*, which the search has set aside from the training rows.

A pipeline would hand those rows to its last step as they are, without transforming them. So the steps are fitted
here one by one, and the rows to stop by go through each, until both sets of rows reach the model and its adapter.
"""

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
from tuner_core.model.building import is_skipped, last_model, prefixed, transforms_target, within
from tuner_core.model.folds import FoldShape
from tuner_core.model.rows import Data


def stops_early(model: Any, fit_params: Mapping[str, Any], shape: FoldShape | None) -> bool:
    """Tell whether the search must set rows aside for a model to stop by. Without a `shape`, it never does."""
    if shape is None:
        return False
    path, last = last_model(model)
    adapter = adapter_of(last)
    # A model may pick such rows itself, unless its pick would ignore groups or time.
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
    """Fit a model that stops early, and return what a refit needs to know, such as the number of rounds.

    Parameters
    ----------
    data, stop : Data
        The rows to fit on, and the rows to stop by. The steps before the model are fitted on `data` alone.
    path : str
        The prefix of the model's fit parameters in `data`.
    rounds : BestRounds or None
        The range in which to find the number of rounds with the lowest loss. With None, the model's own rule stops it.
        It is never given for a model inside a `TransformedTargetRegressor`.
    kept : dict or None
        The adapter's cache of work on these very rows, such as binning. It isn't passed on to a pipeline's last step,
        whose rows are transformed anew.
    """
    if isinstance(model, Pipeline):
        *steps, (last_name, last) = model.steps
        for name, step in steps:
            step_params = within(f"{path}{name}__", data.fit_params)
            data, stop = _fit_step(step, data, stop, step_params)
        return fit_stopping(last, data, stop, f"{path}{last_name}__", rounds)

    if transforms_target(model):
        _fit_target_transformer(model, data)
        data = _with_transformed_target(model, data)
        stop = _with_transformed_target(model, stop)
        return fit_stopping(model.regressor_, data, stop, path)

    adapter = adapter_of(model)
    if is_classifier(model) and np.ndim(data.y) == 1:
        stop = _without_unknown_classes(stop, data.y)
    train_params = adapter.fit_params(model, _fit_params_of(data, path))
    train_arguments = FitArguments(data.X, data.y, train_params)
    stop_arguments = FitArguments(stop.X, stop.y, _fit_params_of(stop, path))
    if rounds is None:
        return adapter.fit_with_stopping(model, train_arguments, stop_arguments)

    if kept is None:
        kept = {}
    curve = Curve(rounds)
    adapter.fit_along_curve(model, train_arguments, stop_arguments, curve, kept)
    return {ROUNDS_KEPT: curve.best_rounds, BEST_LOSS: curve.best_loss}


def prepare_refit(model: Any, data: Data, learnt: Mapping[str, float], fold_rows: int) -> Data:
    """Make an unfitted model train as it did on its folds. Return the data to fit it with.

    `learnt` has the means of what `fit_stopping` returned on the folds, and `fold_rows` counts a fold's training rows.
    """
    path, last = last_model(model)
    last_params = within(path, data.fit_params)
    last_params = adapter_of(last).prepare_refit(last, last_params, learnt, fold_rows, len(data))

    fit_params = {name: value for name, value in data.fit_params.items() if not name.startswith(path)}
    fit_params.update(prefixed(path, last_params))
    return replace(data, fit_params=fit_params)


def _fit_step(step: Any, data: Data, stop: Data, params: Mapping[str, Any]) -> tuple[Data, Data]:
    """Fit a pipeline's step on `data`, and return both sets of rows as the next step gets them."""
    if is_skipped(step):
        return data, stop
    if hasattr(step, "fit_resample"):  # A resampler, such as SMOTE, changes only the rows that are fitted on.
        X, y = step.fit_resample(data.X, data.y, **params)
        return replace(data, X=X, y=y), stop

    if hasattr(step, "fit_transform"):
        X = step.fit_transform(data.X, data.y, **params)
    else:
        fitted = step.fit(data.X, data.y, **params)
        X = fitted.transform(data.X)
    stop_X = step.transform(stop.X)
    return replace(data, X=X), replace(stop, X=stop_X)


def _fit_target_transformer(wrapper: Any, data: Data) -> None:
    """Fit a `TransformedTargetRegressor` around a dummy, and leave an unfitted clone of its model as `regressor_`."""
    regressor = wrapper.regressor
    wrapper.set_params(regressor=DummyRegressor()).fit(data.X, data.y)
    wrapper.regressor = regressor
    wrapper.regressor_ = clone(regressor)


def _with_transformed_target(wrapper: Any, data: Data) -> Data:
    """Return rows with the y that a fitted `TransformedTargetRegressor` would hand to its model."""
    y = np.asarray(data.y, dtype=float)
    columns = y.reshape(len(y), -1)
    transformed = np.asarray(wrapper.transformer_.transform(columns))
    if transformed.shape[1] == 1:
        transformed = transformed.ravel()
    return replace(data, y=transformed)


def _without_unknown_classes(stop: Data, train_y: Any) -> Data:
    """Leave out the rows of a class that the model won't be trained on, for which it has no loss."""
    labels = pd.Series(np.asarray(stop.y))
    train_classes = pd.unique(np.asarray(train_y))
    is_known = labels.isin(train_classes).to_numpy()
    if is_known.all():
        return stop
    return stop.take(np.flatnonzero(is_known))


def _fit_params_of(data: Data, path: str) -> dict[str, Any]:
    """Return the weights and the other fit parameters for the part at `path`."""
    params = within(path, data.fit_params)
    if data.weights is None:
        return params
    return {"sample_weight": data.weights, **params}
