"""Tell from its parameters whether a model runs on a GPU."""

from collections.abc import Iterable
from typing import Any

from tuner_core.basics.values import comes_from, is_estimator
from tuner_core.model.building import components
from tuner_core.space.dimensions import Choice
from tuner_core.space.space import Space

# As the common libraries spell it.
_PARAMETERS = ("device", "device_type", "device_name", "task_type", "tree_method", "accelerator")
_DEVICES = ("cuda", "gpu", "mps", "xpu")


def uses_gpu(models: Iterable[Any], space: Space) -> bool:
    """Tell whether any of the models, or any value in the space, asks for a GPU."""
    parts = [part for model in models for part in components(model) if is_estimator(part)]
    settings = [setting for part in parts for setting in part.get_params(deep=False).items()]
    for alternative in space.alternatives:
        listed = ((name, one) for name, one in alternative.items() if isinstance(one, Choice) and not one.numeric)
        settings += [(name.rpartition("__")[2], value) for name, one in listed for value in one.values]
    asks = any(name in _PARAMETERS and str(value).lower().startswith(_DEVICES) for name, value in settings)
    return asks or any(comes_from(part, "cuml") for part in parts)
