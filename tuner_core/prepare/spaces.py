"""Check a space against its estimator, and find the space for "auto"."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sklearn.utils import get_tags

from tuner_core.adapters.adapter import ModelAdapter, adapter_of, adapters_in_use
from tuner_core.adapters.cloning import clone
from tuner_core.basics.errors import blame
from tuner_core.basics.values import as_text, is_estimator, signature_of
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import components, configure, final_step, is_frozen, is_pairwise, nested, owners
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.folds import FoldShape
from tuner_core.model.rows import n_columns, n_rows
from tuner_core.space.dimensions import Choice
from tuner_core.space.space import Params, Space


def make_space(spec: Any, estimator: Any, size: tuple[int, int], registry: Registry) -> Space:
    """Return the space that the user gave, or the one that a plugin offers for the estimator."""
    space = offered(estimator, size, registry) if is_auto(spec) else Space(spec)
    if space is None:
        *_, (path, model) = _wrapped_models(estimator)
        raise ValueError(
            f'space="auto" knows no ranges for {type(model).__name__}. Give a space, such as '
            f'{{"{path}some_parameter": Real(0.01, 100, log=True)}}, or register one: a plugin whose tuner_spaces '
            f'hook returns {{"{type(model).__name__}": lambda estimator, n_rows, n_features: {{...}}}}.'
        )
    return space


def is_auto(spec: Any) -> bool:
    """Tell whether an option is left for Tuner to choose."""
    return isinstance(spec, str) and spec == "auto"


def offered(estimator: Any, size: tuple[int, int], registry: Registry) -> Space | None:
    """Return the space that a plugin has for the estimator's model, or else for the model that this wraps."""
    names = registry.catalogue("space")
    for path, model in _wrapped_models(estimator):
        for name in (cls.__name__ for cls in type(model).__mro__ if cls.__name__ in names):
            with blame(registry.label("space", name)):
                found = registry.provider("space", name).factory(model, *size)
                # A subclass may have dropped some of its parent's parameters.
                known = None if name == type(model).__name__ else _known_names(model)
                fixed = _left_to_stopping(model, size[0])
                alternatives = [
                    {path + key: one[key] for key in one if key not in fixed and (known is None or key in known)}
                    for one in (found if isinstance(found, list) else [found])
                ]
                if all(alternatives):
                    return Space(alternatives)
    return None


def _known_names(model: Any) -> Collection[str]:
    return adapter_of(model).parameter_names(model) or model.get_params()


def _left_to_stopping(model: Any, n_rows: int) -> set[str]:
    """Return the names of the rounds, if early stopping finds those."""
    adapter = adapter_of(model)
    rounds = adapter.most_rounds(model) if stops_early(model, {}, FoldShape(n_rows, has_ties=False)) else None
    return adapter.synonyms(model, rounds[0]) if rounds else set()


def _wrapped_models(estimator: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the last step and the models within it, from the outside in, each after the prefix of its parameters."""
    path, model = final_step(estimator, path)
    yield path, model
    params = model.get_params(deep=False) if is_estimator(model) and not is_frozen(model) else {}
    for name in ("estimator", "regressor", "classifier"):
        if is_estimator(params.get(name)):
            yield from _wrapped_models(params[name], f"{path}{name}__")
            return


def check_estimator(estimator: Any) -> None:
    """Refuse what isn't an estimator instance."""
    if isinstance(estimator, type):
        raise ValueError(f"estimator must be an instance, not a class: write {estimator.__name__}().")
    if not is_estimator(estimator) or not hasattr(estimator, "fit"):
        raise ValueError(f"estimator must have fit and get_params methods, which {estimator!r:.80} lacks.")


def models_in(estimator: Any, space: Space, X: Any) -> list[Any]:
    """Return an example of each kind of model in the space, after checking every parameter's name."""
    square = n_columns(X) == n_rows(X)
    models = [_checked(estimator, params) for params in _examples(space, every_word=square)]
    if not square and all(map(is_pairwise, models)):
        raise ValueError("X should be a square kernel matrix, as an array: this estimator takes precomputed values.")
    return models


def adapters_for(estimator: Any, space: Space) -> list[ModelAdapter]:
    """Return the adapters that apply to some part of some candidate. Only those travel to the workers."""
    parts = [part for part in components([estimator, space.objects()]) if is_estimator(part)]
    return [adapter for adapter in adapters_in_use() if any(map(adapter.applies, parts))]


def variants(estimator: Any, space: Space) -> list[Any]:
    """Return models with each listed word, and each end of a range, for adapters to be asked about."""
    highest = ({name: dimension.decode(1.0) for name, dimension in one.items()} for one in space.alternatives)
    models = []
    for params in *_examples(space, every_word=True), *highest:
        with suppress(ValueError, AttributeError, TypeError):  # the fit will say what is wrong
            models.append(configure(estimator, params, None))
    return models


def _examples(space: Space, every_word: bool) -> Iterator[Params]:
    for alternative in space.alternatives:
        first = {name: dimension.decode(0.0) for name, dimension in alternative.items()}
        yield first
        for name, dimension in alternative.items():
            if isinstance(dimension, Choice) and not dimension.numeric:
                values = dimension.values
                # A word such as "precomputed" changes the kind too.
                if every_word or any(map(is_estimator, nested(values))):
                    yield from ({**first, name: value} for value in values[1:])


def _checked(estimator: Any, params: Params) -> Any:
    try:
        return configure(estimator, params, None)
    except (ValueError, AttributeError, TypeError) as error:
        model = clone(estimator)
        for name in sorted(params, key=lambda name: name.count("__")):
            try:
                model.set_params(**{name: clone(params[name])})
            except (ValueError, AttributeError, TypeError):
                if name not in model.get_params():
                    raise ValueError(_no_such_parameter(name, model, params)) from None
                raise
        raise ValueError(f"The estimator refused the parameters {params!r}: {error}") from error


def _no_such_parameter(name: str, model: Any, params: Params) -> str:
    known = list(model.get_params())
    path, _, own = name.rpartition("__")
    problem = f"Invalid parameter {name!r} for estimator {type(model).__name__}"
    nearest = [key for key in known if key.rpartition("__")[2] == own] or difflib.get_close_matches(name, known, 1)
    if path in params:
        return (
            f"{problem} when {path!r} is {as_text(params[path])}. If only some choices take it, "
            "make the space a list of dicts, one for each."
        )
    by_own_name = {key.rpartition("__")[2]: key for key in known}
    nearest = nearest or [by_own_name[key] for key in difflib.get_close_matches(own, by_own_name, 1)]
    if nearest:
        return f"{problem}. Did you mean {' or '.join(map(repr, nearest))}?"
    return f"{problem}. Its parameters are: {', '.join(known)}."


def refuse_typos(estimator: Any, space: Space) -> None:
    """Catch the mistakes that a model which takes any name would accept: a typo, or two names for one thing."""
    for params in _examples(space, every_word=False):
        swapped_in = {name: value for name, value in params.items() if any(map(is_estimator, nested(value)))}
        for path, (owner, names) in owners(configure(estimator, swapped_in, None), params).items():
            if is_estimator(owner):
                _check_names(owner, path, names)


def _check_names(model: Any, path: str, names: set[str]) -> None:
    complete = adapter_of(model).parameter_names(model)
    known = complete or set(model.get_params())
    for name in sorted(names):
        if twice := sorted(names & adapter_of(model).synonyms(model, name) - {name}):
            raise ValueError(f"{path + name!r} and {path + twice[0]!r} are two names for one parameter: tune only one.")
        if name in known:
            continue
        problem = f"Invalid parameter {path + name!r} for estimator {type(model).__name__}."
        # Without a complete list, only a very near name is taken for a typo.
        if nearest := difflib.get_close_matches(name, known, 1, cutoff=0.6 if complete else 0.9):
            raise ValueError(f"{problem} Did you mean {path + nearest[0]!r}?")
        if complete:
            raise ValueError(problem)


def task_of(models: Sequence[Any]) -> str | None:
    """Return "classifier" or "regressor" if the space holds such models, else None."""
    kinds = {get_tags(model).estimator_type for model in models if hasattr(model, "__sklearn_tags__")}
    return next((kind for kind in ("classifier", "regressor") if kind in kinds), None)


def refuse_missing_target(models: Sequence[Any], y: Any) -> None:
    """Refuse to search a supervised model without y."""
    fits = [final_step(model)[1].fit for model in models] if y is None and task_of(models) else []
    targets = [signature_of(fit).parameters.get("y") for fit in fits]
    if targets and all(target and target.default is target.empty for target in targets):
        raise ValueError(f"{type(models[0]).__name__} requires y to be passed, but the target y is None.")
