"""Read from a function's bytecode what it takes from outside itself, and what it only keeps count in."""

import dis
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_ONE_VALUE_LOADS = (*_VARIABLE_LOADS, "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST", "LOAD_FAST_BORROW")


@dataclass
class Namespace:
    """What code does to one kind of name."""

    read: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    grown: set[str] = field(default_factory=set)

    def is_state(self, name: str, value: Any) -> bool:
        """Tell whether the code itself changes a value, as with a counter or a log. That makes it no input."""
        return name in self.assigned or (name in self.grown and isinstance(value, list | dict | set))


class Usage:
    """The global and enclosed variables, attributes and modules that some code uses."""

    def __init__(self, codes: Iterable[CodeType]) -> None:
        self.variables, self.attributes = Namespace(), Namespace()
        self.imports: set[str] = set()
        for code in codes:
            steps = list(_instructions(code))
            for step, second, third in zip(steps, steps[1:] + steps[:1], steps[2:] + steps[:2], strict=False):
                self._note(code, step, second, third)

    def _note(self, code: CodeType, step: dis.Instruction, second: dis.Instruction, third: dis.Instruction) -> None:
        if step.opname in (*_VARIABLE_LOADS, *_ATTRIBUTE_LOADS):
            names = self.variables if step.opname in _VARIABLE_LOADS else self.attributes
            if step.opname != "LOAD_DEREF":
                names.read.add(step.argval)
            appends = second.opname in _ATTRIBUTE_LOADS and second.argval in ("append", "extend", "add")
            stores = third.opname == "STORE_SUBSCR" or (third.opname, third.argval) == ("COPY", 2)
            if appends or (stores and second.opname in _ONE_VALUE_LOADS):
                names.grown.add(step.argval)
        elif step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars):
            self.variables.assigned.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            self.imports.add(step.argval)
            self._importing = step.argval
        elif step.opname == "IMPORT_FROM":
            self.imports.add(f"{self._importing}.{step.argval}")
        if second.opname == "STORE_ATTR" and not _is_on_self(step):
            self.attributes.assigned.add(second.argval)


def _is_on_self(step: dis.Instruction) -> bool:
    """Tell whether the attribute stored next is an instance's, which leaves the class's own as it is."""
    return step.argval == "self" or (isinstance(step.argval, tuple) and step.argval[-1:] == ("self",))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
