"""List the names and modules that a piece of code mentions."""

import dis
import functools
import re
from importlib.util import resolve_name
from types import CodeType
from typing import NamedTuple


class Mentions(NamedTuple):
    """The global names, attributes, imported modules and texts in some code, and in the code nested in it.

    Attributes
    ----------
    handed_on : frozenset of str
        The global names whose values are used whole, and not only for an attribute that the code names.
    """

    names: frozenset[str]
    attributes: frozenset[str]
    modules: frozenset[str]
    texts: frozenset[str]
    handed_on: frozenset[str]

    @property
    def reads_any_global(self) -> bool:
        """Whether the code may read globals that it doesn't name."""
        return bool(self.names & {"globals", "eval"} or self.attributes & {"__globals__", "f_globals"})

    @property
    def loads_any_module(self) -> bool:
        """Whether the code may use modules that it doesn't name."""
        loaders = {"__import__", "import_module", "exec_module", "run_path", "run_module"}
        if "exec" in self.names or loaders & (self.names | self.attributes):
            return True
        # It may look in sys.modules, or import after a change to sys.path.
        uses_sys = "sys" in self.names | self.modules
        return uses_sys and ("modules" in self.attributes or ("path" in self.attributes and bool(self.modules)))


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType, package: str | None) -> Mentions:
    """Return what `code` mentions. Its relative imports start from `package`."""
    names: set[str] = set()
    attributes: set[str] = set()
    modules: set[str] = set()
    texts: set[str] = set()
    handed_on: set[str] = set()
    pending = [code]
    while pending:
        steps = [step for step in dis.get_instructions(pending.pop()) if step.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                names.add(step.argval)
                if steps[place + 1].opname not in ("LOAD_ATTR", "LOAD_METHOD") or steps[place + 1].argval == "__dict__":
                    handed_on.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):
                attributes.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                level, members = steps[place - 2].argval, steps[place - 1].argval
                modules |= _imported("." * level + step.argval, members or (), package)
            elif isinstance(step.argval, CodeType):
                pending.append(step.argval)
            elif isinstance(step.argval, str):
                texts.add(step.argval)
                handed_on.update(re.findall(r"@(\w+)", step.argval))  # as in pandas' query("age > @LIMIT")
    return Mentions(*map(frozenset, (names | handed_on, attributes, modules, texts, handed_on)))


def _imported(name: str, members: tuple[str, ...], package: str | None) -> set[str]:
    """Return the full names of the modules that one import statement may bind."""
    try:
        name = resolve_name(name, package)
    except ImportError:  # the statement will fail too
        return set()
    if members:
        return {name, *(f"{name}.{member}" for member in members)}
    return {name, name.partition(".")[0]}
