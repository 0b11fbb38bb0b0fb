"""Find the space for space="auto", among those that plugins offer by the name of a model's class."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from tuner_core.adapters.adapter import adapter_of
from tuner_core.basics.errors import blame
from tuner_core.basics.values import is_estimator
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import final_step, is_frozen
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.folds import FoldShape
from tuner_core.prepare.spaces import is_auto
from tuner_core.space.space import Params, Space


class DataSize(NamedTuple):
    """The size of the data that a model is fitted on, to which a plugin may suit its ranges."""

    n_rows: int
    n_features: int


def make_space(spec: Any, estimator: Any, size: DataSize, registry: Registry) -> Space:
    """Return the space that the user gave, or the one that a plugin offers for the estimator."""
    if not is_auto(spec):
        return Space(spec)
    space = offered_space(estimator, size, registry)
    if space is not None:
        return space

    path, innermost = list(_wrapped_models(estimator))[-1]
    class_name = type(innermost).__name__
    raise ValueError(
        f'space="auto" knows no ranges for {class_name}. Give a space, such as '
        f'{{"{path}some_parameter": Real(0.01, 100, log=True)}}, or register one: a plugin whose tuner_spaces '
        f'hook returns {{"{class_name}": lambda estimator, n_rows, n_features: {{...}}}}.'
    )


def offered_space(estimator: Any, size: DataSize, registry: Registry) -> Space | None:
    """Return the space that a plugin has for the estimator's model, or else for a model wrapped in it."""
    classes_with_spaces = registry.catalogue("space")
    for path, model in _wrapped_models(estimator):
        for cls in type(model).__mro__:
            if cls.__name__ not in classes_with_spaces:
                continue
            with blame(registry.label("space", cls.__name__)):
                alternatives = _offered_alternatives(cls.__name__, model, path, size, registry)
                if all(alternatives):  # Each dict of the space has something left to tune.
                    return Space(alternatives)
    return None


def _offered_alternatives(class_name: str, model: Any, path: str, size: DataSize, registry: Registry) -> list[Params]:
    """Return the space offered for a model's class, or a parent class, with only what this model can tune."""
    factory = registry.provider("space", class_name).factory
    spec = factory(model, size.n_rows, size.n_features)
    offered = spec if isinstance(spec, list) else [spec]

    known_names = None
    if class_name != type(model).__name__:  # A subclass may have dropped some of its parent's parameters.
        known_names = _known_names(model)
    left_to_stopping = _left_to_stopping(model, size.n_rows)

    alternatives = []
    for alternative in offered:
        tunable = {}
        for name in alternative:
            is_known = known_names is None or name in known_names
            if is_known and name not in left_to_stopping:
                tunable[path + name] = alternative[name]
        alternatives.append(tunable)
    return alternatives


def _known_names(model: Any) -> Collection[str]:
    """Return the names of a model's parameters, from its adapter if that has a list of them."""
    return adapter_of(model).parameter_names(model) or model.get_params()


def _left_to_stopping(model: Any, n_rows: int) -> set[str]:
    """Return the names for a model's number of rounds, if early stopping finds that number."""
    adapter = adapter_of(model)
    if not stops_early(model, fit_params={}, shape=FoldShape(n_rows, has_ties=False)):
        return set()
    most_rounds = adapter.most_rounds(model)
    if not most_rounds:
        return set()
    name, _ = most_rounds
    return adapter.synonyms(model, name)


def _wrapped_models(estimator: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the last step and the models within it, from the outside in, as pairs of a prefix and a model."""
    path, model = final_step(estimator, path)
    yield path, model
    if not is_estimator(model) or is_frozen(model):
        return

    params = model.get_params(deep=False)
    for name in ("estimator", "regressor", "classifier"):
        if is_estimator(params.get(name)):
            yield from _wrapped_models(params[name], f"{path}{name}__")
            return
