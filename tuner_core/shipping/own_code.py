"""Tell the user's own modules from libraries, which workers are expected to have."""

import functools
import os
import sys
import sysconfig
from collections.abc import Iterable
from typing import Any

from tuner_core.fingerprints.packages import Packages

_LIBRARY_FOLDERS = ("site-packages", "dist-packages", sysconfig.get_path("stdlib"))
_LIBRARIES = ("tuner_core", "tuner_plugins", "sklearn", "joblib", "loky", "cloudpickle")  # even as editable installs


def is_own(name: Any) -> bool:
    """Tell whether an imported module is the user's Python code, and neither a library nor the script."""
    if not isinstance(name, str) or name == "__main__":
        return False
    names = getattr(sys.modules.get(name), "__dict__", {})
    file = names.get("__file__")
    if file:
        return str(file).endswith(".py") and lies_in_own_folder(name, [file])
    return lies_in_own_folder(name, names.get("__path__", ()))


def is_own_or_script(name: Any) -> bool:
    """Tell whether a module is the user's own, or the running script or notebook."""
    return name == "__main__" or is_own(name)


def lies_in_own_folder(name: str, paths: Iterable[str]) -> bool:
    """Tell whether a module with these files or folders is outside every library."""
    places = tuple(map(os.fspath, paths))
    return bool(places) and _is_outside_libraries(name.partition(".")[0], places)


@functools.lru_cache(maxsize=4096)
def _is_outside_libraries(package: str, places: tuple[str, ...]) -> bool:
    if package in _LIBRARIES or any(folder in place for folder in _LIBRARY_FOLDERS for place in places):
        return False
    return not Packages().is_library(package)  # as after pip install --target
