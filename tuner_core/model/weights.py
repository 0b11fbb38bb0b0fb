"""Bring weights to every model within a model, or say why that can't be done.

There are two ways. The keyword `sample_weight` passes through most wrappers, but not into a pipeline within one.
Metadata routing reaches such a pipeline, but some models, such as AdaBoost, take no part in routing. So each fit
switches routing on or off as needed.

A function *names* the weights if `sample_weight` is in its signature, and not only among its `**kwargs`. A *router* is
a wrapper that takes part in routing, and a *plain wrapper* is one that doesn't.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn import config_context, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter

from tuner_core.model.building import final_step, is_frozen, nested
from tuner_core.model.routing import (
    TAKES_NO_WEIGHTS,
    default_requests,
    inner_models,
    is_search_cv,
    request_weights,
    routing_enabled,
    routing_of,
    weight_request,
)
from tuner_core.model.signatures import fit_takes_weights, names_weights, takes_weights

# These classes treat weights in ways that no signature shows. They are named, since to import them all is slow.
_ADA_BOOST = {"AdaBoostClassifier", "AdaBoostRegressor"}
_DRAW_ROWS_BY_WEIGHT = {"BaggingClassifier", "BaggingRegressor"}
_NEED_ROUTING = {
    "ClassifierChain",
    "FixedThresholdClassifier",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "OutputCodeClassifier",
    "Pipeline",
    "RFECV",
    "SelfTrainingClassifier",
    "SequentialFeatureSelector",
    "TunedThresholdClassifierCV",
}


def params_with_weights(model: Any, weights: Any, params: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """Return a model's fit parameters with the weights among them, and whether its fit needs routing.

    Requests are set on the model in place. A model that would lose the weights raises a ValueError.
    """
    for part in _weighted_parts(model):
        _check_takes_weights(part)

    path, last = final_step(model)
    keyword = f"{path}sample_weight"
    if routing_enabled():
        request_weights(model)
        if _routing_reaches(model, params):
            return _routed_params(model, weights, params), True
        # The keyword needs routing off, which would ignore the user's own requests and route no other parameters.
        if not params and _keyword_reaches(last) and not _has_own_requests(model):
            return {keyword: weights}, False
    elif _keyword_reaches(last):
        return {keyword: weights, **params}, False
    else:
        with config_context(enable_metadata_routing=True):
            request_weights(model, overrule=True)  # Requests mean nothing while the user has routing off.
            if _routing_reaches(model, params):
                return _routed_params(model, weights, params), True
    raise ValueError(_explain_unreachable(model, params))


def _is_instance(model: Any, class_names: set[str]) -> bool:
    return any(cls.__name__ in class_names for cls in type(model).__mro__)


def _models_to_pass_weights_to(model: Any) -> list[Any]:
    """Return the inner models that must take the weights. There are none if the wrapper applies them itself."""
    if _is_instance(model, _DRAW_ROWS_BY_WEIGHT):
        return []
    inner = [part for part in inner_models(model) if not is_frozen(part)]
    if inner and names_weights(model.fit) and not _is_router(model):
        return []
    return inner


def _is_router(model: Any) -> bool:
    """Tell whether a model hands metadata on to the models within it."""
    routing = routing_of(model)
    if routing is None:  # AdaBoost refuses to describe its routing, and so does any router with AdaBoost within it.
        return not _is_instance(model, _ADA_BOOST)
    return isinstance(routing, MetadataRouter)


def _weighted_parts(model: Any) -> Iterator[Any]:
    """Yield the model and every model within it that the weights must get to."""
    if is_frozen(model):  # It learns nothing, so it needs no weights.
        return
    yield model
    for inner in _models_to_pass_weights_to(model):
        yield from _weighted_parts(inner)


def _check_takes_weights(part: Any) -> None:
    """Raise a ValueError if a part would drop or misuse the weights, even if they reached it."""
    if isinstance(part, Pipeline):
        for _, step in part.steps:
            if hasattr(step, "fit_resample"):
                raise ValueError(
                    f"A pipeline with {type(step).__name__} can't take sample_weight: the sampler changes the rows, "
                    "and the weights would no longer match them. Drop the weights or the sampler."
                )
        return

    name = type(part).__name__
    if not fit_takes_weights(part):
        raise ValueError(
            f"{name} can't take sample_weight: drop it, choose another model, or add that parameter to its fit."
        )
    if _is_instance(part, _DRAW_ROWS_BY_WEIGHT) and not part.bootstrap:
        raise ValueError(f"{name} can't take sample_weight with bootstrap=False: it only uses weights to draw rows.")
    if _is_instance(part, {"RANSACRegressor"}) and not _all_name_weights(inner_models(part)):
        raise ValueError(f"{name} can't take sample_weight with a wrapped model: put it last in the pipeline instead.")
    if not all(map(takes_weights, _scoring_functions(part))):
        raise ValueError(f"The scoring of the inner {name} can't take sample_weight: give it that parameter.")


def _all_name_weights(models: list[Any]) -> bool:
    return all(names_weights(model.fit) for model in models)


def _scoring_functions(model: Any) -> list[Any]:
    """Return the plain functions by which an inner search scores. Routing brings them nothing."""
    scorers = nested(getattr(model, "scoring", None))
    return [scorer for scorer in scorers if callable(scorer) and not hasattr(scorer, "get_metadata_routing")]


def _keyword_reaches(model: Any) -> bool:
    """Tell whether `fit(X, y, sample_weight=...)` weights every model within, with routing off."""
    if is_search_cv(model) or is_frozen(model):
        return True
    if _is_instance(model, _NEED_ROUTING):
        return False
    inner = _models_to_pass_weights_to(model)
    # A wrapper that names the weights passes them only to a model that names them too.
    if inner and names_weights(model.fit) and not _all_name_weights(inner):
        return False
    return all(map(_keyword_reaches, inner))


def _routing_reaches(model: Any, params: Mapping[str, Any]) -> bool:
    """Tell whether routing delivers the other parameters, and the weights to each model that hasn't declined them."""
    for part in _weighted_parts(model):
        if not _takes_part_in_routing(part, is_outermost=part is model):
            return False
    return _routers_accept(model, params)


def _takes_part_in_routing(part: Any, is_outermost: bool) -> bool:
    """Tell whether a part can hand routed weights on, if it is a wrapper, or else can receive them."""
    routing = routing_of(part)
    if routing is None:
        return False
    if _scoring_functions(part) and not is_search_cv(part):
        return False
    if _models_to_pass_weights_to(part) or isinstance(part, Pipeline):
        # A plain wrapper can pass on what it is given, but no router would give it anything.
        return isinstance(routing, MetadataRouter) or is_outermost
    can_request_weights = weight_request(part, "fit") != TAKES_NO_WEIGHTS
    return can_request_weights or bool(routing.consumes("fit", ["sample_weight"]))


def _routers_accept(model: Any, params: Mapping[str, Any]) -> bool:
    """Tell whether every router within a model accepts the weights, and the outermost one the other parameters."""
    try:
        for part, _ in default_requests(model):
            routing = routing_of(part)
            if isinstance(routing, MetadataRouter):
                routing.route_params(caller="fit", params={"sample_weight": True})
        routing = routing_of(model)
        if isinstance(routing, MetadataRouter):
            routing.validate_metadata(method="fit", params=params)
    except (TypeError, ValueError):  # For example, a default model that a wrapper makes itself has no request.
        return False
    return True


def _routed_params(model: Any, weights: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters for a fit with routing on. They lack the weights if every part has declined them."""
    routing = routing_of(model)
    is_router = isinstance(routing, MetadataRouter)
    is_plain_wrapper = not is_router and weight_request(model, "fit") == TAKES_NO_WEIGHTS
    if is_plain_wrapper or routing.consumes("fit", ["sample_weight"]):
        return {**params, "sample_weight": weights}
    return dict(params)


def _has_own_requests(model: Any) -> bool:
    """Tell whether the user has made a request of their own. scikit-learn 1.10's automatic ones don't count."""
    settings = {}
    if "enable_metadata_auto_requests" in get_config():
        settings["enable_metadata_auto_requests"] = False
    with config_context(**settings):
        for part, default_request in default_requests(model):
            if weight_request(part, "fit") not in (TAKES_NO_WEIGHTS, None, default_request):
                return True
    return False


def _explain_unreachable(model: Any, params: Mapping[str, Any]) -> str:
    """Say why neither the keyword nor routing brings the weights to every model."""
    _, last = final_step(model)
    problem = f"{type(last).__name__} can't take sample_weight"
    if params and not routing_enabled():
        return (
            f"{problem} together with {', '.join(params)}: the weights reach its inner models only by metadata "
            "routing. Drop those fit parameters, or turn routing on and request them."
        )
    return (
        f"{problem} as it is built: one part of it needs metadata routing, and another doesn't support that, such as "
        "AdaBoost, or Bagging with no estimator given. Move inner pipelines outside the wrapper, "
        "choose other models, or drop the weights."
    )
