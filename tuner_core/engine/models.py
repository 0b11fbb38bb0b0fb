"""Build and fit the model of a candidate, whole or a pipeline step at a time."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from tuner_core.engine.data import Data
from tuner_core.identity import ATOMS, is_estimator


class Step(NamedTuple):
    """A part of a candidate that can be fitted on its own.

    Attributes
    ----------
    path : str
        The prefix of its parameters' names, such as "encode__scale__". Empty for the whole estimator.
    estimator : estimator
        The unfitted template.
    params : dict
        The candidate's parameters for it, without the prefix.
    swapped : bool
        Whether the template comes from the candidate.
    """

    path: str
    estimator: Any
    params: dict[str, Any]
    swapped: bool = False

    def build(self, seed: int | None) -> Any:
        """Return the unfitted step, seeded as it would be within the whole."""
        template = self.estimator
        if self.swapped and seed is not None:
            template = clone(template)
            seed_unset(template, seed)
        return configure(template, self.params, seed)


def split_steps(step: Step) -> list[Step]:
    """Flatten plain pipelines into their steps. Anything else stays in one piece."""
    pipeline = step.estimator
    if type(pipeline) is not Pipeline or hasattr(pipeline, "_skl_callbacks"):
        return [step]
    if pipeline.transform_input not in (None, ("X_val",)):  # the defaults before and from scikit-learn 1.10
        return [step]
    parts = {name: step.params.get(name, part) for name, part in pipeline.steps}
    if not parts or len(parts) != len(pipeline.steps) or any(key.split("__")[0] not in parts for key in step.params):
        return [step]
    *transformers, last = parts.values()
    if not hasattr(last, "fit") or not all(is_skipped(part) or hasattr(part, "transform") for part in transformers):
        return [step]
    steps = []
    for name, part in parts.items():
        if not is_skipped(part):
            swapped = step.swapped or name in step.params
            steps += split_steps(Step(f"{step.path}{name}__", part, within(f"{name}__", step.params), swapped))
    return steps


def within(path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters whose names start with `path`, without it."""
    return {name[len(path) :]: value for name, value in params.items() if name.startswith(path)}


def is_skipped(step: Any) -> bool:
    """Tell whether a pipeline step does nothing."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def final_step(estimator: Any, path: str = "") -> tuple[str, Any]:
    """Return the model at the end of any nested pipelines, after the prefix of its parameters."""
    if isinstance(estimator, Pipeline) and estimator.steps:
        name, last = estimator.steps[-1]
        return final_step(last, f"{path}{name}__")
    return path, estimator


def configure(estimator: Any, params: Mapping[str, Any], seed: int | None) -> Any:
    """Return an unfitted copy with a candidate's parameters. The template is seeded already, but they are not."""
    values = {name: value if type(value) in ATOMS else clone(value, safe=False) for name, value in params.items()}
    if seed is not None:
        for value in values.values():
            seed_unset(value, seed)
    model = clone(estimator)
    if values:
        model.set_params(**values)
    return model


def seed_unset(value: Any, seed: int) -> None:
    """Seed each `random_state` that is None within a value."""
    for part in _components(value):
        if is_estimator(part):
            if part.get_params(deep=False).get("random_state", 0) is None:
                part.set_params(random_state=seed)
        elif getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True):
            part.random_state = seed


def _components(value: Any) -> Iterator[Any]:
    """Yield every estimator and splitter within a value."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _components(item)
    elif is_estimator(value):
        if clone(value) is not value:  # a frozen estimator is the caller's own object
            yield value
            yield from _components(list(value.get_params(deep=False).values()))
    elif hasattr(value, "get_n_splits"):
        yield value


def request_weights(estimator: Any) -> None:
    """Under metadata routing, send weights to the final model and not to transformers, unless the user has said."""
    models = {id(part) for part in _components(final_step(estimator)[1])}
    for part in _components(estimator):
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


def is_pairwise(estimator: Any) -> bool:
    """Tell whether an estimator takes a precomputed kernel or distances."""
    return hasattr(estimator, "__sklearn_tags__") and bool(get_tags(estimator).input_tags.pairwise)
