"""The fields of a job, and the methods that need nothing else."""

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


@dataclass(frozen=True)
class JobFields:
    """A `Job` without its `worker` method.

    The worker's files import this class and not `Job`, because `job.py` imports them. The fields that a backend reads
    are described on `Job`.

    Attributes
    ----------
    metrics : sequence of Metric
        The first selects the winner.
    seed : int or None
        For the global generators, and for the estimators among a candidate's values.
    objects : sequence
        The objects that tasks will name. They come with the job, so that a worker has their code before any fit.
    chooses_model : bool
        Whether the estimator is only a pipeline of one step, which holds each of several models in turn.
    adapters : sequence of ModelAdapter
        The adapters that apply to some part of a candidate.
    decision : Decision or None
        What takes over from a classifier's `predict`, such as a threshold that is chosen on each fold.
    gives_row_losses : bool
        Whether outcomes bring the losses of the rows that were scored.
    resource : (str, int) or None
        A parameter and its full value. A task's fraction is then a share of that value, and not of the rows.
    kept_predictions : sequence of str or None
        The methods, such as "predict_proba", whose predictions a cell returns besides those that scoring has made.
        If it is empty, a cell returns only the latter. If it is None, a cell returns no predictions at all.
    pinned : bool
        Whether fits in the driver's process keep to one thread, as those in workers do.
    """

    estimator: Any
    data: Data
    folds: Folds
    metrics: Sequence[Metric]
    seed: int | None = None
    objects: Sequence[Any] = ()
    return_train_score: bool = False
    error_score: Any = math.nan
    fit_timeout: float | None = None
    time_budget: float | None = None
    wants_processes: bool = False
    is_second_try: bool = False
    uses_gpu: bool = False
    chooses_model: bool = False
    adapters: Sequence[ModelAdapter] = ()
    decision: Decision | None = None
    gives_row_losses: bool = False
    resource: tuple[str, int] | None = None
    kept_predictions: Sequence[str] | None = None
    pinned: bool = True
    # These settings of the driver don't reach another process or thread by themselves.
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
        """Return the `resource` parameter at this fraction of its full value, or nothing if it isn't reduced."""
        if self.resource is None or fraction == 1:
            return {}
        name, full_value = self.resource
        return {name: max(1, round(fraction * full_value))}

    def unwrap(self, model: Any) -> Any:
        """Return a candidate as its user knows it, without the pipeline that holds one of several models."""
        if not self.chooses_model:
            return model
        _, chosen_model = model.steps[0]
        return chosen_model

    @contextmanager
    def settings(self) -> Iterator[None]:
        """Apply the driver's settings. If `pinned`, keep to one thread, as the number of threads changes rounding."""
        with ExitStack() as stack:
            stack.enter_context(using_adapters(self.adapters))
            stack.enter_context(config_context(**self.sklearn_config))
            stack.enter_context(np.errstate(**self.float_errors))
            if self.pinned:
                stack.enter_context(one_native_thread())
                stack.enter_context(joblib.parallel_config(backend="sequential", n_jobs=1))
            yield
