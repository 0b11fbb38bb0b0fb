"""Tell the user's own modules from libraries, which are installed."""

import functools
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

# These count as libraries even if they are installed as editable.
FOUNDATIONS = ("tuner_core", "tuner_plugins", "sklearn", "numpy", "scipy", "pandas")

_STDLIB_FOLDERS = (sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "DLLs"))
_INSTALL_FOLDER_NAMES = {"site-packages", "dist-packages"}

# The modules that are known not to be the user's. Checking thousands of them again would take as long as a tiny fit.
_libraries: dict[str, Any] = {}


def own_modules() -> dict[str, ModuleType]:
    """Return the user's modules that have been imported, by name."""
    own = {}
    for name, module in sys.modules.copy().items():
        if _libraries.get(name) is module:
            continue
        if is_own(name):
            own[name] = module
        else:
            _libraries[name] = module
    return own


def is_own(name: Any) -> bool:
    """Tell whether an imported module is the user's Python code, and neither a library nor the script."""
    namespace = namespace_of(name)
    is_under_own_name = namespace.get("__name__") == name  # `sys.modules` also has aliases, such as "os.path".
    if not is_under_own_name or name == "__main__":
        return False

    file = namespace.get("__file__")
    if isinstance(file, str):
        return file.endswith(".py") and is_own_path(name, file)

    # A namespace package has folders, but no file.
    folders = namespace.get("__path__", ())
    return any(is_own_path(name, folder) for folder in folders)


def is_own_or_script(name: Any) -> bool:
    """Tell whether a module is the user's own, or the running script or notebook."""
    return name == "__main__" or is_own(name)


def namespace_of(name: Any) -> Mapping[str, Any]:
    """Return the globals of an imported module, or an empty dict. This doesn't make a lazy module load."""
    module = sys.modules.get(name)
    if not issubclass(type(module), ModuleType):
        return {}
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


@functools.cache
def is_own_path(name: str, path: str) -> bool:
    """Tell whether the file or folder of the module `name` lies outside Python and its installed packages."""
    package = name.partition(".")[0]
    if package in FOUNDATIONS or path.startswith(_STDLIB_FOLDERS):
        return False
    if _INSTALL_FOLDER_NAMES.intersection(path.split(os.sep)):
        return False

    package_path = Path(path.removesuffix("__init__.py"))
    for _ in range(name.count(".")):
        package_path = package_path.parent

    # Wherever pip installs, as with --target, it leaves a folder of metadata beside the packages.
    metadata_folders = package_path.parent.glob("*.dist-info")
    return not any(metadata_folders)
