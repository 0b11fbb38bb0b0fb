"""Check the data, and decide where weights and other metadata go."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from tuner_core.adapters.cloning import clone
from tuner_core.model.building import final_step
from tuner_core.model.routing import TAKES_NO_WEIGHTS, routing_enabled, routing_of, weight_request
from tuner_core.model.rows import Data, n_columns, n_rows
from tuner_core.model.scoring import Metric
from tuner_core.model.weights import params_with_weights
from tuner_core.options.definitions import Options
from tuner_core.prepare.scorers import accepts_weights, scorer_of
from tuner_core.prepare.splitting.layout import Dataset, Layout


def collect_metadata(options: Options) -> dict[str, Any]:
    """Return the groups, the weights and the fit parameters in one dict, as scikit-learn's `fit` would get them."""
    metadata = {}
    if options.groups is not None:
        metadata["groups"] = options.groups
    if options.sample_weight is not None:
        metadata["sample_weight"] = options.sample_weight
    metadata.update(options.fit_params or {})
    return metadata


def read_data(X: Any, y: Any, weights: Any = None, groups: Any = None, where: str = "") -> Data:
    """Return the rows in a form that can be sliced, after checking that their lengths agree.

    `where` goes into any message, to say which rows are meant, as in " in test=". The groups are only checked, and
    are not returned.
    """
    if isinstance(groups, str):
        raise ValueError(f"groups takes a value for each row, not a column's name: pass groups=X[{groups!r:.60}].")
    X = _sliceable(X)
    y = _sliceable(y)
    weights = _sliceable(weights)
    groups = _sliceable(groups)

    if not n_rows(X):
        raise ValueError(f"X{where} must be an array, a frame or a list with one or more samples, not {X!r:.60}.")
    for name, values in {"y": y, "sample_weight": weights, "groups": groups}.items():
        if values is not None and n_rows(values) != n_rows(X):
            raise ValueError(
                f"Found inconsistent numbers of samples{where}: X has {n_rows(X)} rows and {name} has "
                f"{n_rows(values)}. Give {name} one value per row of X."
            )

    if weights is not None:
        weights = np.asarray(weights, dtype=float)
        if weights.ndim != 1 or not np.isfinite(weights).all() or not weights.any():
            raise ValueError(f"sample_weight{where} must hold one finite number per row, and not only zeros.")
    return Data(X, y, weights)


def read_own_test(test: Sequence[Any] | None, dataset: Dataset, metrics: Sequence[Metric]) -> Dataset | None:
    """Return the rows of `test=(X, y)` or `test=(X, y, weights)`, after checking them against the other rows."""
    if test is None:
        return None
    X, y = test[:2]
    weights = test[2] if len(test) > 2 else None
    if y is None and dataset.data.y is not None:
        raise ValueError("test= has no y to score against: pass test=(X_test, y_test).")

    data = read_data(X, y, weights, where=" in test=")
    data = weigh_scores(data, metrics)
    width = n_columns(dataset.data.X)
    test_width = n_columns(data.X)
    if width and test_width and width != test_width:
        raise ValueError(f"X in test= has {test_width} columns, but X has {width}: give both the same.")
    return Dataset(data, Layout(len(data)), pairwise=dataset.pairwise)


def _sliceable(values: Any) -> Any:
    if isinstance(values, np.memmap):
        return np.asarray(values)  # This is a plain view, which workers can share.
    if n_rows(values) is None and not hasattr(values, "__array__"):  # It is None, or `read_data` will refuse it.
        return values
    (sliceable,) = indexable(values)
    return sliceable


def make_router(owner: Any, estimator: Any, metrics: Sequence[Metric], splitter: Any) -> MetadataRouter:
    """Describe where a search sends metadata."""
    to_fit = MethodMapping().add(caller="fit", callee="fit")
    to_split = MethodMapping().add(caller="fit", callee="split")
    to_score = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")

    router = MetadataRouter(owner=owner)
    router.add(estimator=routing_of(estimator), method_mapping=to_fit)
    # A search always takes `groups`, to keep them whole. The GroupKFold is there only to ask for them.
    router.add(splitter=splitter, groups=GroupKFold(), method_mapping=to_split)
    scorers = {}
    for metric in metrics:
        scorers[f"scorer_{metric.name}"] = routing_of(scorer_of(metric, estimator))
    return router.add(**scorers, method_mapping=to_score)


def route(
    data: Data, metadata: Mapping[str, Any], estimator: Any, metrics: Sequence[Metric], splitter: Any
) -> tuple[Data, Mapping[str, Any]]:
    """Return the data with the metadata for the model and the metrics, and the metadata for the splitter."""
    if not routing_enabled():
        return _route_by_name(data, metadata, estimator)

    params = {name: value for name, value in metadata.items() if value is not None}
    router = make_router("the search", estimator, metrics, splitter)
    router.validate_metadata(method="fit", params=params)
    routed = router.route_params(caller="fit", params=params)

    score_params = {metric.name: routed[f"scorer_{metric.name}"].score for metric in metrics}
    data = replace(data, fit_params=routed.estimator.fit, score_params=score_params)
    return data, routed.splitter.split


def _route_by_name(data: Data, metadata: Mapping[str, Any], estimator: Any) -> tuple[Data, Mapping[str, Any]]:
    """Do as scikit-learn does without metadata routing: the groups go to the splitter, and all else to the model."""
    fit_params = dict(metadata)
    groups = fit_params.pop("groups", None)

    path, model = final_step(estimator)
    is_inner_search = getattr(model, "_keeps_groups_whole", False)
    if is_inner_search and groups is not None:
        fit_params[f"{path}groups"] = groups
    return replace(data, fit_params=fit_params), {"groups": groups}


def refuse_unweighted(data: Data, models: Sequence[Any], metrics: Sequence[Metric], task: str | None) -> None:
    """Refuse a model or a metric that would have to ignore the weights."""
    for model in models:
        # This is called for the error that it raises. It gets a clone, as it may set the model's requests.
        params_with_weights(clone(model), data.weights, data.fit_params)
    for metric in metrics:
        if not accepts_weights(metric, models, data, task):
            raise ValueError(
                f"The metric {metric.name!r} can't take sample_weight, so its scores would be unweighted: "
                "give it a sample_weight parameter, or choose another metric."
            )


def weigh_scores(data: Data, metrics: Sequence[Metric]) -> Data:
    """Hand the weights to every metric, except one that, under routing, has declined or renamed them."""
    if data.weights is None:
        return data
    score_params = {}
    for metric in metrics:
        params = dict(data.score_params.get(metric.name, {}))
        has_opted_out = routing_enabled() and _declines_or_renames_weights(metric)
        if not has_opted_out:
            params.setdefault("sample_weight", data.weights)
        score_params[metric.name] = params
    return replace(data, score_params=score_params)


def _declines_or_renames_weights(metric: Metric) -> bool:
    """Tell whether a metric's request for `sample_weight` is False, or an alias."""
    return weight_request(metric.scorer, "score") not in (True, None, TAKES_NO_WEIGHTS)
