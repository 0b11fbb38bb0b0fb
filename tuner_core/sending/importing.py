"""Import the user's modules in a worker: from the files that the driver sent, and with the driver's values."""

import importlib
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tuner_core.basics.errors import SearchError
from tuner_core.basics.own_code import own_modules
from tuner_core.sending.module_values import Adopter
from tuner_core.sending.project import Project


class _Process:
    """What this process has imported. Modules outlast a job, as an import may have changed a library for good."""

    at_first: set[str] | None = None  # the modules that it had before any job
    digests: dict[str, str] = {}  # noqa: RUF012


class _Thread(threading.local):
    n_imports = 0  # that are under way, one within another


_thread = _Thread()


def has_served() -> bool:
    """Tell whether this process has had a job."""
    return _Process.at_first is not None


def has_other_code(digests: Mapping[str, str]) -> bool:
    """Tell whether an earlier job has made this process import a module that the driver lacks, or has otherwise."""
    from_disk = own_modules().keys() - (_Process.at_first or set()) - _Process.digests.keys()
    return bool(from_disk) or any(digests.get(name) != digest for name, digest in _Process.digests.items())


@contextmanager
def importing(project: Project) -> Iterator[None]:
    """Make imports find the project's modules, and give the script's functions a module of their own."""
    if _Process.at_first is None:
        _Process.at_first = set(own_modules())
    importlib.invalidate_caches()
    finder = _Finder(project)
    usual_main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    vars(sys.modules["__main__"]).update(project.settings)
    sys.meta_path.insert(0, finder)
    try:
        if project.is_thorough:
            _import_all(project)
        finder.adopt_values()
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.modules["__main__"] = usual_main
        finder.adopter.undo()


def _import_all(project: Project) -> None:
    with _one_more_import():
        for name in project.sources:
            with suppress(Exception, SystemExit):  # the job may well have no use for this module
                importlib.import_module(name)


def refuse_search_on_import() -> None:
    """Refuse a search that a worker's import has started. Its own workers would do the same, without end."""
    if _thread.n_imports:
        raise SearchError(
            'Workers must import your module, and that starts a search: put it under if __name__ == "__main__":'
        )


class _Finder:
    """Finds a project's modules for Python's import system."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.adopter = Adopter()
        self._unadopted = dict(project.values)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        source = self.project.sources.get(name)
        if source is None:
            return None
        _Process.digests[name] = source.digest
        if source.file is None:
            spec = ModuleSpec(name, None)
            spec.submodule_search_locations = source.folders
            return spec
        loader = _Loader(name, source.file, source.text)
        return spec_from_file_location(name, source.file, loader=loader, submodule_search_locations=source.folders)

    def adopt_values(self) -> None:
        """Give each imported module its values, once. A value may import more modules as it is loaded."""
        with _one_more_import():
            while name := next((name for name in self._unadopted if name in sys.modules), None):
                self.adopter.adopt(sys.modules[name], self._unadopted.pop(name))


class _Loader(SourceFileLoader):
    """Runs the source that was sent, under the name that its file has on the driver's machine."""

    def __init__(self, name: str, file: str, text: bytes) -> None:
        super().__init__(name, file)
        self._text = text

    def get_data(self, path: str) -> bytes:
        return self._text if path == self.path else super().get_data(path)

    def get_code(self, fullname: str) -> CodeType | None:
        file = Path(self.path)
        if file.is_file() and file.read_bytes() == self._text:  # then Python may have it compiled already
            return super().get_code(fullname)
        return self.source_to_code(self._text, self.path)

    def exec_module(self, module: ModuleType) -> None:
        with _one_more_import():
            super().exec_module(module)
        # Until the outermost import is over, modules may still be adding to each other.
        if not _thread.n_imports:
            for finder in sys.meta_path:
                if isinstance(finder, _Finder):
                    finder.adopt_values()


@contextmanager
def _one_more_import() -> Iterator[None]:
    _thread.n_imports += 1
    try:
        yield
    finally:
        _thread.n_imports -= 1
