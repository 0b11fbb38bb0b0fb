"""Everything that a worker needs to know about a search."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tuner_core.process.fit_warnings import routed_warnings
from tuner_core.worker.job_fields import JobFields
from tuner_core.worker.worker import Worker


@dataclass(frozen=True)
class Job(JobFields):
    """The data, folds, estimator and metrics of a search.

    Send it to another process as a `PackedJob`. It also pickles with cloudpickle alone, but workers then import the
    user's modules from their own files, and miss what the driver has changed in them.

    Attributes
    ----------
    fit_timeout : float or None
        Seconds that one cell may take. A backend that can't enforce this must refuse the job.
    wants_processes : bool
        Whether the user asked for something that needs fits to be killable.
    is_second_try : bool
        Whether workers have already failed on this job. It then needs new processes, which get all the user's modules,
        even the large tables in them.
    uses_gpu : bool
        Whether some candidate's parameters put it on a GPU, which many processes at once would fill.
    """

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        """Return a worker for this process. While it is open, the driver's settings and limits on threads apply."""
        with self.settings(), routed_warnings:
            yield Worker(self)
