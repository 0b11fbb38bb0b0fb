"""What can send a fit down another path through the user's code. Some probe must have each trait of a trial."""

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
    """Return a candidate's values that aren't numbers, each with its name and its alternative of the space."""
    alternative = ",".join(sorted(params))
    traits = set()
    for name, value in params.items():
        # Item by item, so that a few probes serve for all subsets of some columns.
        items = value if type(value) in (list, tuple) and value else [value]
        traits |= {f"{alternative} {name}={name_of(item)}" for item in items if not _is_numeric(item)}
    return frozenset(traits or [alternative])


def candidate_trait(key: str) -> str:
    """Return the trait that only one candidate has."""
    return f"the candidate {key}"


def failure_trait(kind: str | None) -> str:
    """Return the trait of the cells that fail in one way."""
    return f"the failure {kind}"


def is_all_scikit_learn(value: Any) -> bool:
    """Tell whether a value, with all that is in it, comes from scikit-learn and the libraries that it stands on."""
    for part in nested(value):
        module = getattr(part, "__module__", None) or type(part).__module__
        if module.partition(".")[0] not in FOUNDATIONS:
            return False
        if is_estimator(part) and (_is_patched(type(part)) or not is_all_scikit_learn(part.get_params(deep=False))):
            return False
    return True


def _is_patched(cls: type) -> bool:
    """Tell whether the user has put a function of their own into a class."""
    members = (member for parent in cls.__mro__ for member in vars(parent).values())
    modules = {member.__globals__.get("__name__") for member in members if type(member) is FunctionType}
    return any(map(is_own_or_script, modules))


def _is_numeric(value: Any) -> bool:
    """Tell whether a value is a number, or a dict of them, as class weights are."""
    if type(value) is dict:
        return bool(value) and all(map(is_number, value.values()))
    return type(value) in (int, float) or isinstance(value, np.number)
