"""Recognise an estimator without importing its library, read its attributes, and copy it with changes."""

import copy
from collections.abc import Iterable
from types import MethodType
from typing import Any


def is_exactly(estimator: Any, library: str, *class_names: str) -> bool:
    """Tell whether the estimator's own class is one of a library's. A subclass doesn't count: it may fit in any way."""
    cls = type(estimator)
    return cls.__name__ in class_names and cls.__module__.startswith(f"{library}.")


def predicts_repeatably(member: Any) -> bool:
    """Tell whether an ensemble's member is sure to predict the same each time that it is asked.

    It is if all its code is scikit-learn's or NumPy's, and it holds no imputer that draws its values at random.
    If `member` is None or a string, as in `init="zero"`, the ensemble makes a member of its own, which is repeatable.
    """
    if member is None or isinstance(member, str):
        return True

    params = member.get_params()
    for name, value in params.items():
        if name.endswith("sample_posterior") and value:
            return False

    for value in (member, *params.values()):
        is_code = hasattr(value, "fit") or callable(value)
        if is_code and not _is_from_scikit_learn_or_numpy(value):
            return False
    return True


def _is_from_scikit_learn_or_numpy(code: Any) -> bool:
    module = str(getattr(code, "__module__", ""))
    return module.startswith(("sklearn.", "numpy"))


def copy_with(estimator: Any, **attributes: Any) -> Any:
    """Return a shallow copy of an estimator, with some of its existing attributes replaced."""
    copied = copy.copy(estimator)
    for name, value in vars(estimator).items():
        # A bound method that is kept as an attribute would go on calling the original.
        if isinstance(value, MethodType) and value.__self__ is estimator:
            setattr(copied, name, MethodType(value.__func__, copied))

    for name, value in attributes.items():
        getattr(estimator, name)  # If the library has renamed the attribute, this raises, so that it is noticed.
        setattr(copied, name, value)
    return copied


def has_valid_params(estimator: Any) -> bool:
    """Tell whether a scikit-learn estimator's parameters are valid. Any other library's estimator counts as valid."""
    if not type(estimator).__module__.startswith("sklearn."):
        return True
    try:
        estimator._validate_params()
    except ValueError:
        return False
    return True


def values_of(estimator: Any, names: Iterable[str]) -> dict[str, Any]:
    """Return the values of some attributes by name, leaving out those that the estimator lacks."""
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}
