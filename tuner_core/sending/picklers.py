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

Cached = type(functools.cache(len))


class PickledValue(NamedTuple):
    """A pickle, and the arrays that were left out of it so as not to copy them."""

    data: Any
    buffers: Sequence[Any]


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps `np.nan`, the global generators and a module's markers themselves, where a pickle would make copies.

    Among objects, a dict finds NaN by identity alone. A copy of a generator would miss each fit's seed.
    """

    def __init__(self, file: Any, buffers: list[pickle.PickleBuffer] | None = None) -> None:
        super().__init__(file, protocol=5, buffer_callback=None if buffers is None else buffers.append)
        # Otherwise the script's functions would have other globals in each pickle, and no module to be found in.
        self.globals_ref[id(_script_globals())] = _ScriptGlobals()

    def persistent_id(self, value: Any) -> int | None:
        """Return a number for NaN or a generator."""
        return _PLACES.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        """Refer to a marker by its name, and keep the name of the file that code comes from, for tracebacks."""
        if type(value) is CodeType:
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is object and (address := _address_of(value)):
            return _member, address
        if type(value) is functools.cached_property:  # it holds a lock
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if type(value) is Cached and value.__module__ == "__main__":  # by its name, it wouldn't be found
            return _cached, (value.__wrapped__, value.cache_parameters())
        try:
            return super().reducer_override(value)
        except NameError:  # from Python 3.14, annotations may name what only a type checker imports
            return super().reducer_override(_without_annotations(value))


class Unpickler(pickle.Unpickler):
    """Loads the pickles of this module, given the code that their numbers stand for."""

    def __init__(self, data: Any, buffers: Iterable[Any] = (), code: Sequence[Any] = ()) -> None:
        super().__init__(io.BytesIO(data), buffers=buffers)
        self._code = code

    def persistent_load(self, place: int) -> Any:
        """Return this process's own value."""
        return _KEPT[place]

    def find_class(self, module: str, name: str) -> Any:
        """Return a function or class by its name."""
        if (module, name) == (__name__, _numbered.__name__):
            return self._code.__getitem__
        return super().find_class(module, name)


class UserCode:
    """The user's functions, classes and modules that a job holds. Driver and worker number them alike.

    They are sent once, with the job. A task then costs no more for naming one, and an exception that comes back is of
    the user's own class.
    """

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self.items = list(items)
        self._numbers = {id(item): number for number, item in enumerate(self.items)}

    def collect(self, value: Any) -> PickledValue:
        """Return a value's pickle, and add to this list the code that it holds."""
        file = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        _Numbering(file, buffers, self._add).dump(value)
        return PickledValue(pickle.PickleBuffer(file.getvalue()), buffers)

    def pickled(self) -> PickledValue:
        """Return the list itself: the script's code whole, and that of modules by name."""
        file = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        Pickler(file, buffers).dump(self.items)
        return PickledValue(pickle.PickleBuffer(file.getvalue()), buffers)

    def dumps(self, value: Any, holds_rows: bool = False) -> bytes:
        """Return a value's pickle. To look for NaN takes time, and is needed only among rows."""
        pickler = (_ReferringInRows if holds_rows else _Referring)(file := io.BytesIO())
        pickler.numbers = self._numbers
        pickler.dump(value)
        return file.getvalue()

    def loads(self, data: Any, buffers: Iterable[Any] = ()) -> Any:
        """Return the value in a pickle."""
        return Unpickler(data, buffers, self.items).load()

    def _add(self, value: Any) -> int:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.items)
            self.items.append(value)
        return self._numbers[id(value)]


def home_of(value: Any) -> str | None:
    """Return the name of the user's module that a function, class or module belongs to, or None for anything else."""
    kind = type(value)  # a proxy may fail on `isinstance`
    if issubclass(kind, ModuleType):
        name = value.__name__
    elif issubclass(kind, FunctionType | Cached | type):
        name = getattr(value, "__module__", None)
    else:
        return None
    return name if is_own_or_script(name) else None


class _Numbering(Pickler):
    def __init__(self, file: Any, buffers: list[pickle.PickleBuffer], add: Callable[[Any], int]) -> None:
        super().__init__(file, buffers)
        self._add = add

    def reducer_override(self, value: Any) -> Any:
        if home_of(value) or type(value) is object:  # a marker is known by its identity
            return _numbered, (self._add(value),)
        return super().reducer_override(value)


class _Referring(cloudpickle.Pickler):  # type: ignore[misc]
    numbers: dict[int, int]

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.numbers:
            return _numbered, (self.numbers[id(value)],)
        return super().reducer_override(value)


class _ReferringInRows(_Referring):
    persistent_id = Pickler.persistent_id


class _ScriptGlobals:
    """Unpickles as the globals of `__main__`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _script_globals, ()


def _script_globals() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _address_of(marker: object) -> tuple[str, str] | None:
    """Return the module that made a marker, and its name there. Python lists a module after those that it imports."""
    for module_name, module in own_modules().items():
        for name, value in vars(module).items():
            if value is marker:
                return module_name, name
    return None


def _member(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _without_annotations(function: FunctionType) -> FunctionType:
    twin = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__qualname__ = function.__qualname__
    vars(twin).update(vars(function))
    return twin


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _numbered(number: int) -> Any:
    raise pickle.UnpicklingError("This pickle can be loaded only beside the job that it belongs to.")


_KEPT = np.nan, random.seed.__self__, np.random.rand.__self__, dataclasses.MISSING  # type: ignore[attr-defined]
_PLACES = {id(value): place for place, value in enumerate(_KEPT)}
