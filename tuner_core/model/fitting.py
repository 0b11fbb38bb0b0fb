"""Fit a model, with the weights and other metadata that are meant for it."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from tuner_core.model.building import components, final_step, within
from tuner_core.model.rows import Data


def request_weights(estimator: Any) -> None:
    """Under metadata routing, send weights to the final model and not to transformers, unless the user has said."""
    models = {id(part) for part in components(final_step(estimator)[1])}
    for part in components(estimator):
        for method in ("fit", "score"):
            if weight_request(part, method) is None:
                getattr(part, f"set_{method}_request")(sample_weight=id(part) in models)


def weight_request(consumer: Any, method: str) -> bool | str | None:
    """Return what an object itself says of weights: True, False, an alias, None if unset, or "" if it takes none."""
    routing = get_routing_for_object(consumer)
    if isinstance(routing, MetadataRouter):
        routing = next((pair.router for name, pair in routing if name == "$self_request"), None)
    return getattr(getattr(routing, method, None), "requests", {}).get("sample_weight", "")  # type: ignore[no-any-return]


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def fit(model: Any, data: Data, path: str = "") -> Any:
    """Fit the model, or the last step of one, on rows that it may write into."""
    params = within(path, data.fit_params)
    if data.weights is not None:
        if not routing_enabled():
            params.setdefault(f"{final_step(model)[0]}sample_weight", data.weights)
        else:
            request_weights(model)
            wanted = get_routing_for_object(model).consumes("fit", ["sample_weight"])
            if wanted or weight_request(final_step(model)[1], "fit") == "":
                params["sample_weight"] = data.weights
    # A pipeline hands its steps a y even when that is None.
    model.fit(*((data.X, data.y) if path else arguments(data.X, data.y)), **params)
    return model


def arguments(X: Any, y: Any) -> tuple[Any, ...]:
    """Return (X, y), or (X,) for methods that may not take a y."""
    return (X,) if y is None else (X, y)
