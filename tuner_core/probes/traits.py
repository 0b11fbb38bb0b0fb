"""A trial's traits: whatever can send its fit down another path through the user's code.

A trait is a text, mostly for a value that isn't a number, such as a kernel's name or a pipeline's step. There are far
fewer traits than trials, so a few probes can cover them all. A trial's outcome counts once each of its traits has been
in some probe.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from tuner_core.basics.own_code import FOUNDATIONS, is_own_or_script
from tuner_core.basics.values import is_estimator, is_number
from tuner_core.model.building import nested
from tuner_core.space.space import Params

Traits = frozenset[str]


def traits_of(params: Params, name_of: Callable[[Any], str]) -> Traits:
    """Return a trait for each of a candidate's values that isn't a number. `name_of` turns a value into text."""
    # A space may be a list of dicts, its alternatives, which are told apart here by the names of their parameters.
    alternative = ",".join(sorted(params))
    traits = set()
    for name, value in params.items():
        # Each item of a list is a trait of its own, so that a few probes serve for all subsets of some columns.
        has_items = type(value) in (list, tuple) and len(value) > 0
        items = value if has_items else [value]
        for item in items:
            if not _is_numeric(item):
                traits.add(f"{alternative} {name}={name_of(item)}")

    if not traits:  # Even a candidate of numbers alone needs a probe.
        return frozenset([alternative])
    return frozenset(traits)


def candidate_trait(key: str) -> str:
    """Return the trait that only one candidate has."""
    return f"the candidate {key}"


def failure_trait(kind: str | None) -> str:
    """Return the trait of the cells that have one kind of failure."""
    return f"the failure {kind}"


def is_all_scikit_learn(value: Any) -> bool:
    """Tell whether a value, with all that is in it, comes from scikit-learn and the libraries that it stands on."""
    for part in nested(value):
        module = getattr(part, "__module__", None) or type(part).__module__
        package, _, _ = module.partition(".")
        if package not in FOUNDATIONS:
            return False
        if not is_estimator(part):
            continue
        if _is_patched(type(part)) or not is_all_scikit_learn(part.get_params(deep=False)):
            return False
    return True


def _is_patched(cls: type) -> bool:
    """Tell whether the user has put a function of their own into a class, or into one of its parents."""
    modules = set()
    for parent in cls.__mro__:
        for member in vars(parent).values():
            if type(member) is FunctionType:
                modules.add(member.__globals__.get("__name__"))
    return any(map(is_own_or_script, modules))


def _is_numeric(value: Any) -> bool:
    """Tell whether a value is a number, or a dict of them, as class weights are."""
    if type(value) is dict:
        return bool(value) and all(map(is_number, value.values()))
    return type(value) in (int, float) or isinstance(value, np.number)
