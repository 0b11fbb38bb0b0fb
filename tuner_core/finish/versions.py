"""The versions that a result was made with, for its report."""

import platform
import sys
from functools import cache
from importlib import metadata
from typing import Any

from tuner_core.model.building import components

_ALWAYS_LISTED = ("sklearn", "numpy", "scipy", "pandas")
_DISTRIBUTION_NAMES = {"sklearn": "scikit-learn", "imblearn": "imbalanced-learn"}


def versions_for(models: Any) -> list[tuple[str, str]]:
    """Return the name and version of Tuner, Python, and the libraries that some models come from."""
    packages = list(_ALWAYS_LISTED)
    for part in components(models):
        package, _, _ = type(part).__module__.partition(".")
        if package not in packages:
            packages.append(package)

    versions = [("Tuner", _own_version()), ("Python", platform.python_version())]
    for package in packages:
        version = getattr(sys.modules.get(package), "__version__", None)
        if isinstance(version, str):
            name = _DISTRIBUTION_NAMES.get(package, package)
            versions.append((name, version))
    return versions


@cache
def _own_version() -> str:
    return metadata.version("tuner-framework")
