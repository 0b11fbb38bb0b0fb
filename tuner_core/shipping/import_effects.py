"""Tell whether importing one of the user's modules changes a library, which sending its code would not repeat."""

import ast
import functools
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tuner_core.shipping.own_code import is_own

# Settings that workers are given anyway, and what has no effect on a score.
_HARMLESS = re.compile(
    r"(os|sys\.(path|std\w+|exit)|warnings|logging|dotenv|matplotlib|seaborn|tuner_core|joblib\.dump|json|pickle|time"
    r"|gc|shutil|pathlib|pprint|(numpy\.)?random\.seed|numpy\.set(err|_printoptions)|pandas\.(set_option|options)"
    r"|sklearn\.(set_config|experimental\.enable_halving_search_cv))\b"
)
_SOUNDS_LIKE_A_CHANGE = re.compile(r"\.(register|patch|set_|setattr|enable_|update$)")
_TOP_LEVEL = ""


class _Action(NamedTuple):
    """Something that code calls, imports or assigns to, by its full dotted name."""

    target: str
    is_change: bool


def changes_a_library(name: str) -> bool:
    """Tell whether a module sets or registers something in a library on import, itself or through the user's code."""
    waiting = [(name, _TOP_LEVEL)]
    for module, scope in waiting:
        for target, is_change in _actions_in(module).get(scope, ()):
            owner, _, member = target.rpartition(".")
            if is_own(target) or is_own(owner):
                place = (target, _TOP_LEVEL) if is_own(target) else (owner, member)
                waiting += [] if place in waiting else [place]
            elif is_change and not is_own(target.partition(".")[0]) and not _HARMLESS.match(target):
                return True
    return False


def _actions_in(module: str) -> dict[str, list[_Action]]:
    names = vars(sys.modules[module])
    with suppress(OSError, SyntaxError, ValueError):  # then it can't be imported either
        return _read(Path(names.get("__file__") or "").read_bytes(), module, names.get("__package__") or "")
    return {}


@functools.lru_cache(maxsize=256)
def _read(source: bytes, module: str, package: str) -> dict[str, list[_Action]]:
    """Return what a module's top level does, and what each of its functions does."""
    tree = ast.parse(source)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    origins = {"setattr": "builtins.setattr"} | {one.name: f"{module}.{one.name}" for one in functions}
    origins |= {name: origin for node in ast.walk(tree) for name, origin in _imported(node, package)}
    actions = {
        name: [_Action(origin, False)] for name, origin in origins.items()
    }  # another module may take it from here
    actions |= {one.name: list(_actions(one.body, origins, package, is_top_level=False)) for one in functions}
    return actions | {_TOP_LEVEL: list(_actions(tree.body, origins, package, is_top_level=True))}


def _imported(node: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """Yield each name that a statement imports, and what that stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom):
        base = package.rsplit(".", node.level - 1)[0] if node.level else ""
        for alias in node.names:
            yield alias.asname or alias.name, ".".join(filter(None, [base, node.module, alias.name]))


def _actions(body: Iterable[ast.AST], origins: dict[str, str], package: str, is_top_level: bool) -> Iterator[_Action]:
    for node in _run(body):
        for _, origin in _imported(node, package):
            modules = filter(is_own, [origin, origin.rpartition(".")[0]])
            yield from (_Action(one, False) for one in modules)
            if origin.startswith("sklearn.experimental."):
                yield _Action(origin, True)
        if isinstance(node, ast.Call) and (name := _dotted(node, origins)):
            yield _Action(name, bool(_SOUNDS_LIKE_A_CHANGE.search(name)))
        # A call whose result is dropped is there for its effect. Within a function, that is mostly output.
        is_dropped = is_top_level and isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        is_assigned = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
        if (is_dropped or is_assigned) and (name := _dotted(node, origins)):
            yield _Action(name, True)


def _run(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes that run with some statements: not the bodies of functions, or those of a `__main__` guard."""
    for node in body:
        yield node
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _run(ast.Call(one, [], []) for one in node.decorator_list)
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from _run(node.orelse)
        elif not isinstance(node, ast.Lambda):
            yield from _run(ast.iter_child_nodes(node))


def _dotted(node: ast.AST, origins: dict[str, str]) -> str | None:
    """Return the full name in an expression such as `a.b[0].c()`, if it starts with an import or a function."""
    if isinstance(node, ast.Call):
        return _dotted(node.func, origins)
    if isinstance(node, ast.Expr | ast.Subscript):
        return _dotted(node.value, origins)
    if isinstance(node, ast.Attribute) and not isinstance(node.value, ast.Call):
        return (owner := _dotted(node.value, origins)) and f"{owner}.{node.attr}"
    return origins.get(node.id) if isinstance(node, ast.Name) else None
