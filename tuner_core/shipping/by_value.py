"""Pickle the user's code itself, with the values that it reads, so that a worker needs none of their files.

cloudpickle does most of this. But it gives functions globals of their own, apart from any module, and sends a module
either whole or not at all. Here a function keeps its module, which brings the members that some code mentions.
"""

import enum
import importlib.util
import pickle
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache
from pathlib import PurePath
from types import CellType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from tuner_core.fingerprints.mentions import mentions
from tuner_core.shipping.own_code import is_own, is_own_or_script, lies_in_own_folder
from tuner_core.shipping.picklers import Cached, Code, Pickle, Pickler, Unpickler, home_of
from tuner_core.shipping.stand_ins import describe, stand_in
from tuner_core.values import ATOMS

_SETTING_ITEMS = 10_000
_registering = threading.Lock()


def dump(items: Sequence[Any]) -> tuple[Pickle, set[str]]:
    """Return a pickle of some functions, classes and modules with the members that they need, and those modules."""
    pickler = _ByValue()
    pickler.dump(list(items))
    while members := pickler.unsent_members():
        pickler.dump(members)
    pickler.dump([])
    pickler.dump(pickler.registries())
    return pickler.result(), pickler.modules


def load(pickled: Pickle) -> list[Any]:
    """Return the items, and put their modules in `sys.modules`."""
    unpickler = Unpickler(*pickled)
    items: list[Any] = unpickler.load()
    while members := unpickler.load():
        for module, name, value in members:
            setattr(module, name, value)
    for registry, contents in unpickler.load():
        registry.clear()
        (registry.extend if type(registry) is list else registry.update)(contents)
    return items


class _ByValue(Pickler):
    """Notes, as it goes, what the code that it pickles may ask of a module."""

    def __init__(self) -> None:
        super().__init__()
        self._homes: set[str] = set()  # modules that some code comes from, as with `from mine import f`
        self._held: set[str] = set()  # modules that code may ask for an attribute, as with `mine.f`
        self._whole: set[str] = set()  # modules of which it may read any member, as with `getattr(mine, name)`
        self._home = cache(_Home)  # one object for each module, so that it is pickled once
        self._attributes = {"__getattr__", "__all__"}
        self._globals: set[tuple[str, str]] = set()
        self._code: dict[int, Any] = {}
        self._cells: dict[int, CellType] = {}
        self._sent: set[tuple[str, str]] = set()

    @property
    def modules(self) -> set[str]:
        """The user's modules that have been met."""
        return self._homes | self._held

    def registries(self) -> list[tuple[Any, Any]]:
        """Return the containers that a class may add itself to as it is rebuilt, each with its true contents."""
        classes = [one for one in self._code.values() if isinstance(one, type)]
        if not any("__init_subclass__" in vars(one) or issubclass(one, type) for one in classes):
            return []
        values: list[Any] = [vars(sys.modules[module]).get(name) for module, name in self._sent]
        values += [value for one in classes for name, value in vars(one).items() if not name.startswith("__")]
        return [(value, value.copy()) for value in values if type(value) in (list, dict, set)]

    def unsent_members(self) -> list[tuple["_Home", str, Any]]:
        """Return the members that are needed and haven't been dumped, each with its module."""
        members = []
        for module in sorted(self.modules):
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
        if module in self._held and (name in self._attributes or _is_setting(value)):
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
        self._code[id(value)] = value
        _refuse_what_would_change(value)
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
        make, (*arguments, empty_cells), *rest = reduced
        # Functions that share a variable must go on sharing it.
        pairs = zip(value.__closure__ or (), empty_cells or (), strict=True)
        cells = tuple(self._cells.setdefault(id(cell), empty) for cell, empty in pairs) or None
        if vars(sys.modules[module]) is not value.__globals__:  # it has been imported afresh since
            return make, (*arguments, cells), *rest
        self._homes.add(module)
        return make, (*(_Globals(self._home(module)) if type(one) is dict else one for one in arguments), cells), *rest

    def _note_mentions(self, function: FunctionType, module: str) -> None:
        found = mentions(function.__code__, function.__globals__.get("__package__"))
        if "__subclasses__" in found.attributes:
            raise pickle.PicklingError(f"{function.__qualname__} looks for subclasses")
        if found.attributes & {"eval", "query", "modules"}:  # pandas' texts, or `sys.modules`, may name any setting
            self._held.add(module)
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


def _refuse_what_would_change(value: Any) -> None:
    """Refuse an enum that is more than names and values, which is all that cloudpickle rebuilds."""
    if issubclass(type(value), enum.EnumType):
        has_attributes = any(not name.startswith("_") for member in value for name in vars(member))
        is_made_otherwise = any(home_of(vars(value).get(name)) for name in ("__init__", "_new_member_"))
        if has_attributes or is_made_otherwise or len(value.__members__) > len(value) or issubclass(value, enum.Flag):
            raise pickle.PicklingError(f"the enum {value.__name__} has aliases, flags or attributes")


def _is_setting(value: Any) -> bool:
    """Tell whether a value is small, plain data. Code may read that by a computed name, so it is always sent."""
    if type(value) in (list, tuple, set, frozenset, dict):
        return len(value) <= _SETTING_ITEMS and all(map(_is_setting, value.items() if type(value) is dict else value))
    if type(value) is np.ndarray:
        return value.size <= _SETTING_ITEMS and value.dtype != object
    return type(value) in ATOMS or issubclass(type(value), np.generic | PurePath)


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
