"""Fits on a dask.distributed cluster: finding one, or starting one."""

import logging
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib

from tuner_core import Job, Pool, SearchError
from tuner_plugins.arguments import check_above, check_whole
from tuner_plugins.backends import remote
from tuner_plugins.backends.dask_census import Census
from tuner_plugins.backends.dask_pool import ClusterPool

logger = logging.getLogger("tuner_core")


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
        idle_timeout: float = remote.IDLE_SECONDS,
    ) -> None:
        choices = (address, scheduler_file, n_workers, client, cluster)
        if sum(choice is not None for choice in choices) > 1:
            raise ValueError("give only one of address, scheduler_file, n_workers, client and cluster.")

        self.where: Any = None  # The address, the client or the cluster, if one of them is given.
        for where in (address, client, cluster):
            if where is not None:
                self.where = where
        if not isinstance(self.where, str | None) and not self.adopts(self.where):
            raise ValueError(f"it takes an address, a dask Client or a dask cluster, not {self.where!r}.")
        if not isinstance(resources, Mapping | None):
            raise ValueError(f'resources must be a mapping such as {{"GPU": 1}}, not {resources!r}.')

        self.scheduler_file = scheduler_file
        self.n_workers = None if n_workers is None else check_whole("n_workers", n_workers)
        self.connect_timeout = check_above("connect_timeout", connect_timeout, 0)
        self.worker_timeout = None if worker_timeout is None else check_above("worker_timeout", worker_timeout, 0)
        self.idle_timeout = check_above("idle_timeout", idle_timeout, 0)
        self.resources: dict[str, float] = {}
        for name, amount in (resources or {}).items():
            self.resources[name] = check_above(f"resources[{name!r}]", amount, 0)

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
            pool = ClusterPool(client, job, census, self.idle_timeout)
            stack.callback(pool.close)
            pool.start()
            yield pool

    def _client(self, distributed: Any, stack: ExitStack, job: Job) -> Any:
        """Return the client to use. Whatever is opened for it is closed by `stack`."""
        task_client = None
        # If the search is itself a dask task, `worker_client` gives the task's thread back to the worker, which may
        # have no other for the fits. Outside a task, it raises ValueError.
        with suppress(ValueError):
            task_client = stack.enter_context(distributed.worker_client())

        if _is_client(self.where):
            return self.where
        if self.scheduler_file is not None:
            path = Path(self.scheduler_file).expanduser()
            self._wait_for_file(path)
            return self._connect(distributed, stack, scheduler_file=str(path))
        if self.where is not None:
            _refuse_unusable(self.where)
            address = self.where.strip() if isinstance(self.where, str) else self.where
            return self._connect(distributed, stack, address=address)

        if self.n_workers is None:
            if task_client is not None:
                return task_client
            with suppress(ValueError):  # There is no current client.
                return distributed.get_client()
        cluster = stack.enter_context(self._local_cluster(distributed, job))
        return self._connect(distributed, stack, address=cluster)

    def _connect(self, distributed: Any, stack: ExitStack, **where: Any) -> Any:
        try:
            client = distributed.Client(**where, timeout=self.connect_timeout, set_as_default=False)
        except Exception as error:
            raise SearchError(
                f"Can't reach the dask scheduler at {self.where or self.scheduler_file}: {error}. "
                "Check that it is running, and the address and TLS settings."
            ) from error
        stack.callback(_close, client)
        return client

    def _wait_for_file(self, path: Path) -> None:
        deadline = time.monotonic() + self.connect_timeout  # dask would wait for ever.
        while not path.is_file():
            if time.monotonic() > deadline:
                raise SearchError(f"The dask scheduler_file {path} doesn't exist: start the scheduler first.")
            time.sleep(0.1)

    def _local_cluster(self, distributed: Any, job: Job) -> Any:
        n_workers = self.n_workers
        if n_workers is None:
            n_workers = 1 if job.uses_gpu else joblib.cpu_count()
        # The workers are threads, so that a script needs no `__main__` guard. The fits run in child processes anyway.
        return distributed.LocalCluster(
            n_workers=n_workers,
            resources=self.resources,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # By default it listens on every interface.
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            silence_logs=logging.ERROR,
        )


def _is_client(value: Any) -> bool:
    """Tell whether a value is a dask client, without importing dask."""
    return "distributed" in sys.modules and isinstance(value, sys.modules["distributed"].Client)


def _refuse_unusable(client_or_cluster: Any) -> None:
    """Refuse a client or a cluster that a search would wait for in vain."""
    name = type(client_or_cluster).__name__
    if getattr(client_or_cluster, "asynchronous", False):
        raise ValueError(
            f"The dask {name} is asynchronous, and a search would block its event loop. Make one without "
            "asynchronous=True, or run the search in a thread and give the backend the scheduler's address."
        )
    status = getattr(client_or_cluster, "status", None)
    status_name = getattr(status, "name", status)  # A client's status is a string, and a cluster's is an enum.
    if status_name in ("closing", "closed"):
        raise SearchError(f"The dask {name} is closed: open another.")


def _close(client: Any) -> None:
    try:
        client.close(timeout=1)
    except Exception:
        # Without its scheduler, dask may raise anything. That must not hide the search's result or its own error.
        logger.debug("The dask client couldn't be closed.", exc_info=True)
