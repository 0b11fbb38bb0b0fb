"""Tell the user's own modules from libraries, which are installed."""

import functools
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

FOUNDATIONS = ("tuner_core", "tuner_plugins", "sklearn", "numpy", "scipy", "pandas")  # libraries, even if editable
_PYTHONS_FOLDERS = (sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "DLLs"))
_INSTALLERS_FOLDERS = {"site-packages", "dist-packages"}

_libraries: dict[str, Any] = {}  # to look at these thousands again would take as long as a tiny fit


def own_modules() -> dict[str, ModuleType]:
    """Return the user's modules that have been imported, by name."""
    unknown = [(name, module) for name, module in sys.modules.copy().items() if _libraries.get(name) is not module]
    own = {name: module for name, module in unknown if is_own(name)}
    _libraries.update((name, module) for name, module in unknown if name not in own)
    return own


def is_own(name: Any) -> bool:
    """Tell whether an imported module is the user's Python code, and neither a library nor the script."""
    names = namespace_of(name)
    if names.get("__name__") != name or name == "__main__":
        return False
    file = names.get("__file__")
    if isinstance(file, str):
        return file.endswith(".py") and is_own_place(name, file)
    return any(is_own_place(name, folder) for folder in names.get("__path__", ()))


def is_own_or_script(name: Any) -> bool:
    """Tell whether a module is the user's own, or the running script or notebook."""
    return name == "__main__" or is_own(name)


def namespace_of(name: Any) -> Mapping[str, Any]:
    """Return the globals of an imported module, or nothing. A module that loads lazily is left asleep."""
    module = sys.modules.get(name)
    if not issubclass(type(module), ModuleType):
        return {}
    names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return names


@functools.cache
def is_own_place(name: str, place: str) -> bool:
    """Tell whether the file or folder of a module lies outside Python and its installed packages."""
    if name.partition(".")[0] in FOUNDATIONS:
        return False
    if place.startswith(_PYTHONS_FOLDERS) or _INSTALLERS_FOLDERS.intersection(place.split(os.sep)):
        return False
    top_level = Path(place.removesuffix("__init__.py"))
    for _ in range(name.count(".")):
        top_level = top_level.parent
    # Wherever pip installs, as with --target, it leaves a folder of metadata beside the packages.
    return not any(top_level.parent.glob("*.dist-info"))
