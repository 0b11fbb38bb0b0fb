"""For code that can't be sent: have a worker import the user's modules, and make them agree with the driver's.

It would otherwise miss a value that was set since, as from a command line, and would run a file that was edited since.
"""

import importlib
import inspect
import marshal
import os
import pickle
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import psutil

from tuner_core.errors import SearchError
from tuner_core.fingerprints.digest import outline
from tuner_core.fingerprints.graph import hash_graph
from tuner_core.fingerprints.installed import STARTED
from tuner_core.fingerprints.mentions import mentions
from tuner_core.fingerprints.pieces import Outline
from tuner_core.shipping.module_values import assigned_by, assigned_name, is_large_table, pickled, sketch
from tuner_core.shipping.own_code import is_own

_BYTECODE_HEADER = 16


class ModuleState(NamedTuple):
    """One module as the driver has it. Names within a class are dotted.

    Attributes
    ----------
    code : dict
        A digest of each function that it defines. A worker may have another file, however old this one is.
    values : dict
        A digest and a pickle of each other value.
    unsent : dict
        A sketch of each value that is too large to send, or can't be sent.
    defaults : set of str
        The values that a function holds as a default argument.
    assigned : list of set
        For each of its functions that a fit may call, the globals and attributes that it assigns.
    is_imported_late : bool
        Whether some function imports it only when it runs.
    """

    name: str
    code: dict[str, str]
    values: dict[str, tuple[str, bytes]]
    unsent: dict[str, str]
    defaults: set[str]
    assigned: list[set[str]]
    is_imported_late: bool


def describe_modules(root: Any) -> list[ModuleState]:
    """Return the state of the user's own modules that the code behind `root` reaches."""
    walk = _Walk()
    hash_graph(root, walk)
    started = min(psutil.Process().create_time(), STARTED)  # in a container, the first can lie in the future
    return [_describe(sys.modules[name], name, walk, started) for name in sorted(walk.own)]


def _describe(module: ModuleType, name: str, walk: "_Walk", started: float) -> ModuleState:
    state = ModuleState(name, {}, {}, {}, set(), walk.assigned[name], name in walk.late)
    # Another loader, such as pytest's, changes the code on import.
    is_plain = type(module.__loader__) is SourceFileLoader and os.path.exists(module.__file__ or "")
    is_edited = is_plain and os.path.getmtime(module.__file__ or "") > started
    if is_edited and _differs_from_its_bytecode(module):
        raise SearchError(
            f"{name} can't be sent as you have it, so scores in workers would be wrong. Its file was edited after you "
            'imported it: reload the module, or pass backend="serial".'
        )
    for path, value in _members(module):
        if _is_proxy(value):
            continue
        if function := _defined_as(value, name, path):
            if is_plain and function.__code__.co_filename == module.__file__:  # generated code may vary
                state.code[path] = outline(function.__code__)
        elif not _is_special(path, value):
            if id(value) in walk.defaults:
                state.defaults.add(path)
            # A large table is mostly data that the module loads for itself, and then it is enough to compare it.
            if not is_large_table(value) or any(assigned_name(path) in names for names in state.assigned):
                with suppress(Exception):
                    state.values[path] = outline(value), pickled(value)
            if path not in state.values:
                state.unsent[path] = sketch(value)
    return state


def _differs_from_its_bytecode(module: ModuleType) -> bool:
    """Tell whether a file's code has changed since its import. This also shows an edit outside its functions."""
    if sys.dont_write_bytecode:  # any bytecode may be older than the import
        return False
    with suppress(OSError, EOFError, ValueError, SyntaxError):
        imported = marshal.loads(Path(vars(module).get("__cached__") or "").read_bytes()[_BYTECODE_HEADER:])
        present = compile(Path(module.__file__ or "").read_bytes(), imported.co_filename, "exec", dont_inherit=True)
        return outline(imported) != outline(present)
    return False


def adopt_modules(states: Sequence[ModuleState]) -> None:
    """Give this process's modules the driver's values, or refuse if they can't be made to agree."""
    for state in states:
        if state.is_imported_late:
            importlib.import_module(state.name)
    # Of a module that wasn't imported here, the job brought all that it needs.
    members = {state.name: dict(_members(sys.modules[state.name])) for state in states if state.name in sys.modules}
    states = [state for state in states if state.name in members]
    for state in states:
        _refuse_other_code(state, members[state.name])
    lost = {state.name: _lost(state, members[state.name]) for state in states}
    for state in states:
        own = members[state.name]
        for path, (digest, data) in state.values.items():
            if (path in own and outline(own[path]) == digest) or _is_flag(path, lost[state.name], state, own):
                continue
            for name, paths in lost.items():
                if paths:  # this value may be all that keeps a worker from opening its own
                    raise _unsendable(name, paths[0])
            try:
                value = pickle.loads(data)
            except Exception as error:
                raise _unsendable(state.name, path) from error
            _set(sys.modules[state.name], path, own.get(path) if path in state.defaults else None, value)


def _lost(state: ModuleState, own: Mapping[str, Any]) -> list[str]:
    """Return the names of what the driver has opened since import, such as a connection. A worker opens its own."""
    paths = [path for path, theirs in state.unsent.items() if sketch(own.get(path)) != theirs]
    for path in paths:
        is_empty = isinstance(own.get(path), dict | list) and not own[path]
        name = f"{assigned_name(path)}[]" if is_empty else assigned_name(path)
        if not (is_empty or own.get(path) is None) or not any(name in names for names in state.assigned):
            raise _unsendable(state.name, path)
    return paths


def _is_flag(path: str, lost: Sequence[str], state: ModuleState, own: Mapping[str, Any]) -> bool:
    """Tell whether a value only says that one of the `lost` is open: a bool that a fit sets along with it."""
    name, *opened = map(assigned_name, (path, *lost))
    return isinstance(own.get(path), bool) and any(name in names and names & {*opened} for names in state.assigned)


def _unsendable(module: str, path: str) -> SearchError:
    return SearchError(
        f"{module}.{path} has changed since import and can't be sent to a worker, so scores there could be wrong. "
        'Set it when the module is imported, keep it in the estimator or scorer, or pass backend="serial".'
    )


def _refuse_other_code(state: ModuleState, own: Mapping[str, Any]) -> None:
    for path, digest in state.code.items():
        function = _defined_as(own.get(path), state.name, path)
        if function and outline(function.__code__) != digest:
            raise SearchError(
                f"{state.name}.{path} is other code in a worker than here, so scores would be wrong. Either its file "
                "was edited after you imported it, or the worker has another copy: reload the module, update that "
                'copy, or pass backend="serial".'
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
        if issubclass(type(value), type) and (value.__module__, value.__name__) == (module.__name__, name):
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


def _is_proxy(value: Any) -> bool:
    """Tell whether a value fails even when asked for its class, as a dead weak proxy does."""
    with suppress(Exception):
        return not value.__class__
    return True


def _is_special(path: str, value: Any) -> bool:
    """Tell whether a member is Python's own affair, and not a value that a user would set."""
    name = path.rpartition(".")[2]
    is_descriptor = hasattr(type(value), "__get__") and not isinstance(value, FunctionType | partial)
    return name.startswith("__") or not name.isidentifier() or isinstance(value, ModuleType) or is_descriptor


class _Walk(Outline):
    """Follows the user's own code, and notes the modules that it comes from or imports."""

    def __init__(self) -> None:
        self.own: set[str] = set()
        self.late: set[str] = set()
        self.defaults: set[int] = set()
        self.assigned: defaultdict[str, list[set[str]]] = defaultdict(list)

    def _parts(self, value: Any) -> Iterable[Any]:
        is_table = isinstance(value, np.ndarray | pd.DataFrame | pd.Series)
        return [] if is_table else super()._parts(value)  # a table holds no code, and hashing it takes time

    def _is_known_by_name(self, module: Any) -> bool:
        if isinstance(module, str) and is_own(module):
            self.own.add(module)
            return False
        return module in sys.modules and module != "__main__"

    def _mentioned(self, function: FunctionType) -> Iterator[Any]:
        self.defaults.update(map(id, (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())))
        if not function.__defaults__:  # else the driver may have opened something else with it than a worker would
            self.assigned[function.__module__].append(assigned_by(function))
        yield from super()._mentioned(function)
        for name in filter(is_own, mentions(function.__code__, function.__globals__.get("__package__")).modules):
            self.late.add(name)
            yield sys.modules[name]
