"""Run a probe's fits, in a worker or in the driver."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline

from tuner_core.model.building import configure, is_pairwise, one_thread, seed_unset
from tuner_core.model.fitting import fit_on_split
from tuner_core.model.folds import Folds
from tuner_core.model.predictions import Predictions
from tuner_core.model.responses import response_method
from tuner_core.model.rows import Data
from tuner_core.model.scoring import GroundTruth, Metric
from tuner_core.probes.nudging import nudged
from tuner_core.probes.probe import ProbeFit
from tuner_core.probes.readings import SCORE, Reading, arithmetic, figures_of
from tuner_core.probes.sample import small_sample, whole_cell
from tuner_core.process import interrupts
from tuner_core.process.fit_warnings import WarningRecorder
from tuner_core.process.generators import kept_generators, seeded_generators
from tuner_core.worker.failures import is_machines_fault, lacked_memory, traceback_of
from tuner_core.worker.rehearsals import Rehearsals

if TYPE_CHECKING:
    from tuner_core.worker.job import Job


class Prober:
    """Takes readings for one job. They are seeded and keep to one thread, even where the search's own fits don't."""

    def __init__(self, job: "Job") -> None:
        self._job = job
        self._seed = job.seed or 0
        self._rehearsals = Rehearsals(job)

    def read(self, fit: ProbeFit, nudge: int | None = None) -> Reading:
        """Fit, predict and score. `nudge` is a seed for changing the last digits of X first."""
        job = self._job
        rows = self._sample if fit.cell is None else whole_cell(job.folds, *fit.cell)
        if nudge is not None:
            data, rows = nudged(job.data, rows, is_pairwise(configure(job.estimator, fit.params, None)), nudge)
            job = replace(job, data=data)
        pinned = nullcontext() if job.pinned else replace(job, pinned=True).settings()
        with pinned, kept_generators(), WarningRecorder(job.warning_filters):
            with seeded_generators(self._seed), _users_code():
                try:
                    self._rehearsals.rehearse(fit)
                except (Exception, SystemExit) as error:  # the probe has errors of its own to tell
                    if lacked_memory(failure := traceback_of(error)):
                        return Reading({}, arithmetic(), failure, is_transient=True)
            with seeded_generators(self._seed), _users_code():
                return _Measurement(job, rows).take(fit, self._seed)

    @cached_property
    def _sample(self) -> Folds:
        return small_sample(self._job.data, self._job.folds)


@contextmanager
def _users_code() -> Iterator[None]:
    """Afterwards, end a copy of this process that the code has forked, and raise an interrupt that it has swallowed."""
    pid = os.getpid()
    yield
    if os.getpid() != pid:
        os._exit(0)
    interrupts.check()


class _Measurement:
    """Gathers the figures of one fit, as far as it gets."""

    def __init__(self, job: "Job", rows: Folds) -> None:
        self._job = job
        self._rows = rows
        self._figures: dict[str, list[float]] = {}
        self._is_transient = False

    def take(self, fit: ProbeFit, seed: int) -> Reading:
        try:
            score = self._measure(self._fitted(fit, seed))
            failure = None if math.isfinite(score) else f"The score was {score}."
        except (Exception, SystemExit) as error:
            failure = traceback_of(error)
            self._is_transient |= is_machines_fault(error)
        return Reading(self._figures, arithmetic(), failure, self._is_transient)

    def _fitted(self, fit: ProbeFit, seed: int) -> Any:
        model = configure(self._job.estimator, fit.params | fit.smaller, seed)
        if self._job.seed is None:
            seed_unset(model, seed)
        one_thread(model)
        fit_on_split(model, self._job.data, self._rows, 0)
        return model

    def _measure(self, model: Any) -> float:
        """Note the figures of a fitted model, and return its selecting score."""
        job = self._job
        train, scored = self._rows.splits[0]
        data = job.data.take(scored, train if is_pairwise(model) else None)
        truth = GroundTruth(data)
        predictions = Predictions.of(job.unwrap(model), data)
        with self._optional():
            for name, output in _step_outputs(model, job.data, self._rows):
                self._figures[f"the output of the step {name!r}"] = figures_of(output)
        with self._optional():
            method = response_method(model) if hasattr(model, "predict") else "transform"
            self._figures[f"the result of {method}"] = figures_of(getattr(predictions, method)(data.X))
        selecting, *others = job.metrics
        scores = self._score(selecting, truth, predictions)
        for metric in others:
            with self._optional():
                self._score(metric, truth, predictions)
        return scores.get(selecting.name, next(iter(scores.values()), math.nan))

    def _score(self, metric: Metric, truth: GroundTruth, predictions: Predictions) -> dict[str, float]:
        score = truth.score(metric, predictions)
        scores = score if isinstance(score, dict) else {metric.name: score}
        if not metric.measures_model:  # the size of a pickle depends on where its classes are found
            self._figures |= {f"{SCORE} {name!r}": figures_of(value) for name, value in scores.items()}
        return scores

    @contextmanager
    def _optional(self) -> Iterator[None]:
        """Go on without some figures. As in a cell, only the fit and the selecting metric must work."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self._is_transient |= is_machines_fault(error)


def _step_outputs(model: Any, data: Data, rows: Folds) -> Iterator[tuple[str, Any]]:
    """Yield what each step before a pipeline's last makes of the rows. A small fit may ignore a column that differs."""
    if not isinstance(model, Pipeline) or is_pairwise(model):
        return
    train, scored = rows.splits[0]
    X = data.take(np.concatenate([train, scored])).X
    while isinstance(model, Pipeline):
        *steps, (_, model) = model.steps
        for name, step in steps:
            if hasattr(step, "transform"):
                X = step.transform(X)
                yield name, X
