"""The user's modules and script as the driver has them, in the form that a worker is sent."""

import hashlib
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from tuner_core.basics.own_code import own_modules
from tuner_core.basics.values import ATOMS
from tuner_core.sending.module_values import Describer, Values
from tuner_core.sending.picklers import home_of

_SETTING_SIZE = 1000  # items or characters


class Source(NamedTuple):
    """A module's file, where the driver has it. A package has `folders`, and a namespace package has no file."""

    file: str | None
    folders: list[str] | None
    text: bytes
    digest: str


class Project(NamedTuple):
    """What a worker needs in order to run the user's code.

    Attributes
    ----------
    digests : dict
        By name, a digest of each of the user's modules that the driver has imported.
    sources, values : dict
        By name, the file and the values of each. Both are empty for a job that holds none of the user's code.
    settings : dict
        The script's small, plain globals. Its functions bring those that they name, but not one in a pandas query.
    is_thorough : bool
        Whether large tables are sent too, and workers import the modules that the job doesn't name. One of those may
        register something with a library.
    """

    digests: dict[str, str]
    sources: dict[str, Source]
    values: dict[str, Values]
    settings: dict[str, Any]
    is_thorough: bool


_read: dict[str, tuple[Any, Source]] = {}  # by a module's name, its spec and its source
_registering = threading.Lock()


def describe_project(code: Sequence[Any], is_thorough: bool) -> Project:
    """Return the project of a job that holds some functions, classes and modules of the user's."""
    modules = own_modules()
    sources = {name: source for name, module in modules.items() if (source := _source_of(module))}
    digests = {name: source.digest for name, source in sources.items()}
    if not code and not is_thorough:
        return Project(digests, {}, {}, {}, is_thorough)
    describer = Describer(sends_large_tables=is_thorough)
    values = {name: describer.describe(modules[name]) for name in sources}
    holds_script = any(home_of(item) == "__main__" for item in code)
    return Project(digests, sources, values, _script_settings() if holds_script else {}, is_thorough)


@contextmanager
def whole_if_fileless() -> Iterator[None]:
    """Have the code of a module whose file is gone pickled whole, as the script's is, since no worker can import it."""
    with _registering, ExitStack() as stack:
        for name, module in own_modules().items():
            if not _source_of(module) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _source_of(module: ModuleType) -> Source | None:
    """Return a module's source. It is read once for each import or reload, so that a later edit reaches no worker."""
    names = vars(module)
    spec, source = _read.get(module.__name__, (None, None))
    if source and spec is names.get("__spec__"):
        return source
    file = names.get("__file__")
    try:
        text = names["__loader__"].get_data(file) if file else b""
    except (AttributeError, OSError):  # it wasn't loaded from a file, or that is gone
        return None
    folders = list(names["__path__"]) if "__path__" in names else None
    digest = hashlib.sha256(repr((file, folders, text)).encode()).hexdigest()
    source = Source(file, folders, text, digest)
    _read[module.__name__] = names.get("__spec__"), source
    return source


def _script_settings() -> dict[str, Any]:
    names = vars(sys.modules["__main__"]).copy()
    settings = {name: value for name, value in names.items() if not name.startswith("_") and _is_setting(value)}
    return settings | {name: names[name] for name in ("__file__", "__package__") if name in names}


def _is_setting(value: Any) -> bool:
    if type(value) in (str, bytes):
        return len(value) <= _SETTING_SIZE
    if type(value) in (list, tuple, set, frozenset, dict):
        items = [*value, *value.values()] if type(value) is dict and len(value) <= _SETTING_SIZE else value
        return len(value) <= _SETTING_SIZE and all(type(item) in ATOMS for item in items)
    return type(value) in ATOMS
