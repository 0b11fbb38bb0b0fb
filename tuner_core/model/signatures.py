"""Tell whether a function would use `sample_weight`, without calling it.

A function with `**kwargs` accepts weights, but may drop them silently. So its bytecode is read to see whether the
keywords go anywhere.
"""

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
    kwargs_name = None
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            kwargs_name = name
    if kwargs_name is None:
        return False

    module = str(getattr(function, "__module__", ""))
    if module.startswith(("sklearn.", "tuner_core.")):
        return True  # These pass their keywords on by many means, and drop none.
    code = _code_of(function)
    return code is not None and _may_use_weights(code, kwargs_name)


def fit_takes_weights(model: Any) -> bool:
    """Tell whether a model's `fit` takes weights.

    A `fit` with `**kwargs` may hand the weights to the `fit` of a base class. So each `fit` along the chain of base
    classes must take them, up to the first that names `sample_weight`.
    """
    if names_weights(model.fit):
        return True

    fit_methods = [model.fit]
    for cls in type(model).__mro__:
        method = vars(cls).get("fit")
        if inspect.isfunction(method):
            fit_methods.append(method)

    for method in fit_methods:
        if not takes_weights(method):
            return False
        if names_weights(method):
            break
    return True


def _code_of(function: Any) -> CodeType | None:
    """Return the code behind a function, a partial or a callable object, within any decorators."""
    function = getattr(function, "func", function)
    if not inspect.isroutine(function):
        function = function.__call__
    return getattr(inspect.unwrap(function), "__code__", None)


@lru_cache(256)
def _may_use_weights(code: CodeType, kwargs_name: str) -> bool:
    """Tell whether code looks for "sample_weight", or does more with its `**kwargs` than look up other names."""
    if "sample_weight" in code.co_consts:
        return True

    for instruction, following in itertools.pairwise(dis.get_instructions(code)):
        if _loads_variable(instruction, kwargs_name) and not _is_lookup(following):
            return True

    for constant in code.co_consts:
        if isinstance(constant, CodeType) and _may_use_weights(constant, kwargs_name):  # It is an inner function.
            return True
    return False


def _loads_variable(instruction: dis.Instruction, name: str) -> bool:
    if not instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
        return False
    if isinstance(instruction.argval, tuple):  # One instruction may load two variables.
        return name in instruction.argval
    return bool(instruction.argval == name)


def _is_lookup(instruction: dis.Instruction) -> bool:
    """Tell whether an instruction that follows the load of a dict belongs to `.get`, `.pop`, `["name"]` or `in`."""
    return instruction.argval in ("get", "pop") or instruction.opname in ("LOAD_CONST", "CONTAINS_OP")
