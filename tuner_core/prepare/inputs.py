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
from tuner_core.model.routing import routing_enabled, routing_of, weight_request
from tuner_core.model.rows import Data, n_rows
from tuner_core.model.scoring import Metric
from tuner_core.model.weights import weigh
from tuner_core.prepare.scorers import accepts_weights, scorer_of


def read_data(X: Any, y: Any, weights: Any = None, groups: Any = None, where: str = "") -> Data:
    """Return the rows in a form that can be sliced, after checking that their lengths agree."""
    X, y, weights, groups = (_sliceable(values) for values in (X, y, weights, groups))
    if not n_rows(X):
        raise ValueError(f"X{where} must be an array, a frame or a list with one or more samples, not {X!r:.60}.")
    for name, values in (("y", y), ("sample_weight", weights), ("groups", groups)):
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


def _sliceable(values: Any) -> Any:
    if isinstance(values, np.memmap):
        return np.asarray(values)  # a plain view, which workers can share
    return indexable(values)[0] if n_rows(values) is not None or hasattr(values, "__array__") else values


def make_router(owner: Any, estimator: Any, metrics: Sequence[Metric], splitter: Any) -> MetadataRouter:
    """Describe where a search sends metadata. It always takes `groups`, to keep them whole."""
    to_split = MethodMapping().add(caller="fit", callee="split")
    to_score = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
    router = MetadataRouter(owner=owner)
    router.add(estimator=routing_of(estimator), method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    router.add(splitter=splitter, groups=GroupKFold(), method_mapping=to_split)
    scorers = {f"scorer_{metric.name}": routing_of(scorer_of(metric, estimator)) for metric in metrics}
    return router.add(**scorers, method_mapping=to_score)


def route(
    data: Data, params: Mapping[str, Any], estimator: Any, metrics: Sequence[Metric], splitter: Any
) -> tuple[Data, Mapping[str, Any]]:
    """Return the data with each parameter sent to the model and the metrics, and the splitter's parameters."""
    if not routing_enabled():
        fit_params = {name: value for name, value in params.items() if name != "groups"}
        path, model = final_step(estimator)
        if getattr(model, "_keeps_groups_whole", False) and params.get("groups") is not None:
            fit_params[f"{path}groups"] = params["groups"]  # a search within this one
        return replace(data, fit_params=fit_params), {"groups": params.get("groups")}
    params = {name: value for name, value in params.items() if value is not None}
    router = make_router("the search", estimator, metrics, splitter)
    router.validate_metadata(method="fit", params=params)
    routed = router.route_params(caller="fit", params=params)
    score_params = {metric.name: routed[f"scorer_{metric.name}"].score for metric in metrics}
    return replace(data, fit_params=routed.estimator.fit, score_params=score_params), routed.splitter.split


def refuse_unweighted(data: Data, models: Sequence[Any], metrics: Sequence[Metric], task: str | None) -> None:
    """Refuse a model or a metric that would have to ignore the weights."""
    for model in models:
        weigh(clone(model), data.weights, data.fit_params)
    for metric in metrics:
        if not accepts_weights(metric, models, data, task):
            raise ValueError(
                f"The metric {metric.name!r} can't take sample_weight, so its scores would be unweighted: "
                "give it a sample_weight parameter, or choose another metric."
            )


def weigh_scores(data: Data, metrics: Sequence[Metric]) -> Data:
    """Hand the weights to every metric, unless under routing it has asked for something else."""
    if data.weights is None:
        return data
    score_params = {metric.name: dict(data.score_params.get(metric.name, {})) for metric in metrics}
    for metric in metrics:
        if not routing_enabled() or weight_request(metric.scorer, "score") in (True, None, ""):
            score_params[metric.name].setdefault("sample_weight", data.weights)
    return replace(data, score_params=score_params)
