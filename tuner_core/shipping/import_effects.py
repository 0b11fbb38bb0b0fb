"""Tell whether importing one of the user's modules changes a library, which sending its code would not repeat."""

import functools
import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType

from tuner_core.shipping.actions import TOP_LEVEL, Reading, read
from tuner_core.shipping.own_code import is_own

# Settings that workers are given anyway, and what has no effect on a score.
_HARMLESS = re.compile(
    r"(os|sys\.(path|std\w+|exit)|warnings|logging|dotenv|matplotlib|seaborn|tuner_core|joblib\.dump|json|pickle|time"
    r"|atexit|gc|shutil|pathlib|pprint|random|numpy\.(random|testing|seterr|set_printoptions)"
    r"|pandas\.(set_option|options)|sklearn\.set_config)\b"
)
_CHANGES_BY_IMPORT = "sklearn.experimental.enable_iterative_imputer"
_DEFINITIONS = (type, FunctionType, type(functools.cache(len)))

Place = tuple[str, str]  # one of the user's modules, and a scope in it


def changes_a_library(name: str) -> bool:
    """Tell whether a module sets or registers something in a library on import, itself or through the user's code."""
    reading_of = functools.cache(_reading_of)  # for this call alone, as a file may be edited
    waiting = list(_run_by_import(name))
    for module, scope in waiting:
        reading = reading_of(module)
        imports = reading.imports.get(scope, [])
        if _CHANGES_BY_IMPORT in imports:
            return True
        places = [place for one in imports for place in _run_by_import(one)]
        for target, is_change in reading.actions.get(scope, ()):
            root, full_name = target.partition(".")[0], _resolved(target, module, reading)
            own = _definition(full_name)
            if is_change and full_name and not own and not _HARMLESS.match(full_name):
                return True
            # A decorator or `del` hides a function from the running module, so the name as written is followed too.
            places += own + _definition(reading.origins.get(root, f"{module}.{root}"))
        waiting += [place for place in dict.fromkeys(places) if place not in waiting]
    return False


def _run_by_import(name: str) -> Iterator[Place]:
    """Yield the top level of each of the user's packages and modules along a dotted name."""
    prefixes = itertools.accumulate(name.split("."), "{}.{}".format)
    return ((one, TOP_LEVEL) for one in prefixes if is_own(one))


def _definition(name: str) -> list[Place]:
    """Return the scope in the user's code that a full name leads to, if any."""
    owners = [owner for owner, _ in _run_by_import(name)]
    return [(owner, name.removeprefix(f"{owner}.").partition(".")[0]) for owner in owners[-1:]]


def _reading_of(module: str) -> Reading:
    names = vars(sys.modules[module])
    with suppress(OSError, SyntaxError, ValueError, RecursionError):  # then it can't be imported either
        return read(Path(names.get("__file__") or "").read_bytes(), names.get("__package__") or "")
    return Reading({}, {}, {})


def _resolved(target: str, module: str, reading: Reading) -> str:
    """Return the full name of what a module means by a dotted name. Nothing, for an object that it has made itself."""
    root, *rest = target.split(".")
    origin, value = reading.origins.get(root, ""), vars(sys.modules[module]).get(root)
    if not origin or is_own(origin.partition(".")[0]):  # a variable, or what another module may have imported in turn
        while type(value) is ModuleType and is_own(value.__name__) and rest and rest[0] in vars(value):
            value = vars(value)[rest.pop(0)]
        if type(value) is ModuleType:
            origin = value.__name__
        elif issubclass(type(value), _DEFINITIONS) and hasattr(value, "__name__"):
            origin = f"{value.__module__}.{value.__name__}"  # type: ignore[union-attr]
    return ".".join([origin, *rest]) if origin else ""
