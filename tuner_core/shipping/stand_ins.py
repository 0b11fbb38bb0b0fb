"""The modules that a worker makes to hold the user's code, in place of importing it."""

import importlib.util
import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from tuner_core.shipping.own_code import is_own

_made: dict[str, ModuleType] = {}


class Description(NamedTuple):
    """Where a module lies on the driver's machine, and the names that it has there."""

    name: str
    file: str | None
    folders: list[str] | None
    members: list[str]
    package: "Description | None"


def describe(name: str) -> Description:
    """Return what a worker needs in order to make a stand-in for a module."""
    names, package = vars(sys.modules[name]), name.rpartition(".")[0]
    folders = list(names["__path__"]) if "__path__" in names else None
    # The script must never be run again, and Python imports a package's modules by itself.
    members = [one for one in names if name != "__main__" and f"{name}.{one}" not in sys.modules]
    return Description(name, names.get("__file__"), folders, members, describe(package) if is_own(package) else None)


def stand_in(description: Description) -> ModuleType:
    """Return the stand-in for a module. It is made empty, at the first call."""
    name, file, folders, members, package = description
    if name in _made:
        return _made[name]
    spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=folders) if members else None
    module = sys.modules[name] = _made[name] = importlib.util.module_from_spec(spec) if spec else ModuleType(name)
    if file:
        module.__file__ = file
    if folders is not None:
        module.__path__ = folders
    vars(module)["__getattr__"] = partial(_from_file, name, members)
    if package:
        setattr(stand_in(package), name.rpartition(".")[2], module)
    return module


def _from_file(name: str, members: list[str], member: str) -> Any:
    """Return a member that wasn't sent because no code names it, such as a class in a pickle that a fit loads."""
    module = sys.modules[name]
    if member not in members or not (module.__spec__ and module.__spec__.loader):
        raise AttributeError(f"module {name!r} has no attribute {member!r}")
    sent = {key: value for key, value in vars(module).items() if key != "__getattr__"}
    del module.__getattr__
    try:
        module.__spec__.loader.exec_module(module)
    except OSError as error:
        raise ImportError(f"No code names {name}.{member}, so it wasn't sent: import it where it is used.") from error
    finally:
        vars(module).update(sent)
    return getattr(module, member)


@contextmanager
def passing_modules() -> Iterator[None]:
    """Forget, at the end, the user's modules that were made or imported meanwhile."""
    before = dict(sys.modules)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for name in [*_made, *filter(is_own, sys.modules.keys() - before.keys())]:
            sys.modules.pop(name, None)
        sys.modules.update({name: before[name] for name in _made if name in before})
        _made.clear()
        linecache.clearcache()
