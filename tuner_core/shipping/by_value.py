"""Pickle the user's code itself, with the values that it reads, so that a worker needs none of their files.

cloudpickle does most of this. But it gives functions globals of their own, apart from any module, and sends a module
either whole or not at all. Here a function keeps its module, which brings the members that some code mentions.
"""

import importlib.util
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from tuner_core.fingerprints.mentions import mentions
from tuner_core.shipping.own_code import is_own, is_own_or_script, lies_in_own_folder
from tuner_core.shipping.picklers import Cached, Code, Pickle, Pickler, Unpickler, home_of
from tuner_core.shipping.stand_ins import describe, stand_in

_registering = threading.Lock()


def dump(items: Sequence[Any]) -> Pickle:
    """Return a pickle of some functions, classes and modules, followed by the members of their modules."""
    pickler = _ByValue()
    pickler.dump(list(items))
    while members := pickler.unsent_members():
        pickler.dump(members)
    pickler.dump([])
    return pickler.result()


def load(pickled: Pickle) -> list[Any]:
    """Return the items, and put their modules in `sys.modules`."""
    unpickler = Unpickler(*pickled)
    items: list[Any] = unpickler.load()
    while members := unpickler.load():
        for module, name, value in members:
            setattr(module, name, value)
    return items


class _ByValue(Pickler):
    """Notes, as it goes, what the code that it pickles may ask of a module."""

    def __init__(self) -> None:
        super().__init__()
        self._homes: set[str] = set()  # modules that some code comes from
        self._held: set[str] = set()  # modules that some code holds or imports, and may ask for an attribute
        self._whole: set[str] = set()  # modules of which some code may read any member
        self._home = cache(_Home)  # one object for each module, so that it is pickled once
        self._attributes = {"__getattr__", "__all__"}
        self._globals: set[tuple[str, str]] = set()
        self._code: set[int] = set()
        self._sent: set[tuple[str, str]] = set()

    def unsent_members(self) -> list[tuple["_Home", str, Any]]:
        """Return the members that are needed and haven't been dumped, each with its module."""
        members = []
        for module in sorted(self._homes | self._held):
            for name, value in {"__name__": module, **vars(sys.modules[module])}.items():
                if (module, name) not in self._sent and self._is_needed(module, name, value):
                    self._sent.add((module, name))
                    members.append((self._home(module), name, value))
        return members

    def _is_needed(self, module: str, name: str, value: Any) -> bool:
        if name == "__name__" or id(value) in self._code or (module, name) in self._globals:
            return True
        if name.startswith("__") and name not in ("__getattr__", "__all__", "__version__"):
            return False
        if module in self._held and name in self._attributes:
            return True
        return module in self._whole and _can_be_sent(value)  # it may well be of no use

    def reducer_override(self, value: Any) -> Any:
        if type(value) is cached_property:  # it holds a lock
            return cached_property, (value.func,), {"attrname": value.attrname}
        if not (home := home_of(value)):
            return self._bound_to_its_module(value, super().reducer_override(value))
        if isinstance(value, ModuleType):
            self._held.add(home)
            return self._home(home).__reduce__()
        self._homes.add(home)
        self._code.add(id(value))
        if isinstance(value, Cached):
            return _cached, (value.__wrapped__, value.cache_parameters())
        with _by_value(sys.modules[home]):
            reduced = super().reducer_override(value)
        return _untracked(reduced) if isinstance(value, type) else self._bound_to_its_module(value, reduced)

    def _bound_to_its_module(self, value: Any, reduced: Any) -> Any:
        """Return how to pickle a function so that its globals are its module's, if that is the user's."""
        if type(value) is not FunctionType or reduced is NotImplemented:
            return reduced
        module = value.__globals__.get("__name__", "")
        if not is_own_or_script(module):
            return reduced
        self._note_mentions(value, module)
        if vars(sys.modules[module]) is not value.__globals__:  # it has been imported afresh since
            return reduced
        self._homes.add(module)
        make, arguments, *rest = reduced
        return make, tuple(_Globals(self._home(module)) if type(one) is dict else one for one in arguments), *rest

    def _note_mentions(self, function: FunctionType, module: str) -> None:
        found = mentions(function.__code__, function.__globals__.get("__package__"))
        self._attributes |= found.attributes | found.texts
        self._globals |= {(module, name) for name in found.names}
        imported = set(filter(_import_if_own, found.modules))
        if found.loads_any_module:
            imported |= set(filter(is_own, found.texts))
        self._held |= imported
        if found.names & {"getattr", "vars"}:
            self._whole |= imported
        if found.reads_any_global and module == "__main__":  # a notebook always holds something that can't be sent
            self._whole.add(module)
        elif found.reads_any_global:
            self._globals |= {(module, name) for name in function.__globals__ if not name.startswith("__")}
        handed_on = (function.__globals__.get(name) for name in found.handed_on)
        self._whole |= {one.__name__ for one in handed_on if type(one) is ModuleType}


class _Home:
    """Unpickles as a module's stand-in."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return stand_in, (describe(self._name),)


class _Globals:
    """Unpickles as the globals of a module's stand-in."""

    def __init__(self, home: _Home) -> None:
        self._home = home

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (self._home,)


def _can_be_sent(value: Any) -> bool:
    with suppress(Exception):
        return bool(Code().collect(value))
    return False


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _untracked(reduced: Any) -> Any:
    """Drop the id by which cloudpickle would reuse a worker's class of an earlier search, with what fits left in it."""
    if reduced is NotImplemented:
        return reduced
    make, arguments, *rest = reduced
    is_id = re.compile("[0-9a-f]{32}").fullmatch
    return make, tuple(None if isinstance(one, str) and is_id(one) else one for one in arguments), *rest


@contextmanager
def _by_value(module: ModuleType) -> Iterator[None]:
    """Register a module with cloudpickle for a moment only, since that affects every pickle of the process."""
    with _registering:
        is_new = module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            if is_new:
                cloudpickle.unregister_pickle_by_value(module)


def _import_if_own(name: str) -> bool:
    """Tell whether a module that some function imports is the user's. If so, see that it is there to be sent."""
    if name not in sys.modules:
        with suppress(Exception):  # the fit will meet the same error, if it gets that far
            spec = importlib.util.find_spec(name.partition(".")[0])
            if spec and lies_in_own_folder(name, spec.submodule_search_locations or filter(None, [spec.origin])):
                importlib.import_module(name)
    return is_own(name)
