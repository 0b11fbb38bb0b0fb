"""Recognise a model without importing its library, and copy it with changes."""

import copy
from typing import Any


def is_exactly(estimator: Any, library: str, *names: str) -> bool:
    """Tell whether the estimator's own class is one of these. A subclass may fit in any way."""
    cls = type(estimator)
    return cls.__name__ in names and cls.__module__.startswith(f"{library}.")


def is_simple(member: Any) -> bool:
    """Tell whether an ensemble's member is the default, or a scikit-learn model with no other model or code in it."""
    if member is None or isinstance(member, str):
        return True
    if not type(member).__module__.startswith("sklearn."):
        return False
    return not any(hasattr(value, "fit") or callable(value) for value in member.get_params().values())


def changed(fitted: Any, **attributes: Any) -> Any:
    """Return a shallow copy with some attributes replaced."""
    twin = copy.copy(fitted)
    for name, value in attributes.items():
        getattr(fitted, name)  # a renamed attribute must fail, and not be ignored
        setattr(twin, name, value)
    return twin
