"""Call a function as soon as a library has been imported, without causing that import."""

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
    module = sys.modules.get(name)
    if module:
        action(module)
        yield
        return

    hook = _ImportHook(name, action)
    sys.meta_path.insert(0, hook)
    try:
        yield
    finally:
        sys.meta_path.remove(hook)


class _ImportHook:
    """An entry for `sys.meta_path`. It lets the other entries find the module, and adds the action to their loader."""

    def __init__(self, name: str, action: Action) -> None:
        self._name = name
        self._action = action
        self._is_finding = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._is_finding:
            return None

        # This search comes back to every entry of `sys.meta_path`, so a flag keeps it from recursing.
        self._is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding = False

        if spec and spec.loader:
            self._add_action(spec.loader)
        return spec

    def _add_action(self, loader: Any) -> None:
        original_exec_module = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            loader.exec_module = original_exec_module
            original_exec_module(module)
            self._action(module)

        loader.exec_module = exec_module
