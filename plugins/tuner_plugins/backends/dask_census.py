"""What a dask cluster can do for a search just now, and whether it is worth waiting for."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from tuner_core import SearchError

logger = logging.getLogger("tuner_core")

_GRACE = 60.0  # seconds in which lost workers may be restarted
_SILENCE, _LEAST_SILENCE = 60.0, 5.0  # seconds for which a scheduler may not answer

# The workers that each cluster has had, in this search or an earlier one.
_SEEN_NAMES: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


class Census:
    """Keeps count of a cluster's workers. It decides nothing about where a task runs.

    Attributes
    ----------
    resources : dict
        What each task takes of a worker's resources.
    threads : dict
        By its address, how many tasks each worker could run at once. Paused and unfit ones are left out.
    unfit : set of str
        The workers that can't take part.
    """

    def __init__(self, client: Any, resources: dict[str, float], worker_timeout: float | None) -> None:
        self._client, self.resources, self._worker_timeout = client, resources, worker_timeout
        self.threads: dict[str, int] = {}
        self.unfit: set[str] = set()
        self._heard = self._staffed = time.monotonic()
        self._asked: float | None = None
        self._has_warned = False
        self._manager: str | None = None
        cluster = client.cluster
        self._seen_names = set[str]() if cluster is None else _SEEN_NAMES.setdefault(cluster, set())
        self._had_workers = bool(self._seen_names)

    async def update(self) -> None:
        """Ask the scheduler."""
        self._asked = self._asked or time.monotonic()
        workers = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        self._seen_names |= {str(worker["name"]) for worker in workers.values()}
        able = {address: one for address, one in workers.items() if address not in self.unfit and self._room(one)}
        self.threads = {address: self._room(one) for address, one in able.items() if one["status"] == "running"}
        self._heard, self._asked = time.monotonic(), None
        if workers and self.resources and not able and not self._has_warned:
            self._has_warned = True
            logger.warning("None of the cluster's workers has the resources %s.", self.resources)
        if self.threads if self._worker_timeout else able:  # paused workers aren't lost, but they aren't usable either
            self._staffed, self._had_workers = self._heard, True
        else:
            self._manager = await self._client.get_metadata(["cluster-manager-info", "type"], None)

    def check(self) -> None:
        """Raise if no outcome is to be expected any more."""
        silence = time.monotonic() - (self._asked or math.inf)
        if self._client.status != "running" or silence > max(self._worker_timeout or _SILENCE, _LEAST_SILENCE):
            raise SearchError("The dask scheduler was lost. Start it and run the search again; store= resumes it.")
        waited = self._heard - self._staffed
        if self._worker_timeout and waited > self._worker_timeout:
            wanted = f" with the resources {self.resources}" if self.resources else ""
            raise SearchError(
                f"The dask cluster has had no usable workers{wanted} for {self._worker_timeout:g} s. "
                "Start some, or raise the backend's worker_timeout."
            )
        if not self._worker_timeout and waited > _GRACE and self._had_workers and not self._may_get_workers():
            raise SearchError(
                f"The dask cluster has lost its workers, and has had no usable workers for {_GRACE:g} s. "
                "Start some and run the search again; store= resumes it. To wait longer, set worker_timeout."
            )

    def _room(self, worker: Mapping[str, Any]) -> int:
        limits = [worker["resources"].get(name, 0) / amount + 1e-9 for name, amount in self.resources.items()]
        return int(min([worker["nthreads"], *limits]))

    def _may_get_workers(self) -> bool:
        """Tell whether the cluster adapts, or has asked for workers that may still be in a queue."""
        if (cluster := self._client.cluster) is not None:
            is_adaptive = getattr(getattr(cluster, "_adaptive", None), "periodic_callback", None)
            return bool(is_adaptive) or any(names.isdisjoint(self._seen_names) for names in _jobs(cluster))
        # Of another program's cluster only the class is known. A local one would have had new workers by now.
        return self._manager is not None and not self._manager.endswith("LocalCluster")


def _jobs(cluster: Any) -> Iterator[set[str]]:
    """Yield the workers' names for each job that a cluster has asked for. It never forgets one that had several."""
    requested = {str(name) for name in getattr(cluster, "requested", ())}
    for job, spec in dict(getattr(cluster, "worker_spec", {})).items():
        if names := requested & {f"{job}{suffix}" for suffix in spec.get("group", ())}:
            requested -= names
            yield names
    for name in requested:
        yield {name}
