"""Tell whether two values, data sets or pieces of code are the same, in this process or a later one.

Pickles won't do: they differ with memory order and aliasing, and name code without describing it.
"""

import dis
import functools
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None)})
_CONTAINERS = (list, tuple, dict, set, frozenset)
_MUTATORS = frozenset({"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear"})


def is_estimator(value: Any) -> bool:
    """Tell whether `value` is an estimator instance."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def as_text(value: Any) -> str:
    """Return one line that shows a value to a person, the same in every process."""
    if isinstance(value, FunctionType | type):
        return value.__name__
    return re.sub(r" at 0x\w+", "", " ".join(str(value).split()))


def fingerprint(value: Any) -> str:
    """Return a short digest of a value's content, the source of the user's own code included."""
    return hashlib.sha256(_describe(value, ()).encode(errors="surrogatepass")).hexdigest()[:32]


class Names:
    """Gives each parameter value a text that is equal only for values that fit alike."""

    def __init__(self) -> None:
        self._objects: list[tuple[Any, str]] = []  # holding an object keeps its id from being reused
        self._by_id: dict[int, str] = {}

    def __call__(self, value: Any) -> str:
        """Return the name of `value`."""
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in ATOMS:
            return repr(value)
        if type(value) in (tuple, list) and len(value) < 20:
            return f"{type(value).__name__}({','.join(map(self, value))})"
        if id(value) not in self._by_id:
            name = fingerprint(clone(value) if is_estimator(value) else value)
            self._objects.append((value, name))
            if value.__class__.__eq__ is object.__eq__ and not is_estimator(value):
                # Such objects differ by identity alone, however alike they look.
                name += "'" * (sum(seen == name for _, seen in self._objects) - 1)
            self._by_id[id(value)] = name
        return self._by_id[id(value)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Names, ()  # ids mean nothing in a copy


def _describe(value: Any, ancestors: tuple[int, ...]) -> str:
    if type(value) in ATOMS:
        return repr(value)
    if id(value) in ancestors:
        return "..."
    ancestors = (*ancestors, id(value))
    parts = [_describe(part, ancestors) for part in _parts(value)]
    if isinstance(value, set | frozenset):
        parts.sort()
    return f"{type(value).__name__}({','.join(parts)})"


def _parts(value: Any) -> Any:
    """Break a value into the simpler values that define it."""
    if type(value) in _CONTAINERS:
        return value.items() if isinstance(value, dict) else value
    if isinstance(value, np.ndarray | np.generic):
        return _array_parts(np.asarray(value))
    if sparse.issparse(value):
        rows = value.tocsr().sorted_indices()
        return rows.shape, rows.data, rows.indices, rows.indptr
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, FunctionType):
        return _function_parts(value, _written(value.__code__))
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, ModuleType):
        return value.__name__, _release(value.__name__)
    if hasattr(type(value), "to_numpy"):
        return _frame_parts(value)
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return type(value), id(value)  # opaque, so equal to nothing else
    if isinstance(reduced, str):
        return getattr(value, "__module__", None), reduced, getattr(value, "__wrapped__", None)
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _array_parts(array: np.ndarray[Any, Any]) -> Any:
    if array.dtype.hasobject or array.ndim == 0:
        return array.shape, array.ravel().tolist()
    digest = hashlib.sha256()
    for block in np.array_split(array, 1 + array.nbytes // 2**24):
        digest.update(block.tobytes())
    return array.shape, str(array.dtype), digest.hexdigest()


def _frame_parts(frame: Any) -> Any:
    if not hasattr(type(frame), "columns"):
        categories = getattr(getattr(frame, "dtype", None), "categories", None)
        return str(getattr(frame, "dtype", None)), categories, frame.to_numpy()
    if hasattr(frame, "iloc"):
        return frame.index, list(frame.items())
    return [(name, frame[name]) for name in frame.columns]


def _class_parts(cls: type) -> Iterator[Any]:
    yield cls.__qualname__
    if release := _release(cls.__module__):
        yield cls.__module__, release
        return
    yield cls.__bases__
    members = {name: _unwrap(member) for name, member in vars(cls).items()}
    methods = {name: member for name, member in members.items() if isinstance(member, FunctionType)}
    written = {name for method in methods.values() for name in _written(method.__code__)}
    for name, member in members.items():
        if name in methods:
            yield name, list(_function_parts(member, written))
        elif (type(member) in ATOMS or type(member) in _CONTAINERS) and name not in written and name[:2] != "__":
            yield name, member


def _unwrap(member: Any) -> Any:
    """Return the function behind a property, a static or class method, or a decorator's descriptor."""
    for attribute in ("fget", "func", "__wrapped__"):
        if not isinstance(member, FunctionType):
            member = getattr(member, attribute, member)
    return member


def _function_parts(function: FunctionType, written: set[str]) -> Iterator[Any]:
    """Yield a function's code and the outside values that it reads. What it writes to is a log, not an input."""
    code = function.__code__
    release = _release(function.__globals__.get("__name__", ""))
    yield code.co_qualname, release or code
    if release and "<locals>" not in code.co_qualname:
        return
    yield function.__defaults__, function.__kwdefaults__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name not in written:
            yield cell.cell_contents
    if release:
        return
    steps = list(_instructions(code))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} - written
    attributes = sorted({step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")} - written)
    for name in sorted(read & function.__globals__.keys()):
        value = function.__globals__[name]
        yield value
        if isinstance(value, ModuleType) and not _release(value.__name__):
            yield [vars(value).get(attribute) for attribute in attributes]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _written(code: CodeType) -> set[str]:
    """Return the outside names that code assigns, or changes in place, as in `calls.append(x)` or `seen[x] += 1`."""
    steps = list(_instructions(code))
    names = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_ATTR")}
    names |= {step.argval for step in steps if step.opname == "STORE_DEREF"} & set(code.co_freevars)
    for step, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        calls_mutator = second.opname in ("LOAD_ATTR", "LOAD_METHOD") and second.argval in _MUTATORS
        sets_item = third.opname == "STORE_SUBSCR" or (third.opname, third.argval) == ("COPY", 2)
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR") and (calls_mutator or sets_item):
            names.add(step.argval)
    return names


@functools.cache
def _release(module: str) -> str | None:
    """Return the version of an installed library's module, or None if the module is the user's own."""
    package = module.partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", "")
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if package in ("tuner_core", "tuner_plugins"):
        return package
    if package in sys.stdlib_module_names and (not file or file.startswith(sysconfig.get_path("stdlib"))):
        return package
    if not {"site-packages", "dist-packages"} & set(Path(file).parts):
        return None
    # People reinstall their own packages without raising the version.
    source = Path(file).read_bytes() if file.endswith(".py") and Path(file).is_file() else b""
    return f"{module} {version} {hashlib.sha256(source).hexdigest()}"
