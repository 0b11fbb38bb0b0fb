"""Build the unfitted model of a candidate."""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from tuner_core.adapters.adapter import adapter_of, adapters_in_use, has_adapter
from tuner_core.adapters.cloning import clone
from tuner_core.basics.values import ATOMS, comes_from, is_estimator


def within(path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters whose names start with `path`, without it."""
    return {name[len(path) :]: value for name, value in params.items() if name.startswith(path)}


def parts_by_path(estimator: Any) -> dict[str, Any]:
    """Return an estimator and everything within it, by the prefix that their parameters' names have."""
    return {f"{name}__": value for name, value in estimator.get_params().items()} | {"": estimator}


def is_skipped(step: Any) -> bool:
    """Tell whether a pipeline step does nothing."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def final_step(estimator: Any, path: str = "") -> tuple[str, Any]:
    """Return the model at the end of any nested pipelines, after the prefix of its parameters."""
    if isinstance(estimator, Pipeline) and estimator.steps:
        name, last = estimator.steps[-1]
        return final_step(last, f"{path}{name}__")
    return path, estimator


def last_model(estimator: Any, path: str = "") -> tuple[str, Any]:
    """Do as `final_step` does, also through wrappers that change y. The prefix is that of the fit parameters."""
    path, last = final_step(estimator, path)
    return last_model(last.regressor, path) if transforms_target(last) else (path, last)


def transforms_target(model: Any) -> bool:
    """Tell whether a model is scikit-learn's wrapper that changes y."""
    return type(model).__name__ == "TransformedTargetRegressor" and comes_from(model, "sklearn")


def configure(estimator: Any, params: Mapping[str, Any], seed: int | None) -> Any:
    """Return an unfitted copy with a candidate's parameters."""
    return with_params(clone(estimator), params, seed)


def with_params(model: Any, params: Mapping[str, Any], seed: int | None) -> Any:
    """Give a new model a candidate's parameters. Its template is seeded already, but they are not."""
    values = {name: value if type(value) in ATOMS else clone(value) for name, value in params.items()}
    if seed is not None:
        for value in values.values():
            seed_unset(value, seed)
    if values:
        changed = model.set_params(**values)
        model = changed if is_estimator(changed) else model  # some return a new object, and some nothing
        if adapters_in_use():
            _overrule_synonyms(model, values)
    return model


def _overrule_synonyms(model: Any, params: Mapping[str, Any]) -> None:
    """Make a candidate's values win over what its parts were given under other names."""
    for owner, names in owners(model, params).values():
        if is_estimator(owner) and has_adapter(owner):
            adapter_of(owner).overrule_synonyms(owner, names)


def one_thread(model: Any) -> None:
    """Make each part of an unfitted model that sets its own number of threads take one. It is changed in place."""
    if adapters_in_use():
        for part in filter(is_estimator, components(model)):
            adapter_of(part).set_threads(part, 1)


def owners(model: Any, params: Mapping[str, Any]) -> dict[str, tuple[Any, set[str]]]:
    """Return, by prefix, each part of a model that parameters belong to, with the names that it knows them by."""
    parts = model.get_params() if any("__" in name for name in params) else {}
    found: dict[str, tuple[Any, set[str]]] = {}
    for name in params:
        path, separator, own = name.rpartition("__")
        found.setdefault(path + separator, (parts.get(path) if path else model, set()))[1].add(own)
    return found


def seed_unset(value: Any, seed: int) -> None:
    """Seed each `random_state` that is None within a value."""
    for part in components(value):
        if is_estimator(part):
            params = part.get_params(deep=False)
            adapter = adapter_of(part)
            takes_seed = "random_state" in params or "random_state" in (adapter.parameter_names(part) or ())
            if takes_seed and all(params.get(name) is None for name in adapter.synonyms(part, "random_state")):
                part.set_params(random_state=seed)
        elif getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True):
            part.random_state = seed


def components(value: Any) -> Iterator[Any]:
    """Yield every estimator and splitter within a value, except frozen estimators."""
    for part in nested(value):
        if is_estimator(part):
            if not is_frozen(part):
                yield part
                yield from components(part.get_params(deep=False))
        elif hasattr(part, "get_n_splits") and not isinstance(part, type):
            yield part


def nested(value: Any) -> Iterator[Any]:
    """Yield the objects in any nesting of lists, tuples and dicts."""
    if isinstance(value, dict):
        yield from nested(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from nested(item)
    elif type(value) not in ATOMS:
        yield value


def is_frozen(estimator: Any) -> bool:
    """Tell whether an estimator is its own clone. It is then the caller's object, and must be left as it is."""
    way = getattr(type(estimator), "__sklearn_clone__", None)
    return way not in (None, BaseEstimator.__sklearn_clone__) and clone(estimator) is estimator


def is_pairwise(estimator: Any) -> bool:
    """Tell whether an estimator takes a precomputed kernel or distances."""
    return hasattr(estimator, "__sklearn_tags__") and bool(get_tags(estimator).input_tags.pairwise)
