"""Check a space against its estimator, and find the kinds of model that it holds.

Building every candidate would take too long, so the checks go by examples: the first candidate of each alternative,
and that candidate with each listed value that may make it another kind of model.
An *alternative* is one dict of a space, which may be a list of dicts.
"""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sklearn.utils import get_tags

from tuner_core.adapters.adapter import ModelAdapter, adapter_of, adapters_in_use
from tuner_core.adapters.cloning import clone
from tuner_core.basics.values import as_text, is_estimator, signature_of
from tuner_core.model.building import components, configure, final_step, is_pairwise, nested, owners
from tuner_core.model.rows import n_columns, n_rows
from tuner_core.space.dimensions import Choice
from tuner_core.space.space import Params, Space, values_at

PARAMETER_ERRORS = (ValueError, AttributeError, TypeError)  # An estimator refuses a parameter with one of these.


def is_auto(spec: Any) -> bool:
    """Tell whether an option is left for Tuner to choose."""
    return isinstance(spec, str) and spec == "auto"


def check_estimator(estimator: Any) -> None:
    """Refuse what isn't an estimator instance."""
    if isinstance(estimator, type):
        raise ValueError(f"estimator must be an instance, not a class: write {estimator.__name__}().")
    if not is_estimator(estimator) or not hasattr(estimator, "fit"):
        raise ValueError(f"estimator must have fit and get_params methods, which {estimator!r:.80} lacks.")


def models_in(estimator: Any, space: Space, X: Any) -> list[Any]:
    """Return an example of each kind of model in the space, after checking every parameter's name."""
    # A square X may be a kernel matrix, and then a word such as "precomputed" changes the kind of model too.
    is_square = n_columns(X) == n_rows(X)
    models = [_configure_or_explain(estimator, params) for params in _examples(space, every_choice=is_square)]
    if not is_square and all(map(is_pairwise, models)):
        raise ValueError("X should be a square kernel matrix, as an array: this estimator takes precomputed values.")
    return models


def adapters_for(estimator: Any, space: Space) -> list[ModelAdapter]:
    """Return the adapters that apply to some part of some candidate. Only those travel to the workers."""
    parts = [part for part in components([estimator, space.objects()]) if is_estimator(part)]
    return [adapter for adapter in adapters_in_use() if any(map(adapter.applies, parts))]


def variants(estimator: Any, space: Space) -> list[Any]:
    """Return models for adapters to be asked about: with each non-numeric choice, and with each end of the ranges."""
    examples = list(_examples(space, every_choice=True))
    last_candidates = [values_at(1.0, alternative) for alternative in space.alternatives]

    models = []
    for params in examples + last_candidates:
        with suppress(*PARAMETER_ERRORS):  # The fit will say what is wrong.
            models.append(configure(estimator, params, seed=None))
    return models


def _examples(space: Space, every_choice: bool) -> Iterator[Params]:
    """Yield each alternative's first candidate, and copies of it in which one parameter has another listed value.

    Only lists of estimators are varied, or with `every_choice`, all lists that hold anything but numbers.
    """
    for alternative in space.alternatives:
        first = values_at(0.0, alternative)
        yield first
        for name, dimension in alternative.items():
            if not isinstance(dimension, Choice) or dimension.numeric:
                continue
            if every_choice or _holds_estimator(dimension.values):
                for value in dimension.values[1:]:
                    yield first | {name: value}


def _holds_estimator(value: Any) -> bool:
    return any(map(is_estimator, nested(value)))


def _configure_or_explain(estimator: Any, params: Params) -> Any:
    """Return a copy of the estimator with some parameters. If it refuses them, say which one is to blame."""
    try:
        return configure(estimator, params, seed=None)
    except PARAMETER_ERRORS as error:
        # They are set again one by one, a step before its own parameters, to find the first that is refused.
        model = clone(estimator)
        for name in sorted(params, key=lambda name: name.count("__")):
            try:
                model.set_params(**{name: clone(params[name])})
            except PARAMETER_ERRORS:
                if name not in model.get_params():
                    raise ValueError(_no_such_parameter(name, model, params)) from None
                raise
        raise ValueError(f"The estimator refused the parameters {params!r}: {error}") from error


def _no_such_parameter(name: str, model: Any, params: Params) -> str:
    """Return the message for a parameter that the model lacks."""
    known = list(model.get_params())
    nearest = _nearest_names(name, known)
    problem = f"Invalid parameter {name!r} for estimator {type(model).__name__}"

    step, _, _ = name.rpartition("__")
    if step in params:
        return (
            f"{problem} when {step!r} is {as_text(params[step])}. If only some choices take it, "
            "make the space a list of dicts, one for each."
        )
    if nearest:
        suggestions = " or ".join(map(repr, nearest))
        return f"{problem}. Did you mean {suggestions}?"
    return f"{problem}. Its parameters are: {', '.join(known)}."


def _nearest_names(name: str, known: list[str]) -> list[str]:
    """Return the known parameters that a wrong name may stand for: its step may be wrong, or its spelling, or both."""
    short_name = without_steps(name)
    in_other_steps = [full_name for full_name in known if without_steps(full_name) == short_name]
    if in_other_steps:
        return in_other_steps

    spelt_alike = difflib.get_close_matches(name, known, n=1)
    if spelt_alike:
        return spelt_alike

    full_names = {without_steps(full_name): full_name for full_name in known}
    return [full_names[match] for match in difflib.get_close_matches(short_name, full_names, n=1)]


def without_steps(name: str) -> str:
    """Return a parameter's name within its own step, such as "C" for "model__svc__C"."""
    _, _, short_name = name.rpartition("__")
    return short_name


def refuse_typos(estimator: Any, space: Space) -> None:
    """Catch the mistakes that a model which takes any name would accept: a typo, or two names for one thing."""
    for params in _examples(space, every_choice=False):
        # Only the steps are set, since such a model would afterwards list a wrong name among its parameters.
        steps = {name: value for name, value in params.items() if _holds_estimator(value)}
        model = configure(estimator, steps, seed=None)
        for path, (owner, names) in owners(model, params).items():
            if is_estimator(owner):
                _check_names(owner, path, names)


def _check_names(model: Any, path: str, names: set[str]) -> None:
    """Check the names that are tuned in one step. `path` is the prefix that they have in the space."""
    adapter = adapter_of(model)
    complete_list = adapter.parameter_names(model)
    known = complete_list or set(model.get_params())
    # Without a complete list, only a very near name is taken for a typo.
    cutoff = 0.6 if complete_list else 0.9

    for name in sorted(names):
        synonyms = adapter.synonyms(model, name) - {name}
        tuned_synonyms = names & synonyms
        if tuned_synonyms:
            synonym = min(tuned_synonyms)
            raise ValueError(f"{path + name!r} and {path + synonym!r} are two names for one parameter: tune only one.")
        if name in known:
            continue

        problem = f"Invalid parameter {path + name!r} for estimator {type(model).__name__}."
        nearest = difflib.get_close_matches(name, known, n=1, cutoff=cutoff)
        if nearest:
            raise ValueError(f"{problem} Did you mean {path + nearest[0]!r}?")
        if complete_list:
            raise ValueError(problem)


def task_of(models: Sequence[Any]) -> str | None:
    """Return "classifier" or "regressor" if the space holds such models, else None."""
    kinds = estimator_types(models)
    for kind in ("classifier", "regressor"):
        if kind in kinds:
            return kind
    return None


def estimator_types(models: Sequence[Any]) -> set[str | None]:
    """Return the kinds of model, such as "classifier", that scikit-learn's tags give."""
    return {get_tags(model).estimator_type for model in models if hasattr(model, "__sklearn_tags__")}


def refuse_missing_target(models: Sequence[Any], y: Any) -> None:
    """Refuse to search a supervised model without y."""
    if y is not None or not task_of(models):
        return
    requires_target = [_requires_target(model) for model in models]
    if all(requires_target):
        raise ValueError(f"{type(models[0]).__name__} requires y to be passed, but the target y is None.")


def _requires_target(model: Any) -> bool:
    _, last = final_step(model)
    target = signature_of(last.fit).parameters.get("y")
    return target is not None and target.default is target.empty
