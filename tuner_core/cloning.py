"""Copy an estimator without its fit, as scikit-learn's `clone` does, and CatBoost's models too."""

import copy
import weakref
from typing import Any

from sklearn import base

from tuner_core.values import comes_from, is_estimator


def clone(value: Any) -> Any:
    """Return an unfitted copy of an estimator, or a deep copy of any other value.

    scikit-learn refuses a CatBoost model that has a list such as `cat_features`, since its `get_params` makes copies.
    """
    if comes_from(value, "catboost") and is_estimator(value):
        return _clone_catboost(value)
    try:
        return base.clone(value, safe=False)
    except RuntimeError:
        if not _holds_catboost(value):
            raise
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(clone, value))
    # scikit-learn still copies the wrapper itself, so that its requests and output settings are kept.
    held = {name: part for name, part in value.get_params(deep=False).items() if _holds_catboost(part)}
    emptied = copy.copy(value)
    vars(emptied).update(dict.fromkeys(held, ()))
    twin = base.clone(emptied)
    vars(twin).update(clone(held))
    return twin


def _clone_catboost(model: Any) -> Any:
    twin = type(model)(**model.get_params())
    # Meta-estimators clone their models while they fit. The reference is weak so that a fit is freed at once.
    reference = weakref.ref(twin)
    twin.__sklearn_clone__ = lambda: _clone_catboost(reference())
    return twin


def _holds_catboost(value: Any) -> bool:
    if isinstance(value, dict):
        return _holds_catboost(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_catboost, value))
    return is_estimator(value) and (comes_from(value, "catboost") or _holds_catboost(value.get_params(deep=False)))
