"""Tell whether importing one of the user's modules changes a library, which sending its code would not repeat."""

import ast
import functools
import sys
from contextlib import suppress
from pathlib import Path

from tuner_core.shipping.picklers import home_of

_HARMLESS = ("os", "sys", "warnings", "builtins")  # a worker takes these settings from the driver anyway


def changes_a_library(name: str) -> bool:
    """Tell whether a module calls, sets or registers something in a library at its top level."""
    names = vars(sys.modules[name])
    with suppress(OSError, SyntaxError, ValueError):  # then it can't be imported either
        touched = _touched(Path(names.get("__file__") or "").read_bytes())
        return "" in touched or any(
            one in names and one not in _HARMLESS and not home_of(names[one]) for one in touched
        )
    return False


@functools.lru_cache(maxsize=256)
def _touched(source: bytes) -> set[str]:
    """Return the names on which top-level statements act, and "" for an import that is there for its effect."""
    targets: list[ast.expr] = []
    touched = set()
    for statement in ast.parse(source).body:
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
