"""Act on a library as soon as it is there, without importing it."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[Any], object]


@contextmanager
def once_imported(name: str, action: Action) -> Iterator[None]:
    """Call `action` with a module: now if it is imported, or else when the code within this context imports it."""
    if module := sys.modules.get(name):
        action(module)
        yield
        return
    watcher = _Watcher(name, action)
    sys.meta_path.insert(0, watcher)
    try:
        yield
    finally:
        sys.meta_path.remove(watcher)


class _Watcher:
    """A finder that leaves the finding to the others, and adds the action to the loader that they return."""

    def __init__(self, name: str, action: Action) -> None:
        self._name = name
        self._action = action
        self._is_finding = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            self._add_action(spec.loader)
        return spec

    def _add_action(self, loader: Any) -> None:
        usual = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            loader.exec_module = usual
            usual(module)
            self._action(module)

        loader.exec_module = exec_module
