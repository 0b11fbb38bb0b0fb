"""Fits on a dask.distributed cluster: finding one, or starting one."""

import logging
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib

from tuner_core import Job, Pool, SearchError
from tuner_plugins.arguments import above, whole
from tuner_plugins.backends import guest
from tuner_plugins.backends.dask_census import Census
from tuner_plugins.backends.dask_pool import ClusterPool


class Dask:
    """Runs fits in child processes of a cluster's workers.

    It uses the cluster that you name, else the current client, else a local cluster of its own.

    Parameters
    ----------
    address : str, optional
        The scheduler, such as "tcp://127.0.0.1:8786". For "tls://", dask's own settings supply the certificates.
    scheduler_file : str, optional
        The file that the scheduler wrote its address to.
    n_workers : int, optional
        Start a local cluster of this size, even if there is a current client. By default, one worker per core.
    connect_timeout : float, default=5
        Seconds to wait for the scheduler at the start.
    worker_timeout : float, optional
        Seconds to go on with no worker, or no answer from the scheduler, before giving up. By default it waits for as
        long as workers may come, and otherwise for a minute.
    client : distributed.Client, optional
        A client to use. It stays open.
    cluster : distributed.deploy.Cluster, optional
        A cluster to use, such as a `SLURMCluster`. It stays open.
    resources : dict, optional
        What each running fit takes of a worker's resources, such as `{"GPU": 1}`.
    idle_timeout : float, default=5
        Seconds for which the workers' fitting processes wait for another search.
    """

    survives_crashes = True

    def __init__(
        self,
        address: str | None = None,
        scheduler_file: str | os.PathLike[str] | None = None,
        n_workers: int | None = None,
        connect_timeout: float = 5,
        worker_timeout: float | None = None,
        client: Any = None,
        cluster: Any = None,
        resources: Mapping[str, float] | None = None,
        idle_timeout: float = guest.IDLE_SECONDS,
    ) -> None:
        if sum(value is not None for value in (address, scheduler_file, n_workers, client, cluster)) > 1:
            raise ValueError("give only one of address, scheduler_file, n_workers, client and cluster.")
        self.where = next((one for one in (address, client, cluster) if one is not None), None)
        if not (self.where is None or isinstance(self.where, str) or self.adopts(self.where)):
            raise ValueError(f"it takes an address, a dask Client or a dask cluster, not {self.where!r}.")
        if not isinstance(resources, Mapping | None):
            raise ValueError(f'resources must be a mapping such as {{"GPU": 1}}, not {resources!r}.')
        self.scheduler_file = scheduler_file
        self.n_workers = None if n_workers is None else whole("n_workers", n_workers)
        self.connect_timeout = above("connect_timeout", connect_timeout, 0)
        self.worker_timeout = None if worker_timeout is None else above("worker_timeout", worker_timeout, 0)
        self.idle_timeout = above("idle_timeout", idle_timeout, 0)
        self.resources = {name: above(f"resources[{name!r}]", one, 0) for name, one in (resources or {}).items()}

    @staticmethod
    def adopts(value: Any) -> bool:
        """Tell whether a value is a client or a cluster, either of which may stand for this backend."""
        return _is_client(value) or hasattr(value, "scheduler_address")

    @contextmanager
    def open(self, job: Job) -> Iterator[Pool]:
        """Return a pool on the cluster. Only a cluster that was started here is closed afterwards."""
        try:
            import distributed
        except ImportError as error:
            raise SearchError(
                'The dask backend needs the [dask] extra: run pip install ".[dask]" in Tuner\'s folder.'
            ) from error
        with ExitStack() as stack:
            client = self._client(distributed, stack, job)
            _refuse_unusable(client)
            census = Census(client, self.resources, self.worker_timeout)
            pool = stack.enter_context(closing(ClusterPool(client, job, census, self.idle_timeout)))
            pool.start()
            yield pool

    def _client(self, distributed: Any, stack: ExitStack, job: Job) -> Any:
        current = None
        with suppress(ValueError):
            # Within a task, this gives the task's thread back to the worker, which may have no other.
            current = stack.enter_context(distributed.worker_client())
        if _is_client(self.where):
            return self.where
        if self.scheduler_file is not None:
            where = {"scheduler_file": self._wait_for_file(Path(self.scheduler_file).expanduser())}
        elif self.where is not None:
            _refuse_unusable(self.where)
            where = {"address": self.where.strip() if isinstance(self.where, str) else self.where}
        else:
            if self.n_workers is None:
                with suppress(ValueError):
                    return current or distributed.get_client()
            where = {"address": stack.enter_context(self._local_cluster(distributed, job))}
        try:
            client = distributed.Client(**where, timeout=self.connect_timeout, set_as_default=False)
        except Exception as error:
            raise SearchError(
                f"Can't reach the dask scheduler at {self.where or self.scheduler_file}: {error}. "
                "Check that it is running, and the address and TLS settings."
            ) from error
        stack.callback(_close, client)
        return client

    def _wait_for_file(self, path: Path) -> str:
        deadline = time.monotonic() + self.connect_timeout  # dask would wait for ever
        while not path.is_file():
            if time.monotonic() > deadline:
                raise SearchError(f"The dask scheduler_file {path} doesn't exist: start the scheduler first.")
            time.sleep(0.1)
        return str(path)

    def _local_cluster(self, distributed: Any, job: Job) -> Any:
        # The fits run in child processes anyway. Threads as workers spare scripts a `__main__` guard.
        return distributed.LocalCluster(
            n_workers=self.n_workers or (1 if job.uses_gpu else joblib.cpu_count()),
            resources=self.resources,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # by default it listens on every interface
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            silence_logs=logging.ERROR,
        )


def _is_client(value: Any) -> bool:
    return "distributed" in sys.modules and isinstance(value, sys.modules["distributed"].Client)


def _refuse_unusable(given: Any) -> None:
    """Refuse a client or a cluster that a search would wait for in vain."""
    name = type(given).__name__
    if getattr(given, "asynchronous", False):
        raise ValueError(
            f"The dask {name} is asynchronous, and a search would block its event loop. Make one without "
            "asynchronous=True, or run the search in a thread and give the backend the scheduler's address."
        )
    status = getattr(given, "status", None)
    if getattr(status, "name", status) in ("closing", "closed"):
        raise SearchError(f"The dask {name} is closed: open another.")


def _close(client: Any) -> None:
    with suppress(Exception):  # a lost scheduler can't say goodbye
        client.close(timeout=1)
