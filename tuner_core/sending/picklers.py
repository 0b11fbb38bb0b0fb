"""Picklers that keep what a plain pickle would lose, and that refer to the user's code by number."""

import dataclasses
import functools
import io
import marshal
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from tuner_core.basics.own_code import is_own_or_script, own_modules

CachedFunction = type(functools.cache(len))  # The standard library has no public name for this class.

# A pickle refers to these by their index here, and so each process uses its own.
_SINGLETONS = (
    np.nan,
    random.seed.__self__,  # type: ignore[attr-defined]
    np.random.rand.__self__,  # type: ignore[attr-defined]
    dataclasses.MISSING,
)
_SINGLETON_INDEX_BY_ID = {id(value): index for index, value in enumerate(_SINGLETONS)}


class PickledValue(NamedTuple):
    """A pickle, and the arrays that were left out of it so as not to copy them."""

    data: Any
    buffers: Sequence[Any]


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the identity of `np.nan`, the global generators and sentinels, of which a pickle would make copies.

    In an array of objects, a dict finds NaN by identity alone. A copy of a generator would miss each fit's seed. A
    sentinel is a plain `object()` in one of the user's modules, which code tests for with `is`.

    If `buffers` is a list, arrays are added to it instead of being copied into the file.
    """

    def __init__(self, file: Any, buffers: list[pickle.PickleBuffer] | None = None) -> None:
        buffer_callback = None if buffers is None else buffers.append
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)
        # cloudpickle would give the script's functions new globals in each pickle, which belong to no module. This
        # entry makes it use those of `__main__` in the process that loads the pickle.
        self.globals_ref[id(_script_globals())] = _ScriptGlobals()

    def persistent_id(self, value: Any) -> int | None:
        """Return the index of a value among the singletons, or None if it is not one."""
        return _SINGLETON_INDEX_BY_ID.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        """Return how to rebuild the values that cloudpickle would refuse or alter."""
        kind = type(value)
        if kind is CodeType:  # This keeps the name of the file that the code comes from, for tracebacks.
            return marshal.loads, (marshal.dumps(value),)
        if kind is object:
            module_and_name = _find_sentinel(value)
            if module_and_name is not None:
                return _member, module_and_name
        if kind is functools.cached_property:  # It holds a lock.
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if kind is CachedFunction and value.__module__ == "__main__":  # A worker wouldn't find it by its name.
            return _cached, (value.__wrapped__, value.cache_parameters())

        try:
            return super().reducer_override(value)
        except NameError:  # From Python 3.14, annotations may name what only a type checker imports.
            return super().reducer_override(_without_annotations(value))


class Unpickler(pickle.Unpickler):
    """Loads the pickles of this module, given the code that their numbers stand for."""

    def __init__(self, data: Any, buffers: Iterable[Any] = (), code: Sequence[Any] = ()) -> None:
        super().__init__(io.BytesIO(data), buffers=buffers)
        self._code = code

    def persistent_load(self, index: int) -> Any:
        """Return this process's own instance of a singleton."""
        return _SINGLETONS[index]

    def find_class(self, module: str, name: str) -> Any:
        """Return a function or class by its name. In place of `_numbered`, return a look-up in the job's code."""
        if module == __name__ and name == _numbered.__name__:
            return self._code.__getitem__
        return super().find_class(module, name)


class UserCode:
    """The user's functions, classes and modules that a job holds. Driver and worker number them alike.

    They are sent once, with the job. A task that needs one of them then carries only its number, and an exception that
    comes back is of the user's own class.
    """

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self.items = list(items)
        self._numbers = {id(item): number for number, item in enumerate(self.items)}

    def collect(self, value: Any) -> PickledValue:
        """Return a value's pickle, and add the user's code that it holds to `items`."""
        file = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        _CollectingPickler(file, buffers, self._add).dump(value)
        return PickledValue(pickle.PickleBuffer(file.getvalue()), buffers)

    def pickled(self) -> PickledValue:
        """Return a pickle of `items`. It holds the script's code whole, and that of modules by name."""
        file = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        Pickler(file, buffers).dump(self.items)
        return PickledValue(pickle.PickleBuffer(file.getvalue()), buffers)

    def dumps(self, value: Any, holds_rows: bool = False) -> bytes:
        """Return a value's pickle, in which `items` appear by number.

        To keep the identity of NaN takes time, so it is done only for a value that `holds_rows` of data.
        """
        file = io.BytesIO()
        pickler = _RowsPickler(file) if holds_rows else _TaskPickler(file)
        pickler.numbers = self._numbers
        pickler.dump(value)
        return file.getvalue()

    def loads(self, data: Any, buffers: Iterable[Any] = ()) -> Any:
        """Return the value in a pickle that `collect` or `dumps` made."""
        return Unpickler(data, buffers, self.items).load()

    def _add(self, value: Any) -> int:
        """Add a value to `items` unless it is there, and return its number."""
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.items)
            self.items.append(value)
        return self._numbers[id(value)]


def own_module_of(value: Any) -> str | None:
    """Return the name of the user's module that a function, class or module belongs to, or None for anything else."""
    kind = type(value)  # A proxy may fail on `isinstance`.
    if issubclass(kind, ModuleType):
        name = value.__name__
    elif issubclass(kind, FunctionType | CachedFunction | type):
        name = getattr(value, "__module__", None)
    else:
        return None
    return name if is_own_or_script(name) else None


class _CollectingPickler(Pickler):
    """Replaces the user's code by numbers, which it gets from `add`."""

    def __init__(self, file: Any, buffers: list[pickle.PickleBuffer], add: Callable[[Any], int]) -> None:
        super().__init__(file, buffers)
        self._add = add

    def reducer_override(self, value: Any) -> Any:
        if own_module_of(value) or type(value) is object:  # A sentinel gets a number too, to keep its identity.
            return _numbered, (self._add(value),)
        return super().reducer_override(value)


class _TaskPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a task or an outcome. It replaces by numbers only the code that was sent with the job."""

    numbers: dict[int, int]  # The key is the id of the function, class or module.

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.numbers:
            return _numbered, (self.numbers[id(value)],)
        return super().reducer_override(value)


class _RowsPickler(_TaskPickler):
    """Also keeps the identity of NaN and the other singletons."""

    persistent_id = Pickler.persistent_id


class _ScriptGlobals:
    """Unpickles as the globals of `__main__`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _script_globals, ()


def _script_globals() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _find_sentinel(sentinel: object) -> tuple[str, str] | None:
    """Return the module that made a sentinel, and its name there, or None if no module of the user's holds it."""
    # `sys.modules` lists a module after those that it imports, so the first module to hold the sentinel has made it.
    for module_name, module in own_modules().items():
        for name, value in vars(module).items():
            if value is sentinel:
                return module_name, name
    return None


def _member(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _without_annotations(function: FunctionType) -> FunctionType:
    duplicate = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    duplicate.__kwdefaults__ = function.__kwdefaults__
    duplicate.__qualname__ = function.__qualname__
    vars(duplicate).update(vars(function))
    return duplicate


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _numbered(number: int) -> Any:
    """Mark the place in a pickle where a number stands for the user's code. `Unpickler` replaces this function."""
    raise pickle.UnpicklingError("This pickle can be loaded only beside the job that it belongs to.")
