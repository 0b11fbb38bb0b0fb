"""Copy an estimator without its fit, as scikit-learn's `clone` does, or else as the model's adapter does."""

import copy
from typing import Any

from sklearn import base

from tuner_core.adapters.adapter import adapter_of, has_adapter
from tuner_core.basics.values import is_estimator


def clone(value: Any) -> Any:
    """Return an unfitted copy of an estimator, or a deep copy of any other value."""
    if is_estimator(value) and has_adapter(value):
        return adapter_of(value).clone(value)
    try:
        return base.clone(value, safe=False)
    except RuntimeError:  # scikit-learn refuses a model whose `get_params` returns copies, and whatever holds one.
        if not _holds_adapted_model(value):
            raise

    # scikit-learn has refused a value that holds a model with an adapter, so the value is cloned piece by piece.
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(clone, value))
    return _clone_wrapper(value)


def _clone_wrapper(wrapper: Any) -> Any:
    """Clone an estimator that holds models with adapters, which are taken out and cloned separately.

    scikit-learn still clones the wrapper itself, so that its metadata requests and output settings are kept.
    """
    params = wrapper.get_params(deep=False)
    adapted_params = {name: value for name, value in params.items() if _holds_adapted_model(value)}

    emptied_wrapper = copy.copy(wrapper)
    for name in adapted_params:
        vars(emptied_wrapper)[name] = ()  # This is only a placeholder, which the parameter's clone replaces below.
    wrapper_clone = base.clone(emptied_wrapper)
    vars(wrapper_clone).update(clone(adapted_params))
    return wrapper_clone


def _holds_adapted_model(value: Any) -> bool:
    """Tell whether a value is, or holds at any depth, a model that has an adapter."""
    if isinstance(value, dict):
        return any(map(_holds_adapted_model, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_adapted_model, value))
    if not is_estimator(value):
        return False
    return has_adapter(value) or _holds_adapted_model(value.get_params(deep=False))
