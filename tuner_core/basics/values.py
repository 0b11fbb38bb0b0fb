"""Tell what kind of thing a user's value is, and show it as text."""

import inspect
import re
import sys
from numbers import Integral, Real
from types import FunctionType
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

# The immutable types whose values hold no other objects.
ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None)})

# Control characters but for tab and newline, and those that separate lines or turn the direction of writing.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]+")


def signature_of(function: Any, follow_wrapped: bool = True) -> inspect.Signature:
    """Return a signature, even if its annotations name what only a type checker imports."""
    if sys.version_info >= (3, 14):
        # Annotations are deferred from 3.14, and by default an unknown name in one would raise here.
        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF)
    return inspect.signature(function, follow_wrapped=follow_wrapped)


def is_number(value: Any) -> bool:
    """Tell whether `value` is a real number and not a bool."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_count(value: Any, least: int = 1) -> bool:
    """Tell whether `value` is a whole number of `least` or more."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def is_estimator(value: Any) -> bool:
    """Tell whether `value` is an estimator instance."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def comes_from(value: Any, library: str) -> bool:
    """Tell whether the class of `value`, or one of its parents, belongs to a library."""
    return any(cls.__module__.partition(".")[0] == library for cls in type(value).__mro__)


def as_text(value: Any) -> str:
    """Return one line that shows a value to a person, the same in every process."""
    if isinstance(value, FunctionType | type):
        return value.__name__
    line = " ".join(str(value).split())
    without_addresses = re.sub(r" at 0x\w+", "", line)
    return printable(without_addresses)


def printable(text: str) -> str:
    """Return text as one line that is safe to print: control characters, which could steer a terminal, are escaped."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable():
        return character
    return repr(character).strip("'")


def printable_lines(text: str) -> str:
    """Return text with its control characters escaped, but for line breaks and tabs."""
    return _CONTROL_CHARACTERS.sub(lambda match: printable(match[0]), text)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 fit" and "2 fits"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"
