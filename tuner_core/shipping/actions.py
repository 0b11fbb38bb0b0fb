"""Read from a module's source what it calls, imports and assigns to: at its top level, and in each definition."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

TOP_LEVEL = "<module>"

_SOUNDS_LIKE_A_CHANGE = re.compile(r"copyreg|(^|\.)(register|patch|set_|enable_|update$)")
_SOUNDS_LIKE_A_CLASS = re.compile(r"^cls$|(^|\.)[A-Z]\w*$")
_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


class Action(NamedTuple):
    """A dotted name that code uses, and whether it looks as if that changes what the name stands for."""

    name: str
    is_change: bool


class Reading(NamedTuple):
    """What one source file does.

    Attributes
    ----------
    origins : dict
        What each imported name stands for.
    actions : dict
        By the name of a function or class, or `TOP_LEVEL`, what is done there.
    imports : dict
        Likewise, the full names that are imported there.
    """

    origins: dict[str, str]
    actions: dict[str, list[Action]]
    imports: dict[str, list[str]]


@functools.lru_cache(maxsize=256)
def read(source: bytes, package: str) -> Reading:
    """Return what a source file does. `package` is where its relative imports start."""
    top = list(_run_on_import(ast.parse(source)))
    scopes = {node.name: list(ast.walk(node)) for node in top if isinstance(node, _FUNCTIONS | ast.ClassDef)}
    reading = Reading({"setattr": "builtins.setattr"}, {}, {})
    for scope, nodes in (scopes | {TOP_LEVEL: top}).items():
        imported = [one for node in nodes for one in _imported(node, package)]
        reading.origins.update({name: origin for name, origin, _ in imported})
        reading.imports[scope] = [full_name for _, _, full_name in imported]
        own = set() if scope == TOP_LEVEL else _locals(nodes)
        unknown = own - _instances(nodes)
        actions = (action for node in nodes for action in _actions(node, unknown, scope == TOP_LEVEL))
        reading.actions[scope] = [one for one in actions if one.name and one.name.partition(".")[0] not in own]
    for name in _locals(top):  # bound anew, so only the running module can say what it is
        reading.origins.pop(name, None)
    return reading


def _run_on_import(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield all nodes but those in the bodies of functions and under a `__main__` guard."""
    waiting = [tree]
    for node in waiting:
        yield node
        if isinstance(node, _FUNCTIONS | ast.ClassDef):
            waiting += [ast.Call(one, [], []) for one in node.decorator_list]
        if isinstance(node, ast.If) and isinstance(node.test, ast.Compare) and ast.unparse(node.test) in _GUARDS:
            waiting += node.orelse
        elif not isinstance(node, _FUNCTIONS | ast.Lambda):
            waiting += ast.iter_child_nodes(node)


def _imported(node: ast.AST, package: str) -> Iterator[tuple[str, str, str]]:
    """Yield each name that a statement binds, what that stands for, and the full name of what is imported."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name
    elif isinstance(node, ast.ImportFrom):
        base = package.rsplit(".", node.level - 1)[0] if node.level else ""
        for alias in node.names:
            origin = ".".join(filter(None, [base, node.module, alias.name]))
            yield alias.asname or alias.name, origin, origin


def _locals(nodes: Iterable[ast.AST]) -> set[str]:
    return {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in nodes
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    }


def _instances(nodes: Iterable[ast.AST]) -> set[str]:
    """Return `self`, and the variables that are given a new instance of a class."""
    calls = [(node, node.value) for node in nodes if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)]
    targets = (one for node, call in calls if _SOUNDS_LIKE_A_CLASS.search(_dotted(call.func)) for one in node.targets)
    return {"self", *map(_dotted, targets)}


def _actions(node: ast.AST, unknown: set[str], is_top_level: bool) -> Iterator[Action]:
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        yield Action(_dotted(node, through_calls=True), True)
    elif isinstance(node, ast.Call) and _dotted(node.func) == "setattr":
        owner = _dotted(node.args[0]) if node.args else ""
        yield Action("setattr" if owner in unknown else owner, True)  # a variable may hold anything
    elif isinstance(node, ast.Call):
        yield Action(name := _dotted(node.func), bool(_SOUNDS_LIKE_A_CHANGE.search(name)))
    elif is_top_level and isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        # Its result is dropped, so it is there for its effect. Within a function, that is mostly output.
        yield Action(name := _dotted(node.value.func), name != "setattr")


def _dotted(node: ast.AST, through_calls: bool = False) -> str:
    """Return the names in an expression such as `a.b[0].c`, or nothing if it doesn't start with a name."""
    names: list[str] = []
    while isinstance(node, ast.Attribute | ast.Subscript) or (through_calls and isinstance(node, ast.Call)):
        names += [node.attr] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return ".".join([node.id, *reversed(names)]) if isinstance(node, ast.Name) else ""
