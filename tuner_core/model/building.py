"""Build the unfitted model of a candidate, and find the parts within a model.

A *path* is the prefix that the names of a part's parameters have in the whole model, such as "scale__". The path of
the model itself is "".
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from tuner_core.adapters.adapter import adapter_of, adapters_in_use, has_adapter
from tuner_core.adapters.cloning import clone
from tuner_core.basics.values import ATOMS, comes_from, is_estimator


class Owner(NamedTuple):
    """A part of a model, and the names by which it knows some of a candidate's parameters."""

    part: Any
    names: set[str]


def within(path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters whose names start with `path`, without it."""
    return {name[len(path) :]: value for name, value in params.items() if name.startswith(path)}


def prefixed(path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return a part's parameters under the names that they have in the whole model. This undoes `within`."""
    return {path + name: value for name, value in params.items()}


def parts_by_path(estimator: Any) -> dict[str, Any]:
    """Return an estimator and everything within it, by path."""
    parts = {f"{name}__": value for name, value in estimator.get_params().items()}
    parts[""] = estimator
    return parts


def is_skipped(step: Any) -> bool:
    """Tell whether a pipeline step does nothing."""
    if isinstance(step, str):
        return step == "passthrough"
    return step is None


def final_step(estimator: Any, path: str = "") -> tuple[str, Any]:
    """Return the path of the model at the end of any nested pipelines, and that model."""
    if isinstance(estimator, Pipeline) and estimator.steps:
        name, last = estimator.steps[-1]
        return final_step(last, f"{path}{name}__")
    return path, estimator


def last_model(estimator: Any, path: str = "") -> tuple[str, Any]:
    """Do as `final_step` does, and also look inside a `TransformedTargetRegressor`.

    Here the path is the prefix of the model's fit parameters. A `TransformedTargetRegressor` passes fit parameters on
    under their own names, so it adds nothing to the path.
    """
    path, last = final_step(estimator, path)
    if transforms_target(last):
        return last_model(last.regressor, path)
    return path, last


def transforms_target(model: Any) -> bool:
    """Tell whether a model is scikit-learn's `TransformedTargetRegressor`."""
    return type(model).__name__ == "TransformedTargetRegressor" and comes_from(model, "sklearn")


def configure(estimator: Any, params: Mapping[str, Any], seed: int | None) -> Any:
    """Return an unfitted copy with a candidate's parameters."""
    return with_params(clone(estimator), params, seed)


def with_params(model: Any, params: Mapping[str, Any], seed: int | None) -> Any:
    """Give a new model a candidate's parameters, and return it.

    The estimator that the model was cloned from is seeded already, so `seed` is only for the parameters' values.
    """
    if not params:
        return model

    values = dict(params)
    for name, value in params.items():
        if type(value) not in ATOMS:
            values[name] = clone(value)
    if seed is not None:
        for value in values.values():
            seed_unset(value, seed)

    # Some libraries' `set_params` returns a new object, and some return nothing.
    returned = model.set_params(**values)
    if is_estimator(returned):
        model = returned
    if adapters_in_use():
        _overrule_synonyms(model, values)
    return model


def _overrule_synonyms(model: Any, params: Mapping[str, Any]) -> None:
    """Give each of a candidate's values to the parameter's other names too, so that none of them can override it."""
    for part, names in owners(model, params).values():
        if is_estimator(part) and has_adapter(part):
            adapter_of(part).overrule_synonyms(part, names)


def limit_to_one_thread(model: Any) -> None:
    """Limit to one thread each part of an unfitted model that sets its own number of threads. This works in place."""
    if not adapters_in_use():
        return
    for part in components(model):
        if is_estimator(part):
            adapter_of(part).set_threads(part, 1)


def owners(model: Any, params: Mapping[str, Any]) -> dict[str, Owner]:
    """Return the parts of a model that some parameters belong to, by path. A part that doesn't exist is None."""
    parts = {}
    if any("__" in name for name in params):
        parts = model.get_params()

    owners_by_path: dict[str, Owner] = {}
    for name in params:
        part_name, separator, own_name = name.rpartition("__")
        path = part_name + separator
        if path not in owners_by_path:
            part = parts.get(part_name) if part_name else model
            owners_by_path[path] = Owner(part, set())
        owners_by_path[path].names.add(own_name)
    return owners_by_path


def seed_unset(value: Any, seed: int) -> None:
    """Seed each `random_state` that is None, in the estimators and splitters within a value."""
    for part in components(value):
        if is_estimator(part):
            if _estimator_lacks_seed(part):
                part.set_params(random_state=seed)
        elif _splitter_lacks_seed(part):
            part.random_state = seed


def _estimator_lacks_seed(estimator: Any) -> bool:
    """Tell whether an estimator takes a `random_state`, and has none under that name or a synonym."""
    params = estimator.get_params(deep=False)
    adapter = adapter_of(estimator)
    # CatBoost lists only the parameters that were set, so its adapter is asked for the others.
    takes_seed = "random_state" in params or "random_state" in (adapter.parameter_names(estimator) or ())
    if not takes_seed:
        return False
    seed_names = adapter.synonyms(estimator, "random_state")  # These include "random_state" itself.
    return all(params.get(name) is None for name in seed_names)


def _splitter_lacks_seed(splitter: Any) -> bool:
    """Tell whether a splitter shuffles, and has a `random_state` of None."""
    if not hasattr(splitter, "random_state") or splitter.random_state is not None:
        return False
    return bool(getattr(splitter, "shuffle", True))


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
    """Yield the objects in any nesting of lists, tuples and dicts, except plain values such as numbers and strings."""
    if isinstance(value, dict):
        yield from nested(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from nested(item)
    elif type(value) not in ATOMS:
        yield value


def is_frozen(estimator: Any) -> bool:
    """Tell whether an estimator is its own clone. It is then the caller's object, and must be left as it is."""
    clone_method = getattr(type(estimator), "__sklearn_clone__", None)
    if clone_method in (None, BaseEstimator.__sklearn_clone__):
        return False
    return clone(estimator) is estimator


def is_pairwise(estimator: Any) -> bool:
    """Tell whether an estimator takes a precomputed kernel or distances."""
    if not hasattr(estimator, "__sklearn_tags__"):
        return False
    return bool(get_tags(estimator).input_tags.pairwise)
