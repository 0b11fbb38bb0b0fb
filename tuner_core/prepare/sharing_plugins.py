"""Give the search its decomposers and shortcuts."""

from typing import Any

import numpy as np

from tuner_core.basics.own_code import is_own_or_script
from tuner_core.hooks.registry import Registry
from tuner_core.sharing.faults import skipping
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.space import Space
from tuner_core.worker.job import Job

_LARGE_TARGET = 100  # If a value of y is further than this from zero, a prediction's rounding may show in a score.


def make_sharing(job: Job, space: Space, share: bool, registry: Registry) -> tuple[SharingPlanner, list[Any]]:
    """Return the job's sharing planner, and the classes of the decomposers and shortcuts that the user wrote."""
    decomposers = _make_all("decomposer", registry)
    shortcuts = _safe_shortcuts(job, registry)
    planner = SharingPlanner(
        job.estimator,
        space,
        job.data,
        job.seed,
        decomposers,
        shortcuts,
        share=share,
        separate_sizes=bool(job.time_budget),  # A huge model mustn't use up the time before a small one has a score.
        shape=job.folds.shape,
    )
    plugins = [*decomposers.values(), *shortcuts.values()]
    own_classes = [type(plugin) for plugin in plugins if is_own_or_script(type(plugin).__module__)]
    return planner, own_classes


def _safe_shortcuts(job: Job, registry: Registry) -> dict[str, Any]:
    """Return the shortcuts that give the job's metrics the scores that plain fits would."""
    shortcuts = _make_all("shortcut", registry)
    if _would_show_rounding(job):
        for label, shortcut in list(shortcuts.items()):
            differs_in_last_digits = getattr(shortcut, "rounds_otherwise", False)
            if differs_in_last_digits:
                del shortcuts[label]
    if any(metric.measures_model for metric in job.metrics):
        return {}  # A shortcut's models predict as plain ones do, but may be of another size.
    return shortcuts


def _would_show_rounding(job: Job) -> bool:
    """Tell whether the last digits of a prediction could move a score by 1e-9, as with squared errors of prices."""
    # R² doesn't grow with the size of y. A scorer of None is the model's own `score`, which is usually R² or accuracy.
    if all(metric.standard == "r2" or metric.is_own_score for metric in job.metrics):
        return False
    try:
        targets = np.asarray(job.data.y, float)
        largest = np.abs(targets).max()
    except (TypeError, ValueError):  # The targets aren't numbers.
        return True
    return bool(largest > _LARGE_TARGET) or any(metric.is_function for metric in job.metrics)


def _make_all(kind: str, registry: Registry) -> dict[str, Any]:
    """Return the plugins of one kind by their labels, without any that fails to start."""
    plugins: dict[str, Any] = {}
    for name in sorted(registry.catalogue(kind)):
        with skipping(f"{kind} {name!r}", plugins):
            plugins[registry.label(kind, name)] = registry.make(kind, name)
    return plugins
