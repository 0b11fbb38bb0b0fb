"""Which workers a dask cluster has for a search just now, and whether more are worth waiting for."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from tuner_core import SearchError

logger = logging.getLogger("tuner_core")

_GRACE = 60.0  # Lost workers have this many seconds to be restarted.
# A scheduler counts as lost once it has been silent for `worker_timeout`. These are the default and the minimum.
_USUAL_SILENCE_SECONDS = 60.0
_LEAST_SILENCE_SECONDS = 5.0

# These are the names of the workers that each cluster has had, in this search or an earlier one.
_SEEN_NAMES: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


class Census:
    """A running count of a cluster's workers. It decides nothing about where a task runs.

    The client's event loop calls `update` several times a second, and the driver's thread calls `check`.

    Attributes
    ----------
    resources : dict
        What each task takes of a worker's resources.
    threads : dict
        By its address, how many tasks each worker could run at once. Paused and excluded workers are left out.
    excluded : set of str
        The addresses of the workers that can't take part, such as those with other versions.
    """

    def __init__(self, client: Any, resources: dict[str, float], worker_timeout: float | None) -> None:
        self.resources = resources
        self.threads: dict[str, int] = {}
        self.excluded: set[str] = set()
        self._client = client
        self._worker_timeout = worker_timeout
        self._has_warned = False
        # The name of the cluster's class, such as "SLURMCluster", as the scheduler knows it.
        self._cluster_class: str | None = None

        self._last_answer_time = time.monotonic()
        self._last_time_with_workers = self._last_answer_time
        self._unanswered_since: float | None = None

        self._seen_names: set[str] = set()
        cluster = client.cluster
        if cluster is not None:
            self._seen_names = _SEEN_NAMES.setdefault(cluster, set())
        self._has_had_workers = bool(self._seen_names)

    async def update(self) -> None:
        """Ask the scheduler for its workers."""
        if self._unanswered_since is None:
            self._unanswered_since = time.monotonic()
        identity = await self._client.scheduler.identity(n_workers=-1)
        workers = identity["workers"]
        self._seen_names |= {str(worker["name"]) for worker in workers.values()}

        capacities = self._capacities(workers)
        running = [address for address in capacities if workers[address]["status"] == "running"]
        self.threads = {address: capacities[address] for address in running}
        self._last_answer_time = time.monotonic()
        self._unanswered_since = None

        if workers and self.resources and not capacities and not self._has_warned:
            self._has_warned = True
            logger.warning("None of the cluster's workers has the resources %s.", self.resources)

        # A `worker_timeout` limits the time without usable workers, so paused workers don't count. Without a timeout
        # the search gives up only on workers that are lost, so paused workers do count.
        counted = running if self._worker_timeout else list(capacities)
        if counted:
            self._last_time_with_workers = self._last_answer_time
            self._has_had_workers = True
        else:
            self._cluster_class = await self._client.get_metadata(["cluster-manager-info", "type"], None)

    def check(self) -> None:
        """Raise SearchError if the scheduler or the workers have been away so long that no outcome can be expected."""
        if self._is_scheduler_lost():
            raise SearchError("The dask scheduler was lost. Start it and run the search again; store= resumes it.")

        seconds_without_workers = self._last_answer_time - self._last_time_with_workers
        if self._worker_timeout:
            if seconds_without_workers > self._worker_timeout:
                wanted = f" with the resources {self.resources}" if self.resources else ""
                raise SearchError(
                    f"The dask cluster has had no usable workers{wanted} for {self._worker_timeout:g} s. "
                    "Start some, or raise the backend's worker_timeout."
                )
        elif seconds_without_workers > _GRACE and self._has_had_workers and not self._may_get_workers():
            raise SearchError(
                f"The dask cluster has lost its workers, and has had no usable workers for {_GRACE:g} s. "
                "Start some and run the search again; store= resumes it. To wait longer, set worker_timeout."
            )

    def _is_scheduler_lost(self) -> bool:
        if self._client.status != "running":
            return True
        now = time.monotonic()
        unanswered_since = self._unanswered_since  # It is read once, because the event loop may reset it meanwhile.
        if unanswered_since is None:
            return False
        allowed_seconds = max(self._worker_timeout or _USUAL_SILENCE_SECONDS, _LEAST_SILENCE_SECONDS)
        return now - unanswered_since > allowed_seconds

    def _capacities(self, workers: Mapping[str, Any]) -> dict[str, int]:
        """Return how many tasks each worker has room for, even if it is paused. Workers with no room are left out."""
        capacities = {}
        for address, worker in workers.items():
            if address in self.excluded:
                continue
            capacity = worker["nthreads"]
            for name, amount in self.resources.items():
                available = worker["resources"].get(name, 0)
                capacity = min(capacity, available / amount + 1e-9)  # Or 0.3 / 0.1 would be rounded down to 2.
            if int(capacity):
                capacities[address] = int(capacity)
        return capacities

    def _may_get_workers(self) -> bool:
        """Tell whether the cluster adapts, or has asked for workers that may still be in a queue."""
        cluster = self._client.cluster
        if cluster is None:
            # Another program runs the cluster, so only its class is known. A local cluster would have had new workers
            # by now.
            return self._cluster_class is not None and not self._cluster_class.endswith("LocalCluster")

        adaptive = getattr(cluster, "_adaptive", None)
        if getattr(adaptive, "periodic_callback", None):
            return True
        # A cluster keeps listing a batch job of several workers after it has ended. So a batch job counts as queued
        # only if none of its workers has ever been seen.
        return any(names.isdisjoint(self._seen_names) for names in _requested_worker_names(cluster))


def _requested_worker_names(cluster: Any) -> Iterator[set[str]]:
    """Yield the names of the workers of each batch job that a cluster has submitted, as to SLURM."""
    requested = {str(name) for name in getattr(cluster, "requested", ())}
    specs = dict(getattr(cluster, "worker_spec", {}))
    for job_name, spec in specs.items():
        # A job of several workers lists the suffixes of their names as its "group".
        suffixes = spec.get("group", ())
        group = {f"{job_name}{suffix}" for suffix in suffixes}
        names = requested & group
        if names:
            requested -= names
            yield names
    for name in requested:
        yield {name}
