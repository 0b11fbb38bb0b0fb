"""Identify a library by its version and a package of the user's by its files, without importing either."""

import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from tuner_core.basics.own_code import FOUNDATIONS, is_own_path, namespace_of


class Packages:
    """The code on disk. Each package is looked at once, so later edits need another instance."""

    def __init__(self) -> None:
        self._paths_of = functools.cache(_paths_of)
        self._digest_of = functools.cache(self._version_or_hash)

    def is_library(self, module: str) -> bool:
        """Tell whether a module belongs to Python or is installed."""
        package = module.partition(".")[0]
        if package in sys.builtin_module_names:
            return True
        paths = self._paths_of(package)
        if not paths:
            return False
        return not any(is_own_path(package, path) for path in paths)

    def digests(self, modules: Iterable[str]) -> list[str]:
        """Return the name and the version or hash of each package that holds some of these modules."""
        packages = {module.partition(".")[0] for module in modules}
        return [f"{package} {self._digest_of(package)}" for package in sorted(packages)]

    def _version_or_hash(self, package: str) -> str:
        if self.is_library(package) and not _is_installed_from_a_path(package):
            return _version(package)
        return _hash_files(self._paths_of(package))


def _is_installed_from_a_path(package: str) -> bool:
    """Tell whether a library came from a folder or a repository, where code often changes but not its version."""
    if _is_python_or_foundation(package):
        return False
    try:
        origin = metadata.distribution(package).read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return False
    return origin is not None


def _version(package: str) -> str:
    if _is_python_or_foundation(package):  # A store lists the versions of these separately.
        return ""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # It is installed under another name.
        return str(namespace_of(package).get("__version__"))


def _is_python_or_foundation(package: str) -> bool:
    return package in sys.stdlib_module_names or package in FOUNDATIONS


def _paths_of(package: str) -> list[str]:
    """Return the folders of a top-level package, or the file of a module. A script or notebook has neither."""
    if package in ("", "__main__", "__mp_main__"):
        return []

    if package in sys.modules:
        namespace = namespace_of(package)
        folders = namespace.get("__path__")
        file = namespace.get("__file__")
    else:
        spec = importlib.util.find_spec(package)
        if spec is None:
            return []
        folders = spec.submodule_search_locations
        file = spec.origin if spec.has_location else None

    paths = folders if folders else [file]
    return [os.path.abspath(path) for path in paths if path]


def _hash_files(paths: Iterable[str]) -> str:
    """Return a hash of the names and contents of a package's code files."""
    # The running script is left out, so that a search can resume after the space in it has been edited. The script may
    # lie in the package, as with `python -m package.train`.
    script = namespace_of("__main__").get("__file__") or ""
    script = os.path.realpath(script)

    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(_code_files(path)):
            if os.path.realpath(file) == script:
                continue
            relative_name = os.path.relpath(file, path)
            digest.update(relative_name.encode(errors="surrogatepass"))
            digest.update(Path(file).read_bytes())
    return digest.hexdigest()


def _code_files(path: str) -> Iterator[str]:
    """Yield the readable files that could be imported from a path, or the zip archive that it leads into."""
    if Path(path).is_file():
        yield path
    elif not Path(path).exists():
        for parent in Path(path).parents:
            if parent.is_file():
                yield str(parent)

    for folder, subfolders, file_names in os.walk(path, followlinks=True):
        subfolders[:] = [name for name in subfolders if name.isidentifier() and name != "__pycache__"]
        for name in file_names:
            file = os.path.join(folder, name)
            if name.endswith((".py", ".so", ".pyd")) and os.access(file, os.R_OK):
                yield file
