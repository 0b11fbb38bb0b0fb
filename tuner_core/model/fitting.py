"""Fit a model, with the weights and other metadata that are meant for it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from sklearn import config_context

from tuner_core.adapters.adapter import adapter_of
from tuner_core.model.building import is_pairwise, last_model, prefixed, within
from tuner_core.model.early_stopping import fit_stopping, stops_early
from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data
from tuner_core.model.weights import params_with_weights
from tuner_core.process.generators import seeded_generators


def fit(model: Any, data: Data, path: str = "") -> Any:
    """Fit a model on rows that it may write into, and return it.

    If the model is the last step of a pipeline, `path` is the prefix of its fit parameters, such as "svc__".
    """
    params = _params_for_one_fit(model, within(path, data.fit_params))
    routing = nullcontext()
    if data.weights is not None:
        params, needs_routing = params_with_weights(model, data.weights, params)
        routing = config_context(enable_metadata_routing=needs_routing)

    with routing:
        if path:  # A pipeline hands its steps a y even when that is None.
            model.fit(data.X, data.y, **params)
        else:
            model.fit(*X_and_y(data.X, data.y), **params)
    return model


def _params_for_one_fit(model: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Return the fit parameters, with a copy in place of any that the model's adapter says a fit would change."""
    if not params:
        return params
    path, last = last_model(model)
    last_params = adapter_of(last).fit_params(last, within(path, params))
    return params | prefixed(path, last_params)


def fit_parameters(models: Sequence[Any], data: Data, path: str) -> dict[str, Any]:
    """Return the fit parameters, with the weights, for the models of one shortcut's group.

    As in `fit`, any requests that metadata routing needs are set on each model in place. The last model's parameters
    serve for them all.
    """
    params = within(path, data.fit_params)
    if data.weights is not None:
        for model in models:
            params, _ = params_with_weights(model, data.weights, within(path, data.fit_params))
    return params


def fit_on_split(model: Any, data: Data, folds: Folds, split: int | None) -> None:
    """Fit the model as a cell would: on a split's training rows, or on all rows if `split` is None."""
    if folds.stops and stops_early(model, data.fit_params, folds.shape):
        place = -1 if split is None else split  # `stops` has a pair for each split, and then one for all rows.
        train_rows, stop_rows = folds.stops[place]
        fit_stopping(model, data.take(train_rows), data.take(stop_rows))
    elif split is None:
        fit(model, data.copy())
    else:
        train_rows, _ = folds.splits[split]
        columns = train_rows if is_pairwise(model) else None
        fit(model, data.take(train_rows, columns))


@contextmanager
def seeded_and_silent(seed: int | None) -> Iterator[None]:
    """Seed the global generators and hide warnings, around fits and predictions that the user didn't ask for."""
    with seeded_generators(seed), warnings.catch_warnings(action="ignore"):
        yield


def X_and_y(X: Any, y: Any) -> tuple[Any, ...]:
    """Return (X, y), or (X,) for methods that may not take a y."""
    if y is None:
        return (X,)
    return X, y
