"""Recognise a model without importing its library, and copy it with changes."""

import copy
from collections.abc import Iterable
from types import MethodType
from typing import Any


def is_exactly(estimator: Any, library: str, *names: str) -> bool:
    """Tell whether the estimator's own class is one of these. A subclass may fit in any way."""
    cls = type(estimator)
    return cls.__name__ in names and cls.__module__.startswith(f"{library}.")


def predicts_alike(member: Any) -> bool:
    """Tell whether an ensemble's member is sure to predict the same each time: all of it is scikit-learn's."""
    if member is None or isinstance(member, str):
        return True
    params = member.get_params()
    if any(value for name, value in params.items() if name.endswith("sample_posterior")):
        return False
    code = [value for value in (member, *params.values()) if hasattr(value, "fit") or callable(value)]
    return all(str(getattr(one, "__module__", "")).startswith(("sklearn.", "numpy")) for one in code)


def changed(fitted: Any, **attributes: Any) -> Any:
    """Return a shallow copy with some attributes replaced."""
    twin = copy.copy(fitted)
    for name, value in vars(fitted).items():
        if isinstance(value, MethodType) and value.__self__ is fitted:  # it would go on asking the original
            setattr(twin, name, MethodType(value.__func__, twin))
    for name, value in attributes.items():
        getattr(fitted, name)  # a renamed attribute must fail, and not be ignored
        setattr(twin, name, value)
    return twin


def is_valid(estimator: Any) -> bool:
    """Tell whether scikit-learn would accept its own estimator's parameters. Those of other libraries pass."""
    try:
        if type(estimator).__module__.startswith("sklearn."):
            estimator._validate_params()
    except ValueError:
        return False
    return True


def values_of(estimator: Any, names: Iterable[str]) -> dict[str, Any]:
    """Return an estimator's values of those parameters that it has."""
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}
