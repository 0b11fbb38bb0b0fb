"""Break any value, code included, into the simpler values that define it.

Pickles won't do: they differ with memory order and aliasing, and name code without describing it.
"""

import copyreg
import dis
import io
import itertools
import logging
import os
import pickle
import random
import sys
import threading
import types
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from sklearn.utils import check_random_state

from tuner_core.basics.own_code import namespace_of
from tuner_core.basics.values import as_text
from tuner_core.fingerprints.mentions import mentions
from tuner_core.fingerprints.packages import Packages
from tuner_core.fingerprints.tables import table_parts

_IMMUTABLE_TYPE = 1 << 8  # the flag of a compiled class
_LAZY_IMPORT: Any = getattr(types, "LazyImportType", None)  # from Python 3.15
_LOCKS = type(threading.Lock()), type(threading.RLock())
_NO_CONTENT = (*_LOCKS, logging.LoggerAdapter, GetSetDescriptorType, MemberDescriptorType)
_GLOBAL_GENERATORS = check_random_state(None), random.random.__self__  # type: ignore[attr-defined]
# Python's own entries in a class or module. They tell where it was written, or appear as it is used.
_BOOKKEEPING = frozenset(
    "__annotate__ __annotate_func__ __annotations__ __annotations_cache__ __builtins__ __cached__ __doc__ __file__ "  # noqa: SIM905
    "__firstlineno__ __loader__ __module__ __path__ __slotnames__ __spec__ __warningregistry__ _abc_impl".split()
)


class Outline:
    """Breaks values down far enough to tell them apart within one process. It reads no files."""

    def __call__(self, value: Any) -> Iterable[Any]:
        """Return the parts of `value`."""
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *value]
        if kind in (dict, MappingProxyType):
            return [kind.__name__, list(value), list(value.values())]
        try:
            if kind in (set, frozenset):
                return [kind.__name__, *sorted(value, key=as_text)]  # cycles are entered in the same order each time
            return [kind, *self._parts(value)]
        except Exception:
            return [kind, self._unknown(value)]

    def _parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, ModuleType):
            return self._module_parts(value)
        if isinstance(value, CodeType):
            return _code_parts(value)
        if (parts := table_parts(value)) is not None or (parts := _unpicklable_parts(value)) is not None:
            return parts
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if not isinstance(reduced, str):
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if not hasattr(value, "__wrapped__"):
            pickle.dumps(value)  # this fails unless the name leads back to the value
        module = getattr(value, "__module__", None) or ""
        return reduced, None if self._is_known_by_name(module) else getattr(value, "__dict__", None), module

    def _class_parts(self, cls: type) -> Iterator[Any]:
        yield cls.__qualname__
        if (self._is_known_by_name(cls.__module__) and _is_importable(cls)) or cls.__flags__ & _IMMUTABLE_TYPE:
            yield cls.__module__
        else:
            yield from (cls.__bases__, _members(vars(cls)))

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        if self._is_known_by_name(function.__module__) and _is_importable(function):
            yield from (function.__module__, function.__qualname__)
            return
        yield from (function.__name__, function.__code__, function.__defaults__, function.__kwdefaults__)
        yield vars(function)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                yield name, cell.cell_contents
        module = function.__globals__.get("__name__", "")
        if self._is_known_by_name(module) and namespace_of(module) is function.__globals__:
            yield module
        else:
            yield from self._mentioned(function)

    def _mentioned(self, function: FunctionType) -> Iterator[Any]:
        scope = function.__globals__
        used = mentions(function.__code__)
        for name, value in _members({name: scope[name] for name in used.globals if name in scope}).items():
            yield name, self._as_used(value, used.names)

    def _as_used(self, value: Any, names: frozenset[str], outer: tuple[Any, ...] = ()) -> Any:
        """Return of the user's module only the members that some code names. Others may differ in each process."""
        if type(value) is _LAZY_IMPORT:
            value = value.resolve()
        if type(value) is not ModuleType:
            return value
        if value in outer or self._is_known_by_name(value.__name__):
            return value.__name__
        members = _members(vars(value))
        return {name: self._as_used(members[name], names, (*outer, value)) for name in members if name in names}

    def _module_parts(self, module: ModuleType) -> Iterator[Any]:
        yield module.__name__
        if not self._is_known_by_name(module.__name__):
            yield _members(vars(module))

    def _is_known_by_name(self, module: Any) -> bool:
        """Tell whether the name of something in a module says all that is needed about it."""
        return module in sys.modules

    def _unknown(self, value: Any) -> Any:
        """Stand for a value that can't be looked into."""
        return id(value)


class Detail(Outline):
    """Breaks values down far enough to compare them with those of another process, whose code may differ.

    Attributes
    ----------
    modules : set of str
        The modules that the values came from or import. Their files must be compared too.
    """

    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self.modules: set[str] = set()

    def _mentioned(self, function: FunctionType) -> Iterator[Any]:
        yield from super()._mentioned(function)
        used = mentions(function.__code__)
        if not used.imports:
            return
        # A relative import starts from one of the packages that hold the function.
        package = function.__globals__.get("__package__") or ""
        holders = itertools.accumulate(package.split("."), "{}.{}".format)
        for name in sorted(filter(None, {*used.imports, *holders})):
            if not self._is_known_by_name(name):
                yield self._as_used(sys.modules.get(name), used.names)

    def _is_known_by_name(self, module: Any) -> bool:
        if not isinstance(module, str):
            return False
        self.modules.add(module)
        return self._packages.is_library(module)

    def _unknown(self, value: Any) -> Any:
        return uuid.uuid4().hex  # equal to nothing, as it may have changed


def _code_parts(code: CodeType) -> list[Any]:
    """Return what some code does, but not where it was written."""
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    if "__firstlineno__" not in code.co_names:
        return [signature, names, code.co_exceptiontable, code.co_code, code.co_consts]
    # From Python 3.13, the body of a class has its line number among its constants.
    pairs = itertools.pairwise(dis.get_instructions(code))
    steps = [(step.opname, step.argval) for step, following in pairs if following.argval != "__firstlineno__"]
    return [signature, names, code.co_exceptiontable, steps]


def _unpicklable_parts(value: Any) -> list[Any] | None:
    """Return the parts of the common objects that pickle refuses or describes badly, else None."""
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, Enum):
        return [value.name, value.value]
    if isinstance(value, weakref.ref):
        return [value()]
    # The global generators are seeded for each fit, and it is for the probes to tell what the environment changes.
    if isinstance(value, _NO_CONTENT) or any(value is one for one in (*_GLOBAL_GENERATORS, os.environ)):
        return []
    if isinstance(value, io.IOBase) and (value.closed or not value.readable()):  # such as a log
        return [getattr(value, "name", None)]
    return None


def _members(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: namespace[name] for name in sorted(namespace) if name not in _BOOKKEEPING}


def _is_importable(value: Any) -> bool:
    found = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value
