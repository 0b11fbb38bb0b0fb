"""Tell the user's own packages from libraries, and hash each whole, without importing any."""

import functools
import hashlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tuner_core.fingerprints.installed import Installed, Record, edits
from tuner_core.fingerprints.mentions import mentions

_SCRIPTS = ("__main__", "__mp_main__")
# A problem's fingerprint has the versions of these, so they are libraries even where no record lists them.
_FOUNDATIONS = ("tuner_core", "tuner_plugins", "sklearn", "numpy", "scipy", "pandas")


class _Package(NamedTuple):
    """A top-level package or module. It has several `places` if it is a namespace package."""

    places: dict[Path, list[Record]]
    is_library: bool


class _Source(NamedTuple):
    digests: list[str]
    imports: set[str]


class Packages:
    """The code on disk. Each package is read once, so later edits need another instance."""

    def __init__(self) -> None:
        self._installed = Installed()
        self._find = functools.cache(self._locate)
        self._read = functools.cache(self._read_package)
        self._script: dict[str, _Source] = {}  # the running script, by the name that it has in its package

    def is_library(self, module: str) -> bool:
        """Tell whether a module belongs to Python or to an installed distribution."""
        return self._find(module.partition(".")[0]).is_library

    def digests(self, modules: Iterable[str]) -> list[str]:
        """Return digests of the packages that hold some modules, and of all that these import in turn."""
        return sorted({digest for source in self._sources(modules) for digest in source.digests})

    def imports(self, modules: Iterable[str]) -> set[str]:
        """Return all that the user's packages that hold some modules may import, directly or not."""
        return {name for source in self._sources(modules) for name in source.imports}

    def _sources(self, modules: Iterable[str]) -> Iterator[_Source]:
        seen: set[str] = set()
        pending = set(modules)
        while pending:
            module = pending.pop()
            seen.add(module)
            package = module.partition(".")[0]
            source = self._read(package)
            if module != package:
                source = self._script.get(module, _Source([], set()))
            yield source
            pending |= (source.imports | {package}) - seen

    def _locate(self, name: str) -> _Package:
        places = _places(name)
        if name in sys.stdlib_module_names and all(map(_is_pythons, places)):
            return _Package({}, True)
        records = {place: self._installed.records_of(name, place.parent) for place in places}
        if name in _FOUNDATIONS:
            return _Package({place: found for place, found in records.items() if found}, True)
        return _Package(records, bool(records) and all(records.values()))

    def _read_package(self, name: str) -> _Source:
        whole = _Source([], set())
        script = os.path.realpath(getattr(sys.modules.get("__main__"), "__file__", None) or "")
        for place, records in self._find(name).places.items():
            if records:
                whole.digests.extend(self._installed.with_requirements(records))
                whole.digests.extend(edits(_code_files(place), place.parent, records))
                continue
            for file in map(Path, _code_files(place)):
                path = file.relative_to(place.parent)
                source = _read_file(file.read_bytes(), path)
                if os.path.realpath(file) == script and path.parent.parts:
                    # It holds the space, as in `python -m package.train`, so it counts only if it is imported too.
                    self._script[".".join(path.with_suffix("").parts)] = source
                else:
                    whole.digests.extend(source.digests)
                    whole.imports.update(source.imports)
        return whole


def _places(name: str) -> list[Path]:
    """Return the folders of a top-level package, or the file of a module. A script or notebook has neither."""
    if not name or name in _SCRIPTS:
        return []
    if name in sys.modules:
        namespace = getattr(sys.modules[name], "__dict__", {})
        folders, file = namespace.get("__path__"), namespace.get("__file__")
    elif spec := importlib.util.find_spec(name):
        folders, file = spec.submodule_search_locations, spec.origin if spec.has_location else None
    else:
        return []
    return [Path(place).absolute() for place in folders or [file] if place]


def _is_pythons(place: Path) -> bool:
    homes = (sysconfig.get_path("stdlib"), sys.base_prefix + "/DLLs")
    return any(map(place.is_relative_to, homes)) and "site-packages" not in place.parts


def _code_files(place: Path) -> Iterator[str]:
    if place.is_file():
        yield str(place)
    elif not place.exists():
        yield from (str(parent) for parent in place.parents if parent.is_file())  # a zip archive
    for folder, folders, files in os.walk(place, followlinks=True):
        folders[:] = [name for name in folders if name.isidentifier() and name != "__pycache__"]
        paths = (os.path.join(folder, name) for name in files if name.endswith((".py", ".so", ".pyd")))
        yield from (path for path in paths if os.access(path, os.R_OK))


def _read_file(content: bytes, path: Path) -> _Source:
    digest = f"{path.as_posix()} {hashlib.sha256(content).hexdigest()}"
    return _Source([digest], set(_imports(content, ".".join(path.parent.parts))) if path.suffix == ".py" else set())


@functools.lru_cache(maxsize=1024)
def _imports(content: bytes, package: str) -> frozenset[str]:
    try:
        return mentions(compile(content, "<a file of yours>", "exec", dont_inherit=True), package).modules
    except (SyntaxError, ValueError):  # it can't be imported, so it imports nothing
        return frozenset()
