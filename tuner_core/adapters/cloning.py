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
    except RuntimeError:  # scikit-learn refuses a model whose `get_params` returns copies
        if not _holds_adapted_model(value):
            raise
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(clone, value))
    # scikit-learn still copies the wrapper itself, so that its requests and output settings are kept.
    held = {name: part for name, part in value.get_params(deep=False).items() if _holds_adapted_model(part)}
    emptied = copy.copy(value)
    vars(emptied).update(dict.fromkeys(held, ()))
    twin = base.clone(emptied)
    vars(twin).update(clone(held))
    return twin


def _holds_adapted_model(value: Any) -> bool:
    if isinstance(value, dict):
        return _holds_adapted_model(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_adapted_model, value))
    return is_estimator(value) and (has_adapter(value) or _holds_adapted_model(value.get_params(deep=False)))
