"""Build the unfitted model of a candidate."""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from tuner_core.values import ATOMS, is_estimator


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
    for part in components(value):
        if is_estimator(part):
            if part.get_params(deep=False).get("random_state", 0) is None:
                part.set_params(random_state=seed)
        elif getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True):
            part.random_state = seed


def components(value: Any) -> Iterator[Any]:
    """Yield every estimator and splitter within a value."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from components(item)
    elif is_estimator(value):
        if clone(value) is not value:  # a frozen estimator is the caller's own object
            yield value
            yield from components(list(value.get_params(deep=False).values()))
    elif hasattr(value, "get_n_splits"):
        yield value


def is_pairwise(estimator: Any) -> bool:
    """Tell whether an estimator takes a precomputed kernel or distances."""
    return hasattr(estimator, "__sklearn_tags__") and bool(get_tags(estimator).input_tags.pairwise)
