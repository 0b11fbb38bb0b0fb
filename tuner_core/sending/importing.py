"""Import the user's modules in a worker: from the files that the driver sent, and with the driver's values."""

import importlib
import logging
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tuner_core.basics.errors import SearchError
from tuner_core.basics.own_code import own_modules
from tuner_core.sending.module_values import ValueSetter
from tuner_core.sending.project import Project

logger = logging.getLogger("tuner_core")


@dataclass
class _ProcessState:
    """What this process has imported. Modules outlast a job, as an import may have changed a library for good."""

    # The user's modules that the process had before its first job. This is None until that job comes.
    initial_modules: set[str] | None = None
    # This maps a module's name to the digest of the source that a job sent for it.
    digests: dict[str, str] = field(default_factory=dict)


class _ThreadState(threading.local):
    import_depth = 0  # The number of imports of the user's modules that are under way, one within another.


_this_process = _ProcessState()
_this_thread = _ThreadState()


def has_had_job() -> bool:
    """Tell whether this process has had a job."""
    return _this_process.initial_modules is not None


def has_other_code(digests: Mapping[str, str]) -> bool:
    """Tell whether an earlier job has left this process with a module that may differ from the driver's.

    `digests` are those of the driver's modules, by name.
    """
    initial_modules = _this_process.initial_modules or set()
    sent_digests = _this_process.digests

    # A module that no job sent was read from this machine's disk, so it has no digest to compare.
    read_from_disk = own_modules().keys() - initial_modules - sent_digests.keys()
    if read_from_disk:
        return True
    return any(digests.get(name) != digest for name, digest in sent_digests.items())


@contextmanager
def importing(project: Project) -> Iterator[None]:
    """Make imports find the project's modules, and give the script's functions a `__main__` of their own.

    Within the block, the modules have the driver's values. Afterwards they get back the values that their import made.
    """
    if _this_process.initial_modules is None:
        _this_process.initial_modules = set(own_modules())
    importlib.invalidate_caches()
    finder = _Finder(project)

    original_main = sys.modules["__main__"]
    script = ModuleType("__main__")
    vars(script).update(project.settings)  # These are the small, plain globals of the user's script.
    sys.modules["__main__"] = script

    sys.meta_path.insert(0, finder)
    try:
        if project.is_thorough:  # Even a module that the job doesn't name may register something with a library.
            _import_all(project)
        finder.set_values()
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.modules["__main__"] = original_main
        finder.restore_values()


def _import_all(project: Project) -> None:
    with _counted_import():
        for name in project.sources:
            try:
                importlib.import_module(name)
            except (Exception, SystemExit):  # The user's module may raise anything, and the job may not need it.
                logger.debug("Can't import %s in a worker.", name, exc_info=True)


def refuse_search_on_import() -> None:
    """Refuse a search that a worker's import has started. Its own workers would start it again, without end."""
    if _this_thread.import_depth > 0:
        raise SearchError(
            'Workers must import your module, and that starts a search: put it under if __name__ == "__main__":'
        )


class _Finder:
    """An entry for `sys.meta_path` that finds a project's modules, and gives them the driver's values."""

    def __init__(self, project: Project) -> None:
        self._sources = project.sources
        self._setter = ValueSetter()
        self._values_to_set = dict(project.values)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        source = self._sources.get(name)
        if source is None:
            return None
        _this_process.digests[name] = source.digest

        if source.file is None:  # It is a namespace package.
            spec = ModuleSpec(name, None)
            spec.submodule_search_locations = source.folders
            return spec
        loader = _Loader(name, source.file, source.text)
        return spec_from_file_location(name, source.file, loader=loader, submodule_search_locations=source.folders)

    def set_values(self) -> None:
        """Give each imported module its values, once. A value may import more modules as it is loaded."""
        with _counted_import():
            while name := self._next_module_to_set():
                values = self._values_to_set.pop(name)
                self._setter.set_members(sys.modules[name], values)

    def restore_values(self) -> None:
        """Give the modules back the values that their import made."""
        self._setter.undo()

    def _next_module_to_set(self) -> str | None:
        for name in self._values_to_set:
            if name in sys.modules:
                return name
        return None


class _Loader(SourceFileLoader):
    """Runs the source that was sent, under the name that its file has on the driver's machine."""

    def __init__(self, name: str, file: str, text: bytes) -> None:
        super().__init__(name, file)
        self._text = text

    def get_data(self, path: str) -> bytes:
        if path == self.path:
            return self._text
        return super().get_data(path)

    def get_code(self, fullname: str) -> CodeType | None:
        file = Path(self.path)
        if file.is_file() and file.read_bytes() == self._text:  # Python may have it compiled already.
            return super().get_code(fullname)
        return self.source_to_code(self._text, self.path)

    def exec_module(self, module: ModuleType) -> None:
        with _counted_import():
            super().exec_module(module)

        # Until the outermost import is over, modules may still be adding to each other.
        if _this_thread.import_depth == 0:
            for finder in sys.meta_path:
                if isinstance(finder, _Finder):
                    finder.set_values()


@contextmanager
def _counted_import() -> Iterator[None]:
    """Count the block as an import. Within it, searches are refused and new modules wait for their values."""
    _this_thread.import_depth += 1
    try:
        yield
    finally:
        _this_thread.import_depth -= 1
