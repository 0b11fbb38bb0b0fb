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
from tuner_core.sending.module_values import ValueCollector, Values
from tuner_core.sending.picklers import own_module_of

_MAX_SETTING_LENGTH = 1000  # This counts items or characters.


class Source(NamedTuple):
    """A module's file, with its path on the driver. A package has `folders`, and a namespace package has no file."""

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
        By name, each module's file, and the values that its members have in the driver. Both are empty for a job that
        holds none of the user's code, unless `is_thorough`.
    settings : dict
        The script's small, plain globals. A function's pickle brings the globals that its code names, but misses a
        global that is named only in a string, as in a pandas query.
    is_thorough : bool
        Whether large tables are sent too, and workers import all of the modules. Even a module that the job doesn't
        name may matter, as its import may register something with a library.
    """

    digests: dict[str, str]
    sources: dict[str, Source]
    values: dict[str, Values]
    settings: dict[str, Any]
    is_thorough: bool


# This maps a module's name to its spec when it was read, and its source. A reload makes a new spec.
_source_cache: dict[str, tuple[Any, Source]] = {}
_cloudpickle_registry_lock = threading.Lock()


def describe_project(code: Sequence[Any], is_thorough: bool) -> Project:
    """Return the project of a job. `code` lists the user's functions, classes and modules that the job holds."""
    modules = own_modules()
    sources = {}
    for name, module in modules.items():
        source = _source_of(module)
        if source is not None:
            sources[name] = source

    digests = {name: source.digest for name, source in sources.items()}
    if not code and not is_thorough:
        return Project(digests, sources={}, values={}, settings={}, is_thorough=is_thorough)

    collector = ValueCollector(sends_large_tables=is_thorough)
    values = {name: collector.collect(modules[name]) for name in sources}
    holds_script_code = any(own_module_of(item) == "__main__" for item in code)
    settings = _script_settings() if holds_script_code else {}
    return Project(digests, sources, values, settings, is_thorough)


@contextmanager
def fileless_modules_by_value() -> Iterator[None]:
    """Within the block, have cloudpickle send the code of the user's modules that have no file for a worker to load."""
    with _cloudpickle_registry_lock, ExitStack() as stack:
        for name, module in own_modules().items():
            if not _source_of(module) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _source_of(module: ModuleType) -> Source | None:
    """Return a module's source. It is read once for each import or reload, so that a later edit reaches no worker."""
    namespace = vars(module)
    spec = namespace.get("__spec__")
    if module.__name__ in _source_cache:
        cached_spec, cached_source = _source_cache[module.__name__]
        if cached_spec is spec:
            return cached_source

    file = namespace.get("__file__")
    try:
        text = namespace["__loader__"].get_data(file) if file else b""
    except (AttributeError, OSError):  # It wasn't loaded from a file, or that is gone.
        return None

    folders = list(namespace["__path__"]) if "__path__" in namespace else None
    contents = repr((file, folders, text))
    digest = hashlib.sha256(contents.encode()).hexdigest()
    source = Source(file, folders, text, digest)
    _source_cache[module.__name__] = (spec, source)
    return source


def _script_settings() -> dict[str, Any]:
    """Return the script's small, plain globals, and those that tell where it lies."""
    namespace = vars(sys.modules["__main__"]).copy()
    settings = {}
    for name, value in namespace.items():
        if not name.startswith("_") and _is_setting(value):
            settings[name] = value

    for name in ("__file__", "__package__"):
        if name in namespace:
            settings[name] = namespace[name]
    return settings


def _is_setting(value: Any) -> bool:
    """Tell whether a value is a number, a short string or the like, or a small container of nothing else."""
    kind = type(value)
    if kind in (str, bytes):
        return len(value) <= _MAX_SETTING_LENGTH
    if kind not in (list, tuple, set, frozenset, dict):
        return kind in ATOMS
    if len(value) > _MAX_SETTING_LENGTH:
        return False

    items = list(value)
    if kind is dict:
        items += value.values()
    return all(type(item) in ATOMS for item in items)
