"""Give the search its decomposers and shortcuts."""

from typing import Any

import numpy as np

from tuner_core.basics.own_code import is_own_or_script
from tuner_core.hooks.registry import Registry
from tuner_core.sharing.faults import skipping
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.space import Space
from tuner_core.worker.job import Job

_MODEST_TARGET = 100


def make_sharing(job: Job, space: Space, share: bool, registry: Registry) -> tuple[SharingPlanner, list[Any]]:
    """Return what works out the graphs of the job's candidates, and the classes of the user's own plugins for that."""
    decomposers, shortcuts = _all_of("decomposer", registry), _all_of("shortcut", registry)
    if _would_show_rounding(job):
        shortcuts = {name: one for name, one in shortcuts.items() if not getattr(one, "rounds_otherwise", False)}
    if any(metric.measures_model for metric in job.metrics):
        shortcuts = {}  # their models predict as plain ones do, but may be of another size
    sharing = SharingPlanner(
        job.estimator,
        space,
        job.data,
        job.seed,
        decomposers,
        shortcuts,
        share=share,
        separate_sizes=bool(job.time_budget),
        shape=job.folds.shape,
    )
    classes = map(type, (*decomposers.values(), *shortcuts.values()))
    return sharing, [one for one in classes if is_own_or_script(one.__module__)]


def _would_show_rounding(job: Job) -> bool:
    """Tell whether the last digits of a prediction could move a score by 1e-9, as with squared errors of prices."""
    if all(metric.standard == "r2" or metric.scorer is None for metric in job.metrics):
        return False
    try:
        is_large = bool(np.abs(np.asarray(job.data.y, float)).max() > _MODEST_TARGET)
    except (TypeError, ValueError):  # not numbers
        is_large = True
    return is_large or any(metric.is_function for metric in job.metrics)


def _all_of(kind: str, registry: Registry) -> dict[str, Any]:
    plugins: dict[str, Any] = {}
    for name in sorted(registry.catalogue(kind)):
        with skipping(f"{kind} {name!r}", plugins):
            plugins[registry.label(kind, name)] = registry.make(kind, name)
    return plugins
