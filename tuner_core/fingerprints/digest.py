"""Tell whether two values, data sets or pieces of code are the same, in this process or a later one.

Pickles won't do: they differ with memory order and aliasing, and name code without describing it.
"""

import copyreg
import functools
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from tuner_core.fingerprints.bytecode import Usage
from tuner_core.values import ATOMS

_CONTAINERS = (list, tuple, dict, set, frozenset)


def fingerprint(value: Any) -> str:
    """Return a short digest of a value's content, the source of the user's own code included."""
    return hashlib.sha256(_describe(value, ()).encode(errors="surrogatepass")).hexdigest()[:32]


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
    if isinstance(value, np.ma.MaskedArray):
        return value.data, np.ma.getmaskarray(value)
    if isinstance(value, np.ndarray | np.generic):
        return _array_parts(np.asarray(value))
    if sparse.issparse(value):
        rows = value.tocsr().sorted_indices()
        return rows.shape, rows.data, rows.indices, rows.indptr
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, FunctionType):
        return _function_parts(value, Usage([value.__code__]))
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, ModuleType):
        return value.__name__, _release(value.__name__)
    if hasattr(type(value), "to_numpy"):
        return _frame_parts(value)
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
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
        dtype = getattr(frame, "dtype", None)
        return repr(dtype), getattr(dtype, "categories", None), frame.to_numpy()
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
    shared = Usage(member.__code__ for member in members.values() if isinstance(member, FunctionType))
    for name, member in members.items():
        if isinstance(member, FunctionType):
            yield name, list(_function_parts(member, shared))
        elif not name.startswith(("__", "_abc_")) and not shared.attributes.is_state(name, member):
            yield name, None if hasattr(type(member), "__get__") else member


def _unwrap(member: Any) -> Any:
    """Return the function behind a property, a static or class method, or a decorator's descriptor."""
    for attribute in ("fget", "func", "__wrapped__"):
        if not isinstance(member, FunctionType) and hasattr(type(member), "__get__"):
            member = getattr(member, attribute, member)
    return member


def _function_parts(function: FunctionType, shared: Usage) -> Iterator[Any]:
    """Yield a function's code and the outside values that it reads. `shared` covers its class's other methods too."""
    code = function.__code__
    release = _release(function.__globals__.get("__name__", ""))
    yield code.co_qualname, release or code
    if release and "<locals>" not in code.co_qualname:
        return
    yield function.__defaults__, function.__kwdefaults__
    values = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    own = Usage([] if release else [code])
    values |= {name: function.__globals__[name] for name in sorted(own.variables.read & function.__globals__.keys())}
    for name, value in values.items():
        if not shared.variables.is_state(name, value):
            yield from _reachable(value, own, set())
    yield from (_source(name, function.__globals__.get("__package__")) for name in sorted(own.imports))


def _reachable(value: Any, usage: Usage, seen: set[str]) -> Iterator[Any]:
    """Yield a value, and if it is one of the user's modules, what the code may take from it."""
    yield value
    if isinstance(value, ModuleType) and value.__name__ not in seen and not _release(value.__name__):
        seen.add(value.__name__)
        for name in sorted(usage.attributes.read & vars(value).keys()):
            if not usage.attributes.is_state(name, vars(value)[name]):
                yield from _reachable(vars(value)[name], usage, seen)


def _source(module: str, package: str | None) -> list[bytes]:
    """Return the file of a module that a function imports when it runs. The import may be a relative one."""
    files = []
    for name in (module, f"{package}.{module.lstrip('.')}") if package else (module,):
        with suppress(ImportError, ValueError, OSError, AttributeError):
            origin = getattr(importlib.util.find_spec(name), "origin", None) or ""
            files += [Path(origin).read_bytes()] if origin.endswith(".py") else []
    return files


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
