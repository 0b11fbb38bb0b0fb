"""Tell whether importing one of the user's modules changes a library, which sending its code would not repeat."""

import ast
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

from tuner_core.shipping.picklers import home_of

_HARMLESS = (
    "os",
    "sys",
    "warnings",
    "builtins",
)  # mostly for the environment, path and filters, which workers get anyway


def changes_a_library(name: str) -> bool:
    """Tell whether a module calls, sets or registers something in a library at its top level."""
    names = vars(sys.modules[name])
    with suppress(OSError, SyntaxError, ValueError):  # then it can't be imported either
        touched = _touched(Path(names.get("__file__") or "").read_bytes())
        return any(_may_be_library(one, names) for one in touched)
    return False


def _may_be_library(name: str, names: Mapping[str, Any]) -> bool:
    """Tell whether to act on a name may change a library. A function of the user's own may do anything."""
    if name in ("", "setattr"):
        return True
    return name in names and name not in _HARMLESS and (type(names[name]) is FunctionType or not home_of(names[name]))


def _run_on_import(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the statements of a module, with those in its blocks but not those under a `__main__` guard."""
    for statement in body:
        yield statement
        is_guard = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        if not is_guard and isinstance(statement, ast.If | ast.Try | ast.ExceptHandler | ast.With | ast.For):
            yield from _run_on_import(ast.iter_child_nodes(statement))


@functools.lru_cache(maxsize=256)
def _touched(source: bytes) -> set[str]:
    """Return the names on which top-level statements act, and "" for an import that is there for its effect."""
    targets: list[ast.expr] = []
    touched = set()
    for statement in _run_on_import(ast.parse(source).body):
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            targets.append(statement.value)
        elif isinstance(statement, ast.Assign):
            targets += [one for one in statement.targets if not isinstance(one, ast.Name)]
        elif isinstance(statement, ast.ClassDef | ast.FunctionDef):
            targets += [one for one in statement.decorator_list if "register" in ast.unparse(one)]
        elif isinstance(statement, ast.Import | ast.ImportFrom) and "experimental" in ast.unparse(statement):
            touched.add("")
    for target in targets:
        while isinstance(target, ast.Call | ast.Attribute | ast.Subscript):
            target = target.func if isinstance(target, ast.Call) else target.value
        if isinstance(target, ast.Name):
            touched.add(target.id)
    return touched
