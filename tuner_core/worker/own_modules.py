"""Make a worker's copies of the user's own modules agree with the driver's.

A worker imports them afresh. So it would miss a value that was set since, as from a command line, and would run a file
that was edited since.
"""

import importlib
import inspect
import io
import os
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, cast

import cloudpickle
import numpy as np
import pandas as pd

from tuner_core.errors import SearchError
from tuner_core.fingerprints.digest import outline
from tuner_core.fingerprints.graph import hash_graph
from tuner_core.fingerprints.installed import STARTED
from tuner_core.fingerprints.mentions import mentions
from tuner_core.fingerprints.pieces import Outline

_LIBRARY_FOLDERS = ("site-packages", "dist-packages", sysconfig.get_path("stdlib"))
_LIBRARIES = ("tuner_core", "tuner_plugins", "sklearn")  # even where they are installed as editable
_MAX_BYTES = 2**24


class ModuleState(NamedTuple):
    """One module as the driver has it. Names within a class are dotted.

    Attributes
    ----------
    code : dict
        A digest of each function that it defines, if its file was written during this process.
    values : dict
        A digest and a pickle of each other value.
    unsent : dict
        The type and length of each value that is too large to send, or can't be sent.
    defaults : set of str
        The values that a function holds as a default argument.
    is_imported_late : bool
        Whether some function imports it only when it runs.
    """

    name: str
    code: dict[str, str]
    values: dict[str, tuple[str, bytes]]
    unsent: dict[str, tuple[str, int | None]]
    defaults: set[str]
    is_imported_late: bool


def describe_modules(root: Any) -> list[ModuleState]:
    """Return the state of the user's own modules that the code behind `root` reaches."""
    walk = _Walk()
    hash_graph(root, walk)
    return [_describe(sys.modules[name], name, name in walk.late, walk.defaults) for name in sorted(walk.own)]


def _describe(module: ModuleType, name: str, is_imported_late: bool, defaults: set[int]) -> ModuleState:
    state = ModuleState(name, {}, {}, {}, set(), is_imported_late)
    # Another loader, such as pytest's, changes the code on import.
    is_plain = type(module.__loader__) is SourceFileLoader and os.path.exists(module.__file__ or "")
    is_edited = is_plain and os.path.getmtime(module.__file__ or "") > STARTED
    for path, value in _members(module):
        if function := _defined_as(value, name, path):
            if is_edited:
                state.code[path] = outline(function.__code__)
        elif not _is_special(path, value):
            if id(value) in defaults:
                state.defaults.add(path)
            try:
                _Sender(file := _SmallFile()).dump(value)
                state.values[path] = outline(value), file.getvalue()
            except Exception:
                state.unsent[path] = _type_and_length(value)
    return state


def adopt_modules(states: Sequence[ModuleState]) -> None:
    """Give this process's modules the driver's values, or refuse if their code is another.

    It is all values or none. A flag that says "loaded" must not arrive without the table or connection that it is for.
    """
    for state in states:
        if state.is_imported_late:
            importlib.import_module(state.name)
    # Of a module that wasn't imported here, the job brought all that it needs.
    members = {state.name: dict(_members(sys.modules[state.name])) for state in states if state.name in sys.modules}
    states = [state for state in states if state.name in members]
    for state in states:
        _refuse_other_code(state, members[state.name])
    changes = []
    for state in states:
        own = members[state.name]
        if any(_type_and_length(own.get(path)) != theirs for path, theirs in state.unsent.items()):
            return
        for path, (digest, data) in state.values.items():
            if path not in own or outline(own[path]) != digest:
                with suppress(Exception):  # not all that can be pickled can be loaded
                    held = own.get(path) if path in state.defaults else None
                    changes.append((sys.modules[state.name], path, held, pickle.loads(data)))
    for change in changes:
        _set(*change)


def _refuse_other_code(state: ModuleState, own: Mapping[str, Any]) -> None:
    for path, digest in state.code.items():
        function = _defined_as(own.get(path), state.name, path)
        if function and outline(function.__code__) != digest:
            raise SearchError(
                f"{state.name}.{path} is other code in a worker than in your process, so scores would be wrong. Its "
                'file was edited after you imported it: reload the module, or pass backend="serial".'
            )


def _set(module: ModuleType, path: str, old: Any, new: Any) -> None:
    """Change in place the `old` container that a default argument holds too. Replace any other value."""
    owner, _, name = path.rpartition(".")
    if type(old) is type(new) and isinstance(old, list):
        old[:] = new
    elif type(old) is type(new) and isinstance(old, dict | set):
        old.clear()
        old.update(new)
    else:
        with suppress(AttributeError):  # as for the members of an enum
            setattr(getattr(module, owner) if owner else module, name, new)


def _members(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Yield what a module holds, and in place of each class that it defines, what that holds."""
    for name, value in list(vars(module).items()):
        if isinstance(value, type) and (value.__module__, value.__name__) == (module.__name__, name):
            yield from ((f"{name}.{inner}", member) for inner, member in vars(value).items())
        else:
            yield name, value


def _defined_as(member: Any, module: str, path: str) -> FunctionType | None:
    """Return the function behind a member, if the module's source defines it under that name."""
    function: Any = member.fget if isinstance(member, property) else member
    if callable(function) or type(function) is classmethod:
        with suppress(Exception):  # a proxy may fail on any attribute
            function = inspect.unwrap(cast(Any, function))
    is_defined = isinstance(function, FunctionType) and (function.__module__, function.__qualname__) == (module, path)
    return function if is_defined else None


def _is_special(path: str, value: Any) -> bool:
    """Tell whether a member is Python's own affair, and not a value that a user would set."""
    name = path.rpartition(".")[2]
    is_descriptor = hasattr(type(value), "__get__") and not isinstance(value, FunctionType | partial)
    return name.startswith("__") or not name.isidentifier() or isinstance(value, ModuleType) or is_descriptor


def _type_and_length(value: Any) -> tuple[str, int | None]:
    return type(value).__name__, len(value) if isinstance(value, dict | list | set) else None


def _is_own(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if not file or name == "__main__" or name.partition(".")[0] in _LIBRARIES:
        return False
    return not any(folder in file for folder in _LIBRARY_FOLDERS)


class _Sender(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: Any) -> None:
        if type(value) is object:
            raise pickle.PicklingError("A marker is known by its identity, which a copy would lose.")


class _SmallFile(io.BytesIO):
    """Refuses a large value before it is copied. That is taken to be data which the module loads for itself."""

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MAX_BYTES:
            raise OverflowError
        return super().write(data)


class _Walk(Outline):
    """Follows the user's own code, and notes the modules that it comes from or imports."""

    def __init__(self) -> None:
        self.own: set[str] = set()
        self.late: set[str] = set()
        self.defaults: set[int] = set()

    def _parts(self, value: Any) -> Iterable[Any]:
        is_table = isinstance(value, np.ndarray | pd.DataFrame | pd.Series)
        return [] if is_table else super()._parts(value)  # a table holds no code, and hashing it takes time

    def _is_known_by_name(self, module: Any) -> bool:
        if isinstance(module, str) and _is_own(module):
            self.own.add(module)
            return False
        return module in sys.modules and module != "__main__"

    def _mentioned(self, function: FunctionType) -> Iterator[Any]:
        self.defaults.update(map(id, (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())))
        yield from super()._mentioned(function)
        for name in filter(_is_own, mentions(function.__code__, function.__globals__.get("__package__")).modules):
            self.late.add(name)
            yield sys.modules[name]
