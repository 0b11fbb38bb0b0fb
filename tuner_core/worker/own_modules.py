"""Make a worker's copies of the user's own modules agree with the driver's.

A worker imports them afresh. So it would miss a value that was set since, as from a command line, and would run a file
that was edited since.
"""

import importlib
import io
import os
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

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
    is_imported_late : bool
        Whether some function imports it only when it runs.
    """

    name: str
    code: dict[str, str]
    values: dict[str, tuple[str, bytes]]
    is_imported_late: bool


def describe_modules(root: Any) -> list[ModuleState]:
    """Return the state of the user's own modules that the code behind `root` reaches."""
    walk = _Walk()
    hash_graph(root, walk)
    return [_describe(name, name in walk.late) for name in sorted(walk.own)]


def adopt_modules(states: Iterable[ModuleState]) -> None:
    """Give this process's modules the driver's values, or refuse if their code is another."""
    for state in states:
        if state.is_imported_late:
            importlib.import_module(state.name)
    for state in states:
        if state.name in sys.modules:  # else the job brought all that it needs of it
            _adopt(state, sys.modules[state.name])


def _describe(name: str, is_imported_late: bool) -> ModuleState:
    state = ModuleState(name, {}, {}, is_imported_late)
    module = sys.modules[name]
    # Code is compared only after an edit, as tools such as pytest change it on import.
    is_edited = os.path.exists(source := module.__file__ or "") and os.path.getmtime(source) > STARTED
    for path, value in _members(module):
        if isinstance(value, FunctionType) and (value.__module__, value.__qualname__) == (name, path):
            if is_edited:
                state.code[path] = outline(value.__code__)
            continue
        with suppress(Exception):  # what can't be sent, such as a connection, each process makes for itself
            cloudpickle.dump(value, file := _SmallFile())
            state.values[path] = outline(value), file.getvalue()
    return state


def _adopt(state: ModuleState, module: ModuleType) -> None:
    own = dict(_members(module))
    for path, digest in state.code.items():
        if isinstance(own.get(path), FunctionType) and outline(own[path].__code__) != digest:
            raise SearchError(
                f"{state.name}.{path} is other code in a worker than in your process, so scores would be wrong. Its "
                'file was edited after you imported it: reload the module, or pass backend="serial".'
            )
    for path, (digest, data) in state.values.items():
        owner, _, name = path.rpartition(".")
        if path not in own or outline(own[path]) != digest:
            with suppress(AttributeError):  # as for the members of an enum
                setattr(getattr(module, owner) if owner else module, name, pickle.loads(data))


def _members(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Yield the functions and values of a module, and of the classes that it defines."""
    for name, value in list(vars(module).items()):
        if isinstance(value, type) and value.__module__ == module.__name__:
            members = {f"{name}.{inner}": member for inner, member in vars(value).items() if not inner.startswith("_")}
            yield from ((path, member) for path, member in members.items() if _is_function_or_value(member))
        elif name.isidentifier() and not name.startswith("__") and _is_function_or_value(value):
            yield name, value


def _is_function_or_value(member: Any) -> bool:
    is_other_code = isinstance(member, type | ModuleType) or hasattr(type(member), "__get__")
    return isinstance(member, FunctionType) or not is_other_code


def _is_own(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if not file or name == "__main__" or name.partition(".")[0] in _LIBRARIES:
        return False
    return not any(folder in file for folder in _LIBRARY_FOLDERS)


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

    def _parts(self, value: Any) -> Iterable[Any]:
        is_table = isinstance(value, np.ndarray | pd.DataFrame | pd.Series)
        return [] if is_table else super()._parts(value)  # a table holds no code, and hashing it takes time

    def _is_known_by_name(self, module: Any) -> bool:
        if isinstance(module, str) and _is_own(module):
            self.own.add(module)
            return False
        return module in sys.modules and module != "__main__"

    def _mentioned(self, function: FunctionType) -> Iterator[Any]:
        yield from super()._mentioned(function)
        for name in filter(_is_own, mentions(function.__code__, function.__globals__.get("__package__")).modules):
            self.late.add(name)
            yield sys.modules[name]
