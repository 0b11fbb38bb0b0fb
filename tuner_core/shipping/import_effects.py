"""Tell whether importing one of the user's modules changes a library, which sending its code would not repeat."""

import ast
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from tuner_core.shipping.picklers import home_of

# Settings that workers are given anyway, and what has no effect on a score.
_HARMLESS = (
    *("os", "sys.path", "sys.stdout", "sys.stderr", "warnings", "logging", "dotenv", "matplotlib", "seaborn"),
    *("random.seed", "numpy.random.seed", "numpy.seterr", "numpy.set_printoptions", "pandas.set_option"),
    *("pandas.options", "sklearn.set_config"),
)


def changes_a_library(name: str) -> bool:
    """Tell whether a module calls, sets or registers something in a library at its top level."""
    names = vars(sys.modules[name])
    with suppress(OSError, SyntaxError, ValueError):  # then it can't be imported either
        touched = _touched(Path(names.get("__file__") or "").read_bytes())
        return any(_may_be_library(one, names) for one in touched)
    return False


def _may_be_library(dotted: str, names: Mapping[str, Any]) -> bool:
    """Tell whether to act on a dotted name may change a library. A function of the user's own may do anything."""
    name, *rest = dotted.split(".")
    if name not in names:
        return name in ("", "setattr", "exec")
    value = names[name]
    if home_of(value):
        return type(value) is FunctionType or bool(rest and _may_be_library(".".join(rest), vars(value)))
    if issubclass(type(value), np.ndarray | pd.DataFrame | pd.Series):
        return False
    return not f"{'.'.join([_origin(value), *rest])}.".startswith(tuple(f"{one}." for one in _HARMLESS))


def _origin(value: Any) -> str:
    """Return the dotted name by which a library knows a module or a function, or the class of anything else."""
    if type(value) is ModuleType:
        return value.__name__
    named = value if type(value) is FunctionType else type(value)
    return f"{named.__module__.partition('.')[0]}.{named.__name__}"


def _run_on_import(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the statements of a module, with those in its blocks but not those under a `__main__` guard."""
    for statement in body:
        yield statement
        is_guard = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        if not is_guard and isinstance(statement, ast.If | ast.Try | ast.ExceptHandler | ast.With | ast.For):
            yield from _run_on_import(ast.iter_child_nodes(statement))


@functools.lru_cache(maxsize=256)
def _touched(source: bytes) -> set[str]:
    """Return the dotted names on which top-level statements act, and "" for an import that is there for its effect."""
    targets: list[ast.expr] = []
    touched, containers = set(), set[str]()
    for statement in _run_on_import(ast.parse(source).body):
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            targets.append(statement.value)
        elif isinstance(statement, ast.Assign):
            targets += [one for one in statement.targets if isinstance(one, ast.Attribute | ast.Subscript)]
            if isinstance(statement.value, ast.Dict | ast.List | ast.Set):
                containers.update(map(ast.unparse, statement.targets))
        elif isinstance(statement, ast.ClassDef | ast.FunctionDef):
            targets += [one for one in statement.decorator_list if "register" in ast.unparse(one)]
        elif isinstance(statement, ast.Import | ast.ImportFrom) and "experimental" in ast.unparse(statement):
            touched.add("")
    return touched | {".".join(path) for path in map(_path, targets) if path and path[0] not in containers}


def _path(target: ast.expr) -> list[str]:
    """Return the names in an expression such as `a.b[0].c()`, or none if it doesn't start with a name."""
    if isinstance(target, ast.Call | ast.Subscript):
        return _path(target.func if isinstance(target, ast.Call) else target.value)
    if isinstance(target, ast.Attribute) and (path := _path(target.value)):
        return [*path, target.attr]
    return [target.id] if isinstance(target, ast.Name) else []
