"""Read and set the requests for weights that scikit-learn's metadata routing follows.

Under routing, an estimator gets weights only if it has *requested* them, as with `set_fit_request(sample_weight=True)`.
A *router* is a wrapper, such as a pipeline, that hands them on to the estimators within it.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from sklearn import get_config
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from tuner_core.basics.values import is_estimator
from tuner_core.model.building import components, nested

TAKES_NO_WEIGHTS = ""  # `weight_request` returns this for a method that has no `sample_weight` to request.


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def routing_of(value: Any) -> Any:
    """Return an object's router or requests. None if it is or holds a model that refuses routing, as AdaBoost does."""
    try:
        return get_routing_for_object(value)
    except NotImplementedError:
        return None


def weight_request(consumer: Any, method: str) -> bool | str | None:
    """Return an object's own request for weights: True, False, an alias, None if unset, or `TAKES_NO_WEIGHTS`."""
    routing = routing_of(consumer)
    if isinstance(routing, MetadataRouter):
        routing = _own_requests(routing)
    method_requests = getattr(routing, method, None)
    requests: Mapping[str, bool | str | None] = getattr(method_requests, "requests", {})
    return requests.get("sample_weight", TAKES_NO_WEIGHTS)


def _own_requests(router: Any) -> Any:
    """Return what a router requests for itself and not for the models within it, or None."""
    for name, route in router:
        if name == "$self_request":
            return route.router
    return None


def inner_models(model: Any) -> list[Any]:
    """Return the models that a model wraps: the last step of a pipeline, or a meta-estimator's predictors."""
    if isinstance(model, Pipeline):
        parts = [step for _, step in model.steps[-1:]]
    elif is_estimator(model):
        held = nested(model.get_params(deep=False))
        parts = [part for part in held if not _only_transforms(part)]
    else:
        return []
    return [part for part in parts if _is_model(part)]


def _only_transforms(part: Any) -> bool:
    return not hasattr(part, "predict") and hasattr(part, "transform")


def _is_model(part: Any) -> bool:
    """Tell whether a part is an estimator that can be fitted, and is not a resampler such as SMOTE."""
    return is_estimator(part) and hasattr(part, "fit") and not hasattr(part, "fit_resample")


def default_requests(model: Any) -> list[tuple[Any, bool]]:
    """Return each part of a model, and whether weights are meant for it. They are for models, not for transformers."""
    weighted_ids = {id(part) for part in _model_and_inner_models(model)}
    parts = filter(is_estimator, components(model))
    return [(part, id(part) in weighted_ids) for part in parts]


def _model_and_inner_models(model: Any) -> Iterator[Any]:
    yield model
    for inner in inner_models(model):
        yield from _model_and_inner_models(inner)


def request_weights(model: Any, overrule: bool = False) -> None:
    """Make the default requests wherever the user has made none, or everywhere with `overrule`."""
    for part, wants_weights in default_requests(model):
        for method in ("fit", "score"):
            request = weight_request(part, method)
            is_overruled = overrule and request != TAKES_NO_WEIGHTS
            if request is None or is_overruled:
                set_request = getattr(part, f"set_{method}_request")
                set_request(sample_weight=wants_weights)

        scoring = part.get_params(deep=False).get("scoring")
        if scoring is not None and not is_search_cv(part):
            part.scoring = _scoring_with_requests(scoring, wants_weights)


def is_search_cv(model: Any) -> bool:
    """Tell whether a model is a `SearchCV`, which takes weights as `tune` does."""
    return getattr(type(model), "_routes_weights", False)


def _scoring_with_requests(scoring: Any, wants_weights: bool) -> Any:
    """Return the `scoring` of an inner search as scorers that request or decline weights, which a name can't do."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: _scoring_with_requests(scorer, wants_weights) for name, scorer in scoring.items()}

    is_name = scoring in get_scorer_names()
    scorer = get_scorer(scoring) if is_name else scoring
    request = weight_request(scorer, "score")
    if request == TAKES_NO_WEIGHTS:  # Such a metric, as "neg_max_error", would fail on every fold if it were sent any.
        return scoring
    if request is None or is_name:
        return copy.deepcopy(scorer).set_score_request(sample_weight=wants_weights)
    return scoring
