"""Everything that a worker needs to know about a search."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
from sklearn import config_context, get_config

from tuner_core.adapters.adapter import ModelAdapter, using_adapters
from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data
from tuner_core.model.scoring import Metric
from tuner_core.model.validation import Decision
from tuner_core.process.fit_warnings import Filter, current_filters
from tuner_core.process.native_threads import one_native_thread
from tuner_core.process.warning_routes import routed_warnings
from tuner_core.worker.worker import Worker


@dataclass(frozen=True)
class Job:
    """The data, folds, estimator and metrics of a search.

    Send it to another process as a `PackedJob`. It also pickles with cloudpickle, and workers then import the user's
    modules as their files have them.

    Attributes
    ----------
    fit_timeout : float or None
        Seconds that one cell may take. A backend that can't enforce this must refuse the job.
    wants_processes : bool
        Whether the user asked for something that needs fits to be killable.
    is_second_try : bool
        Whether workers have failed on it. It then needs new processes, which get all the user's modules and tables.
    uses_gpu : bool
        Whether some candidate's parameters put it on a GPU, which many processes at once would fill.
    """

    estimator: Any
    data: Data
    folds: Folds
    metrics: Sequence[Metric]
    seed: int | None = None  # for the global generators, and the estimators among a candidate's values
    objects: Sequence[Any] = ()  # that tasks will name, so that a worker has their code before any fit
    return_train_score: bool = False
    error_score: Any = math.nan
    fit_timeout: float | None = None
    time_budget: float | None = None
    wants_processes: bool = False
    is_second_try: bool = False
    uses_gpu: bool = False
    chooses_model: bool = False  # whether the estimator is only a pipeline of one step, to hold each of several models
    adapters: Sequence[ModelAdapter] = ()  # those that apply to some part of a candidate
    decision: Decision | None = None
    gives_row_losses: bool = False
    resource: tuple[str, int] | None = None  # a parameter and its full value, of which a task's fraction is a share
    keeps: Sequence[str] | None = None  # predictions that cells return besides those that scoring made; None for none
    pinned: bool = True  # whether fits in the driver's process keep to one thread, as those in workers do
    # None of these reaches another process or thread by itself.
    sklearn_config: Mapping[str, Any] = field(default_factory=get_config)
    float_errors: Mapping[str, Any] = field(default_factory=np.geterr)
    warning_filters: Sequence[Filter] = field(default_factory=current_filters)

    @property
    def raises(self) -> bool:
        """Whether an estimator's error ends the search."""
        return bool(self.error_score == "raise")

    def share_of_rows(self, fraction: float) -> float:
        """Return the share of the training rows that a cell with this fraction gets."""
        return 1.0 if self.resource else fraction

    def share_of_resource(self, fraction: float) -> dict[str, int]:
        """Return the parameter that a cell with this fraction has besides its trial's, if it has one."""
        if self.resource is None or fraction == 1:
            return {}
        name, most = self.resource
        return {name: max(1, round(fraction * most))}

    def unwrap(self, model: Any) -> Any:
        """Return a candidate as its user knows it."""
        return model.steps[0][1] if self.chooses_model else model

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        """Return a worker for this process, with native threads pinned while it is open."""
        with self.settings(), routed_warnings:
            yield Worker(self)

    @contextmanager
    def settings(self) -> Iterator[None]:
        """Apply the driver's settings, and pin threads: their number changes the last digits."""
        with ExitStack() as stack:
            stack.enter_context(using_adapters(self.adapters))
            stack.enter_context(config_context(**self.sklearn_config))
            stack.enter_context(np.errstate(**self.float_errors))
            if self.pinned:
                stack.enter_context(one_native_thread())
                stack.enter_context(joblib.parallel_config(backend="sequential", n_jobs=1))
            yield
