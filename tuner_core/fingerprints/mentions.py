"""List the names in a function, so that its fingerprint can cover what they stand for."""

import dis
import functools
from types import CodeType
from typing import NamedTuple


class Mentions(NamedTuple):
    """The globals that some code reads, the modules that it imports, and all its names, attributes included."""

    globals: frozenset[str]
    imports: frozenset[str]
    names: frozenset[str]


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    """Return what some code mentions, with the code that is nested in it."""
    steps = list(dis.get_instructions(code))
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imports = {step.argval for step in steps if step.opname == "IMPORT_NAME"}
    names = {part for name in code.co_names for part in name.split(".")}
    for nested in (mentions(value) for value in code.co_consts if isinstance(value, CodeType)):
        read |= nested.globals
        imports |= nested.imports
        names |= nested.names
    return Mentions(frozenset(read), frozenset(imports), frozenset(names))
