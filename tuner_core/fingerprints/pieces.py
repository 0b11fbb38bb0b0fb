"""Break any value, code included, into its pieces: the simpler values that define it.

The pieces of a dict are its keys and values. Those of a function are its code, its defaults, its closure and the
globals that it reads. A pickle won't do: it differs with memory order and aliasing, and holds only the name of code.

Stores keep fingerprints, and these depend on the order and nesting of the pieces, and on whether a list or a tuple
holds them.
"""

import copyreg
import dis
import functools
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
from typing import Any, NamedTuple

from sklearn.utils import check_random_state

from tuner_core.basics.own_code import namespace_of
from tuner_core.basics.values import as_text
from tuner_core.fingerprints.packages import Packages
from tuner_core.fingerprints.tables import table_pieces

logger = logging.getLogger("tuner_core")

_IMMUTABLE_TYPE_FLAG = 1 << 8  # Compiled classes have this bit in `__flags__`.
_PICKLE_PROTOCOL = 4
_LAZY_IMPORT_TYPE: Any = getattr(types, "LazyImportType", None)  # It exists from Python 3.15.
_TYPES_WITHOUT_CONTENT = (
    type(threading.Lock()),
    type(threading.RLock()),
    logging.LoggerAdapter,
    GetSetDescriptorType,
    MemberDescriptorType,
)
_NUMPY_GENERATOR = check_random_state(None)
_PYTHON_GENERATOR = random.random.__self__  # type: ignore[attr-defined]

# Python's own entries in a class or module. They tell where it was written, or appear as it is used.
_BOOKKEEPING = frozenset(
    "__annotate__ __annotate_func__ __annotations__ __annotations_cache__ __builtins__ __cached__ __doc__ __file__ "  # noqa: SIM905
    "__firstlineno__ __loader__ __module__ __path__ __slotnames__ __spec__ __warningregistry__ _abc_impl".split()
)


class _UsedNames(NamedTuple):
    """The globals that some code reads, the modules that it imports, and all its names, attributes included."""

    globals: frozenset[str]
    imports: frozenset[str]
    all_names: frozenset[str]


class OutlinePieces:
    """Breaks values down far enough to tell them apart within one process. It reads no files."""

    def __call__(self, value: Any) -> Iterable[Any]:
        """Return the pieces of `value`."""
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *value]
        if kind in (dict, MappingProxyType):
            return [kind.__name__, list(value), list(value.values())]

        try:
            if kind in (set, frozenset):
                # The items are sorted so that any cycles are entered in the same order each time.
                return [kind.__name__, *sorted(value, key=as_text)]
            return [kind, *self._pieces(value)]
        except Exception:  # This runs the value's own methods, such as `__reduce_ex__`, which may raise anything.
            logger.debug("Can't inspect a value of %r for its digest.", kind, exc_info=True)
            return [kind, self._stand_in(value)]

    def _pieces(self, value: Any) -> Iterable[Any]:
        if isinstance(value, type):
            return self._class_pieces(value)
        if isinstance(value, FunctionType):
            return self._function_pieces(value)
        if isinstance(value, ModuleType):
            return self._module_pieces(value)
        if isinstance(value, CodeType):
            return _code_pieces(value)

        pieces = table_pieces(value)
        if pieces is not None:
            return pieces
        pieces = _unpicklable_pieces(value)
        if pieces is not None:
            return pieces
        return self._reduced_pieces(value)

    def _reduced_pieces(self, value: Any) -> list[Any]:
        """Return what pickle would save of a value."""
        registered_reducer = copyreg.dispatch_table.get(type(value))
        reduced = registered_reducer(value) if registered_reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
        if not isinstance(reduced, str):
            # The items of a value that is like a list or a dict come as iterators.
            return [list(piece) if isinstance(piece, Iterator) else piece for piece in reduced]

        # A string means that pickle saves only the value's name in its module.
        is_function_wrapper = hasattr(value, "__wrapped__")  # An `lru_cache` is one.
        if not is_function_wrapper:
            pickle.dumps(value)  # This fails unless the name leads back to the value.
        module = getattr(value, "__module__", None) or ""
        attributes = None if self._is_known_by_name(module) else getattr(value, "__dict__", None)
        return [reduced, attributes, module]

    def _class_pieces(self, cls: type) -> Iterator[Any]:
        yield cls.__qualname__
        has_known_name = self._is_known_by_name(cls.__module__) and _is_importable(cls)
        if has_known_name or cls.__flags__ & _IMMUTABLE_TYPE_FLAG:
            yield cls.__module__
        else:
            yield cls.__bases__
            yield _members(vars(cls))

    def _function_pieces(self, function: FunctionType) -> Iterator[Any]:
        if self._is_known_by_name(function.__module__) and _is_importable(function):
            yield function.__module__
            yield function.__qualname__
            return

        yield function.__name__
        yield function.__code__
        yield function.__defaults__
        yield function.__kwdefaults__
        yield vars(function)
        yield from _closure_variables(function)

        module = function.__globals__.get("__name__", "")
        if self._is_known_by_name(module) and namespace_of(module) is function.__globals__:
            yield module
        else:
            yield from self._dependencies(function)

    def _dependencies(self, function: FunctionType) -> Iterator[Any]:
        """Yield the name and the value of each global that a function reads."""
        namespace = function.__globals__
        used = _used_names(function.__code__)
        used_globals = {name: namespace[name] for name in used.globals if name in namespace}
        for name, value in _members(used_globals).items():
            yield name, self._narrowed(value, used.all_names)

    def _narrowed(self, value: Any, names: frozenset[str], outer_modules: tuple[Any, ...] = ()) -> Any:
        """Narrow a module of the user's down to the members that are among `names`. Any other value stays as it is.

        `names` are those in a function's code. The other members are left out because they may differ in each process.
        `outer_modules` are the modules through which this one was reached. They end a cycle of imports.
        """
        if type(value) is _LAZY_IMPORT_TYPE:
            value = value.resolve()
        if type(value) is not ModuleType:
            return value
        if value in outer_modules or self._is_known_by_name(value.__name__):
            return value.__name__

        used_members = {}
        for name, member in _members(vars(value)).items():
            if name in names:
                used_members[name] = self._narrowed(member, names, (*outer_modules, value))
        return used_members

    def _module_pieces(self, module: ModuleType) -> Iterator[Any]:
        yield module.__name__
        if not self._is_known_by_name(module.__name__):
            yield _members(vars(module))

    def _is_known_by_name(self, module: Any) -> bool:
        """Tell whether the functions and classes of a module count by their names, without a look at their code."""
        return module in sys.modules

    def _stand_in(self, value: Any) -> Any:
        """Return the piece that stands for a value that can't be inspected."""
        return id(value)


class FingerprintPieces(OutlinePieces):
    """Breaks values down far enough to compare them with those of another process, whose code may differ.

    Only a library's code counts by its name. The user's own is broken down too.

    Attributes
    ----------
    modules : set of str
        The modules that the values came from or import. Their files must be compared too.
    """

    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self.modules: set[str] = set()

    def _dependencies(self, function: FunctionType) -> Iterator[Any]:
        """Yield the globals that a function reads, and the user's modules that it imports in its body."""
        yield from super()._dependencies(function)
        used = _used_names(function.__code__)
        if not used.imports:
            return

        # A relative import starts from one of the packages that hold the function.
        module_names = used.imports.union(_enclosing_packages(function))
        for name in sorted(module_names):
            if name and not self._is_known_by_name(name):
                yield self._narrowed(sys.modules.get(name), used.all_names)

    def _is_known_by_name(self, module: Any) -> bool:
        """Tell whether a module is a library's, and add it to `modules` in either case."""
        if not isinstance(module, str):
            return False
        self.modules.add(module)
        return self._packages.is_library(module)

    def _stand_in(self, value: Any) -> Any:
        return uuid.uuid4().hex  # The value may have changed, so it must equal no other.


def _closure_variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each variable that a function takes from an enclosing one."""
    cells = function.__closure__ or ()
    for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
        try:
            value = cell.cell_contents
        except ValueError:  # The variable is not assigned yet.
            continue
        yield name, value


def _enclosing_packages(function: FunctionType) -> list[str]:
    """Return "a" and "a.b" for a function in the module "a.b.c"."""
    package = function.__globals__.get("__package__") or ""
    steps = package.split(".")
    return [".".join(steps[:count]) for count in range(1, len(steps) + 1)]


@functools.lru_cache(maxsize=4096)
def _used_names(code: CodeType) -> _UsedNames:
    """Return the names in some code, and in the functions and classes that are nested in it."""
    global_names = set()
    imports = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            global_names.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imports.add(instruction.argval)

    all_names: set[str] = set()
    for name in code.co_names:
        all_names.update(name.split("."))

    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested = _used_names(constant)
            global_names |= nested.globals
            imports |= nested.imports
            all_names |= nested.all_names
    return _UsedNames(frozenset(global_names), frozenset(imports), frozenset(all_names))


def _code_pieces(code: CodeType) -> list[Any]:
    """Return what some code does, but not where it was written."""
    signature = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    names = (code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    if "__firstlineno__" not in code.co_names:
        return [signature, names, code.co_exceptiontable, code.co_code, code.co_consts]

    # From Python 3.13, the body of a class has its line number among its constants. So its instructions are listed in
    # place of the constants, without the instruction that loads this number.
    instructions = []
    for instruction, following in itertools.pairwise(dis.get_instructions(code)):
        if following.argval != "__firstlineno__":
            instructions.append((instruction.opname, instruction.argval))
    return [signature, names, code.co_exceptiontable, instructions]


def _unpicklable_pieces(value: Any) -> list[Any] | None:
    """Return the pieces of the common objects that pickle refuses or describes badly, else None."""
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
    if isinstance(value, _TYPES_WITHOUT_CONTENT):
        return []
    if value is _NUMPY_GENERATOR or value is _PYTHON_GENERATOR:  # These are seeded for each fit.
        return []
    if value is os.environ:  # If a changed variable affects the fits, the probes will show that.
        return []
    if isinstance(value, io.IOBase) and (value.closed or not value.readable()):
        return [getattr(value, "name", None)]  # Nothing can be read from this file, which may be a log.
    return None


def _members(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Return a namespace in the order of its names, without Python's own entries."""
    return {name: namespace[name] for name in sorted(namespace) if name not in _BOOKKEEPING}


def _is_importable(definition: Any) -> bool:
    """Tell whether the module and the name of a function or class lead back to it."""
    target = sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        target = getattr(target, name, None)
    return target is definition
