"""Tell whether a function would use `sample_weight`, without calling it."""

import dis
import inspect
import itertools
from functools import lru_cache
from types import CodeType
from typing import Any

from tuner_core.basics.values import signature_of


def names_weights(function: Any) -> bool:
    """Tell whether a function has a parameter called `sample_weight`."""
    return "sample_weight" in signature_of(function).parameters


def takes_weights(function: Any) -> bool:
    """Tell whether a function names `sample_weight`, or has `**kwargs` that don't just swallow it."""
    parameters = signature_of(function).parameters
    if "sample_weight" in parameters:
        return True
    keywords = next((name for name, one in parameters.items() if one.kind is one.VAR_KEYWORD), None)
    if keywords is None:
        return False
    if str(getattr(function, "__module__", "")).startswith(("sklearn.", "tuner_core.")):
        return True  # these pass them on in many ways, and drop none
    function = getattr(function, "func", function)  # within a partial
    code = getattr(inspect.unwrap(function if inspect.isroutine(function) else function.__call__), "__code__", None)
    return code is not None and _passes_on(code, keywords)


def fit_takes_weights(model: Any) -> bool:
    """Tell whether a model's `fit` takes weights, and so do the inherited ones that it may leave them to."""
    if names_weights(model.fit):
        return True
    fits = [model.fit, *(vars(cls)["fit"] for cls in type(model).__mro__ if inspect.isfunction(vars(cls).get("fit")))]
    for fit in fits:
        if not takes_weights(fit):
            return False
        if names_weights(fit):
            break
    return True


@lru_cache(256)
def _passes_on(code: CodeType, keywords: str) -> bool:
    """Tell whether code looks for "sample_weight", or does more with its `keywords` than look up other names."""
    if "sample_weight" in code.co_consts:
        return True
    for load, use in itertools.pairwise(dis.get_instructions(code)):
        loaded = load.argval if isinstance(load.argval, tuple) else (load.argval,)  # one step may load two
        looks_up = use.argval in ("get", "pop") or use.opname in ("LOAD_CONST", "CONTAINS_OP")
        if load.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and keywords in loaded and not looks_up:
            return True
    return any(_passes_on(inner, keywords) for inner in code.co_consts if isinstance(inner, CodeType))
