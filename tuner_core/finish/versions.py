"""The versions that a result was made with, for its report."""

import platform
import sys
from functools import cache
from importlib import metadata
from typing import Any

from tuner_core.model.building import components

_ALWAYS = ("sklearn", "numpy", "scipy", "pandas")
_NAMES = {"sklearn": "scikit-learn", "imblearn": "imbalanced-learn"}


def versions_for(models: Any) -> list[tuple[str, str]]:
    """Return the name and version of Tuner, Python, and the libraries that some models come from."""
    packages = [type(part).__module__.partition(".")[0] for part in components(models)]
    versions = [("Tuner", _own_version()), ("Python", platform.python_version())]
    for package in dict.fromkeys([*_ALWAYS, *packages]):
        version = getattr(sys.modules.get(package), "__version__", None)
        if isinstance(version, str):
            versions.append((_NAMES.get(package, package), version))
    return versions


@cache
def _own_version() -> str:
    return metadata.version("tuner-framework")
