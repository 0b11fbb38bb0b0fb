"""Tell from its parameters whether a model runs on a GPU."""

from collections.abc import Iterable
from typing import Any

from tuner_core.basics.values import comes_from, is_estimator
from tuner_core.model.building import components
from tuner_core.space.dimensions import Choice
from tuner_core.space.space import Space

# These are the spellings of the common libraries.
_DEVICE_PARAMETERS = ("device", "device_type", "device_name", "task_type", "tree_method", "accelerator")
_GPU_PREFIXES = ("cuda", "gpu", "mps", "xpu")


def uses_gpu(models: Iterable[Any], space: Space) -> bool:
    """Tell whether any of the models, or any value in the space, asks for a GPU."""
    parts: list[Any] = []
    for model in models:
        parts.extend(filter(is_estimator, components(model)))

    settings: list[tuple[str, Any]] = []
    for part in parts:
        settings.extend(part.get_params(deep=False).items())
    settings.extend(_listed_settings(space))

    for name, value in settings:
        if name in _DEVICE_PARAMETERS and str(value).lower().startswith(_GPU_PREFIXES):
            return True
    return any(comes_from(part, "cuml") for part in parts)


def _listed_settings(space: Space) -> list[tuple[str, Any]]:
    """Return a name and a value for each non-numeric choice in a space. A name loses its prefix, such as "xgb__"."""
    settings = []
    for alternative in space.alternatives:
        for name, dimension in alternative.items():
            if isinstance(dimension, Choice) and not dimension.numeric:
                _, _, own_name = name.rpartition("__")
                for value in dimension.values:
                    settings.append((own_name, value))
    return settings
