"""Everything that a worker needs to know about a search."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
from sklearn import config_context, get_config

from tuner_core.model.fitting import routing_enabled
from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data
from tuner_core.model.scoring import Metric
from tuner_core.process.native_threads import one_native_thread
from tuner_core.protocols import Shortcut
from tuner_core.sharing.steps import Step, split_steps
from tuner_core.worker.capture import Filter, current_filters


@dataclass(frozen=True)
class Work:
    """What to fit and how to score it.

    Attributes
    ----------
    seed : int or None
        For the estimators among a candidate's values.
    objects : list
        The space's listed objects, so that a worker that can't load one says so before any fit.
    pinned : bool
        Whether fits in the driver's process keep to one thread, as those in workers do.
    """

    estimator: Any
    data: Data
    folds: Folds
    metrics: Sequence[Metric]
    seed: int | None = None
    shortcuts: Sequence[Shortcut] = ()
    objects: Sequence[Any] = ()
    share: bool = True
    return_train_score: bool = False
    error_score: Any = math.nan
    fit_timeout: float | None = None
    time_budget: float | None = None
    wants_processes: bool = False
    pinned: bool = True
    # None of these reaches another process or thread by itself.
    sklearn_config: Mapping[str, Any] = field(default_factory=get_config)
    float_errors: Mapping[str, Any] = field(default_factory=np.geterr)
    warning_filters: Sequence[Filter] = field(default_factory=current_filters)

    def steps(self, params: dict[str, Any]) -> list[Step]:
        """Return the parts of a candidate that are fitted one after another."""
        whole = Step("", self.estimator, params)
        data = self.data
        has_metadata = data.weights is not None or data.fit_params or any(data.score_params.values())
        if (has_metadata and routing_enabled()) or any(name.endswith("__X_val") for name in data.fit_params):
            return [whole]  # only the pipeline knows where that goes
        steps = split_steps(whole)
        paths = tuple(step.path for step in steps)
        return steps if all(name.startswith(paths) for name in data.fit_params) else [whole]

    def shortcut(self, step: Step, estimator: Any) -> tuple[Shortcut, str] | None:
        """Return the shortcut that is exact for a last step, with its parameter."""
        # Other fit parameters, such as an evaluation set, may make a fit stop early.
        if any(name.startswith(step.path) and name != f"{step.path}sample_weight" for name in self.data.fit_params):
            return None
        return next(((one, name) for one in self.shortcuts if (name := one.parameter(estimator))), None)

    @contextmanager
    def settings(self) -> Iterator[None]:
        """Apply the driver's settings, and pin threads: their number changes the last digits."""
        with ExitStack() as stack:
            stack.enter_context(config_context(**self.sklearn_config))
            stack.enter_context(np.errstate(**self.float_errors))
            if self.pinned:
                stack.enter_context(one_native_thread())
                stack.enter_context(joblib.parallel_config(backend="sequential", n_jobs=1))
            yield
