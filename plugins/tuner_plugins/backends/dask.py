"""Fits on a dask.distributed cluster: finding one, or starting one."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib

from tuner_core import Job, Pool, SearchError
from tuner_plugins.arguments import above, whole
from tuner_plugins.backends.dask_pool import ClusterPool


class Dask:
    """Runs fits in child processes of a cluster's workers.

    It uses the `address` or `scheduler_file` if given, else the current client, else a local cluster of its own.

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
    worker_timeout : float, default=60
        Seconds to go on with no worker, or no answer from the scheduler, before giving up.
    """

    survives_crashes = True

    def __init__(
        self,
        address: str | None = None,
        scheduler_file: str | os.PathLike[str] | None = None,
        n_workers: int | None = None,
        connect_timeout: float = 5,
        worker_timeout: float = 60,
    ) -> None:
        if sum(value is not None for value in (address, scheduler_file, n_workers)) > 1:
            raise ValueError("give only one of address, scheduler_file and n_workers.")
        self.address, self.scheduler_file = address, scheduler_file
        self.n_workers = None if n_workers is None else whole("n_workers", n_workers)
        self.connect_timeout = above("connect_timeout", connect_timeout, 0)
        self.worker_timeout = above("worker_timeout", worker_timeout, 0)

    @contextmanager
    def open(self, job: Job) -> Iterator[Pool]:
        """Return a pool on the cluster. Only a cluster that was started here is closed afterwards."""
        with ExitStack() as stack:
            yield stack.enter_context(closing(ClusterPool(self._client(stack), job, self.worker_timeout)))

    def _client(self, stack: ExitStack) -> Any:
        try:
            import distributed
        except ImportError as error:
            raise SearchError(
                'The dask backend needs the [dask] extra: run pip install ".[dask]" in Tuner\'s folder.'
            ) from error
        where: dict[str, Any] = {"address": str(self.address).strip()}
        if self.scheduler_file is not None:
            where = {"scheduler_file": self._wait_for_file(Path(self.scheduler_file).expanduser())}
        elif self.address is None:
            if self.n_workers is None:
                with suppress(ValueError):
                    return distributed.get_client()
            where = {"address": stack.enter_context(self._local_cluster(distributed))}
        try:
            client = distributed.Client(**where, timeout=self.connect_timeout, set_as_default=False)
        except Exception as error:
            raise SearchError(
                f"Can't reach the dask scheduler at {self.address or self.scheduler_file}: {error}. "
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

    def _local_cluster(self, distributed: Any) -> Any:
        # The fits run in child processes anyway. Threads as workers spare scripts a `__main__` guard.
        return distributed.LocalCluster(
            n_workers=self.n_workers or joblib.cpu_count(),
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


def _close(client: Any) -> None:
    with suppress(Exception):  # a lost scheduler can't say goodbye
        client.close(timeout=1)
