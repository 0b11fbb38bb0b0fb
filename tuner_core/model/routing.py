"""Read and set the requests for weights that scikit-learn's metadata routing follows."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from sklearn import get_config
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from tuner_core.basics.values import is_estimator
from tuner_core.model.building import components, nested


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
    """Return what an object itself says of weights: True, False, an alias, None if unset, or "" if it takes none."""
    routing = routing_of(consumer)
    if isinstance(routing, MetadataRouter):
        routing = next((pair.router for name, pair in routing if name == "$self_request"), None)
    return getattr(getattr(routing, method, None), "requests", {}).get("sample_weight", "")  # type: ignore[no-any-return]


def inner_models(model: Any) -> list[Any]:
    """Return the models that a model wraps: the last step of a pipeline, or a meta-estimator's predictors."""
    if isinstance(model, Pipeline):
        parts = [step for _, step in model.steps[-1:]]
    else:
        held = nested(model.get_params(deep=False)) if is_estimator(model) else []
        parts = [part for part in held if hasattr(part, "predict") or not hasattr(part, "transform")]
    return [part for part in parts if is_estimator(part) and hasattr(part, "fit") and not hasattr(part, "fit_resample")]


def default_requests(model: Any) -> list[tuple[Any, bool]]:
    """Return each part of a model, and whether weights are meant for it. They are for models, not for transformers."""

    def models(part: Any) -> Iterator[int]:
        yield id(part)
        for inner in inner_models(part):
            yield from models(inner)

    weighted = set(models(model))
    return [(part, id(part) in weighted) for part in components(model) if is_estimator(part)]


def request_weights(model: Any, overrule: bool = False) -> None:
    """Make the default requests wherever the user has made none, or everywhere with `overrule`."""
    for part, wanted in default_requests(model):
        for method in ("fit", "score"):
            request = weight_request(part, method)
            if request is None or (overrule and request != ""):
                getattr(part, f"set_{method}_request")(sample_weight=wanted)
        scoring = part.get_params(deep=False).get("scoring")
        if scoring is not None and not routes_weights_itself(part):
            part.scoring = _requesting(scoring, wanted)


def routes_weights_itself(model: Any) -> bool:
    """Tell whether a model is a `SearchCV`, which takes weights as `tune` does."""
    return getattr(type(model), "_routes_weights", False)


def _requesting(scoring: Any, wanted: bool) -> Any:
    """Return the `scoring` of an inner search as scorers that say whether they want weights. A name can't say so."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: _requesting(one, wanted) for name, one in scoring.items()}
    scorer = get_scorer(scoring) if scoring in get_scorer_names() else scoring
    if weight_request(scorer, "score") is None or (isinstance(scoring, str) and scorer is not scoring):
        return copy.deepcopy(scorer).set_score_request(sample_weight=wanted)
    return scoring
