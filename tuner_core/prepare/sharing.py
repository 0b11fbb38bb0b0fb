"""Give the search its decomposers and shortcuts."""

from typing import Any

from tuner_core.registry import Registry
from tuner_core.sharing.faults import skipping
from tuner_core.sharing.sharing import Sharing
from tuner_core.space.space import Space
from tuner_core.worker.job import Job


def make_sharing(job: Job, space: Space, share: bool, registry: Registry) -> Sharing:
    """Return what works out the graphs of the job's candidates."""
    plugins = _all_of("decomposer", registry), _all_of("shortcut", registry)
    return Sharing(
        job.estimator, space, job.data, job.seed, *plugins, share=share, separate_sizes=bool(job.time_budget)
    )


def _all_of(kind: str, registry: Registry) -> dict[str, Any]:
    plugins: dict[str, Any] = {}
    for name in sorted(registry.catalogue(kind)):
        with skipping(f"{kind} {name!r}", plugins):
            plugins[registry.label(kind, name)] = registry.make(kind, name)
    return plugins
