"""The joblib and auto backends: fits on this machine, or wherever a `joblib.parallel_config` says."""

import multiprocessing
import sys
from contextlib import AbstractContextManager

import joblib
from joblib.parallel import BACKENDS, get_active_backend

from tuner_core import Job, Pool
from tuner_plugins.arguments import check_above
from tuner_plugins.backends import idle
from tuner_plugins.backends.joblib_pool import joblib_pool
from tuner_plugins.backends.local_pool import local_pool
from tuner_plugins.backends.serial import Serial


class Joblib:
    """Runs fits in worker processes that share one memory-mapped copy of the data.

    Under a `joblib.parallel_config` that names another backend than a pool of local processes, it sends them there.

    Parameters
    ----------
    n_jobs : int, optional
        As in joblib: -1 is all cores, -2 all but one. By default that of a `joblib.parallel_config`, else all cores,
        or one process for a model on a GPU. Inside another pool's worker, "all cores" means one.
    idle_timeout : float, default=300
        Seconds for which the processes wait for another search.
    """

    survives_crashes = True

    def __init__(self, n_jobs: int | None = None, idle_timeout: float = idle.SECONDS) -> None:
        if n_jobs is not None and not _is_valid_n_jobs(n_jobs):
            raise ValueError(f"n_jobs must be a number of processes, or -1 for all cores, not {n_jobs!r}.")
        self.n_jobs = n_jobs
        self.idle_timeout = check_above("idle_timeout", idle_timeout, 0)

    def open(self, job: Job) -> AbstractContextManager[Pool]:
        """Return the pool that suits the job, joblib's configuration and the process that the search runs in."""
        backend, configured_n_jobs = get_active_backend()
        default_n_jobs = 1 if job.uses_gpu else -1
        n_jobs = int(self.n_jobs or configured_n_jobs or default_n_jobs)

        is_sequential = isinstance(backend, BACKENDS["sequential"])
        is_nested = bool(backend.nesting_level) or _is_in_dask_task()
        is_local_pool = type(backend) in (BACKENDS.get("loky"), BACKENDS.get("multiprocessing"))
        if not (is_nested or is_sequential or is_local_pool):
            return joblib_pool(job, backend, n_jobs)

        # In another pool's worker the cores are taken, so only a number of processes that was asked for is started.
        is_child_process = multiprocessing.parent_process() is not None
        may_take_cores = not (is_nested or is_sequential or is_child_process)
        is_asked_for = n_jobs > 1 or self.n_jobs == 1  # In `n_jobs`, a 1 may be just a default.
        if may_take_cores or is_asked_for:
            return local_pool(job, _n_processes(n_jobs), self.idle_timeout)
        if job.wants_processes:  # An option such as `fit_timeout` needs fits that can be killed.
            return local_pool(job, 1, self.idle_timeout)
        return Serial().open(job)


class Auto(Joblib):
    """As the joblib backend, but a search that workers can't run as this process would is run here.

    Parameters
    ----------
    n_jobs : int, optional
        As for the joblib backend.
    idle_timeout : float, default=300
        As for the joblib backend.
    """

    fallback = Serial()  # After a `WorkerError`, the search starts again on this backend.


def _is_valid_n_jobs(n_jobs: int) -> bool:
    is_whole = hasattr(n_jobs, "__index__") and not isinstance(n_jobs, bool)
    return is_whole and n_jobs != 0


def _n_processes(n_jobs: int) -> int:
    """Return the processes that `n_jobs` stands for: -1 is one for each core, -2 is one fewer, and so on."""
    if n_jobs > 0:
        return n_jobs
    return max(1, int(joblib.cpu_count()) + 1 + n_jobs)


def _is_in_dask_task() -> bool:
    try:
        sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):  # dask hasn't been imported, or this isn't one of its workers.
        return False
    return True
