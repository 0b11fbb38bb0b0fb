"""Know a library by its version and a package of the user's by its files, without importing either."""

import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from tuner_core.basics.own_code import FOUNDATIONS, is_own_place, namespace_of


class Packages:
    """The code on disk. Each package is looked at once, so later edits need another instance."""

    def __init__(self) -> None:
        self._places = functools.cache(_places)
        self._digest = functools.cache(self._read)

    def is_library(self, module: str) -> bool:
        """Tell whether a module belongs to Python or is installed."""
        package = module.partition(".")[0]
        if package in sys.builtin_module_names:
            return True
        places = self._places(package)
        return bool(places) and not any(is_own_place(package, place) for place in places)

    def digests(self, modules: Iterable[str]) -> list[str]:
        """Return a text for each package that holds some of these modules."""
        packages = {module.partition(".")[0] for module in modules}
        return [f"{package} {self._digest(package)}" for package in sorted(packages)]

    def _read(self, package: str) -> str:
        if self.is_library(package) and not _is_installed_from_a_path(package):
            return _version(package)
        # The script holds the space, even if it lies in the package, as with `python -m package.train`.
        script = os.path.realpath(namespace_of("__main__").get("__file__") or "")
        digest = hashlib.sha256()
        for place in self._places(package):
            for file in sorted(_code_files(place)):
                if os.path.realpath(file) != script:
                    digest.update(os.path.relpath(file, place).encode(errors="surrogatepass"))
                    digest.update(Path(file).read_bytes())
        return digest.hexdigest()


def _is_installed_from_a_path(package: str) -> bool:
    """Tell whether a library came from a folder or a repository. It is then often reinstalled under one version."""
    if package in sys.stdlib_module_names or package in FOUNDATIONS:
        return False
    with suppress(metadata.PackageNotFoundError):
        return metadata.distribution(package).read_text("direct_url.json") is not None
    return False


def _version(package: str) -> str:
    if package in sys.stdlib_module_names or package in FOUNDATIONS:  # a store lists the versions of these apart
        return ""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return str(namespace_of(package).get("__version__"))  # it is installed under another name


def _places(package: str) -> list[str]:
    """Return the folders of a top-level package, or the file of a module. A script or notebook has neither."""
    if package in ("", "__main__", "__mp_main__"):
        return []
    if package in sys.modules:
        names = namespace_of(package)
        places = names.get("__path__") or [names.get("__file__")]
    elif spec := importlib.util.find_spec(package):
        places = spec.submodule_search_locations or [spec.origin if spec.has_location else None]
    else:
        return []
    return [os.path.abspath(place) for place in places if place]


def _code_files(place: str) -> Iterator[str]:
    path = Path(place)
    if path.is_file():
        yield place
    elif not path.exists():
        yield from (str(parent) for parent in path.parents if parent.is_file())  # a zip archive
    for folder, folders, files in os.walk(place, followlinks=True):
        folders[:] = [name for name in folders if name.isidentifier() and name != "__pycache__"]
        paths = (os.path.join(folder, name) for name in files if name.endswith((".py", ".so", ".pyd")))
        yield from (path for path in paths if os.access(path, os.R_OK))
