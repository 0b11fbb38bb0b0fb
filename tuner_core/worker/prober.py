"""Run a probe's fits, in a worker or in the driver.

The result is a *reading*: a few figures for each step's output, for the predictions and for each score.
"""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tuner_core.basics.own_code import is_own_or_script
from tuner_core.basics.values import is_estimator
from tuner_core.model.building import components, configure, final_step, is_pairwise, limit_to_one_thread, seed_unset
from tuner_core.model.fitting import fit_on_split
from tuner_core.model.folds import Folds
from tuner_core.model.predictions import Predictions, response_method
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Data
from tuner_core.model.scoring import GroundTruth, Metric
from tuner_core.probes.probe import SCORE, ProbeFit, Reading, arithmetic, figures_of
from tuner_core.probes.sample import is_small, nudged, small_sample, whole_cell
from tuner_core.process import interrupts
from tuner_core.process.fit_warnings import WarningRecorder
from tuner_core.process.generators import kept_generators, seeded_generators
from tuner_core.space.names import Names
from tuner_core.worker.cell import main_score, scores_by_name
from tuner_core.worker.failures import is_machines_fault, lacked_memory, traceback_of
from tuner_core.worker.job_fields import JobFields

logger = logging.getLogger("tuner_core")


class Prober:
    """Takes readings for one job. They are seeded and keep to one thread, even where the search's own fits don't."""

    def __init__(self, job: JobFields) -> None:
        self._job = job
        self._seed = job.seed or 0
        self._warm_up = _WarmUp(job)

    def read(self, fit: ProbeFit, nudge_seed: int | None = None) -> Reading:
        """Fit, predict and score. With a `nudge_seed`, the last digits of X are changed at random first."""
        job = self._job
        rows = self._sample if fit.cell is None else whole_cell(job.folds, *fit.cell)
        if nudge_seed is not None:
            pairwise = is_pairwise(configure(job.estimator, fit.params, seed=None))
            data, rows = nudged(job.data, rows, pairwise, nudge_seed)
            job = replace(job, data=data)

        # The settings of a pinned job keep to one thread already.
        on_one_thread = nullcontext() if job.pinned else replace(job, pinned=True).settings()
        with on_one_thread, kept_generators(), WarningRecorder(job.warning_filters):
            with seeded_generators(self._seed), _running_user_code():
                memory_error = self._try_warm_up(fit)
                if memory_error is not None:
                    return Reading({}, arithmetic(), memory_error, is_transient=True)
            with seeded_generators(self._seed), _running_user_code():
                return _Measurement(job, rows).take(fit, self._seed)

    def _try_warm_up(self, fit: ProbeFit) -> str | None:
        """Run the warm-up, and return its traceback if it ran out of memory."""
        try:
            self._warm_up.run(fit)
        except (Exception, SystemExit) as error:  # The user's code may raise anything. The probe runs regardless.
            failure = traceback_of(error)
            if lacked_memory(failure):
                return failure
            logger.debug("The warm-up before a probe failed.", exc_info=True)
        return None

    @cached_property
    def _sample(self) -> Folds:
        return small_sample(self._job.data, self._job.folds)


@contextmanager
def _running_user_code() -> Iterator[None]:
    """Afterwards, end a copy of this process that the code has forked, and raise an interrupt that it has swallowed."""
    pid = os.getpid()
    yield
    if os.getpid() != pid:
        os._exit(0)
    interrupts.check()


class _Measurement:
    """Gathers the figures of one fit, as far as it gets."""

    def __init__(self, job: JobFields, rows: Folds) -> None:
        self._job = job
        self._rows = rows
        self._figures: dict[str, list[float]] = {}
        self._is_transient = False

    def take(self, fit: ProbeFit, seed: int) -> Reading:
        try:
            score = self._measure(self._fitted_model(fit, seed))
            failure = None if math.isfinite(score) else f"The score was {score}."
        except (Exception, SystemExit) as error:  # The user's code may raise anything, and the reading reports it.
            failure = traceback_of(error)
            self._is_transient |= is_machines_fault(error)
        return Reading(self._figures, arithmetic(), failure, self._is_transient)

    def _fitted_model(self, fit: ProbeFit, seed: int) -> Any:
        job = self._job
        model = configure(job.estimator, fit.params | fit.reduced_params, seed)
        if job.seed is None:  # Otherwise the job's estimator is seeded already.
            seed_unset(model, seed)
        limit_to_one_thread(model)
        fit_on_split(model, job.data, self._rows, split=0)
        return model

    def _measure(self, model: Any) -> float:
        """Note the figures of a fitted model, and return its selecting score."""
        job = self._job
        train_rows, scored_rows = self._rows.splits[0]
        columns = train_rows if is_pairwise(model) else None
        data = job.data.take(scored_rows, columns)
        truth = GroundTruth(data)
        predictions = Predictions.of(job.unwrap(model), data)

        with self._optional():
            for name, output in _step_outputs(model, job.data, self._rows):
                self._figures[f"the output of the step {name!r}"] = figures_of(output)
        with self._optional():
            method = response_method(model) if hasattr(model, "predict") else "transform"
            response = getattr(predictions, method)(data.X)
            self._figures[f"the result of {method}"] = figures_of(response)

        selecting_metric, *other_metrics = job.metrics
        scores = self._score(selecting_metric, truth, predictions)
        for metric in other_metrics:
            with self._optional():
                self._score(metric, truth, predictions)
        return main_score(selecting_metric, scores)

    def _score(self, metric: Metric, truth: GroundTruth, predictions: Predictions) -> dict[str, float]:
        scores = scores_by_name(metric, truth.score(metric, predictions))
        # A measure of the model itself isn't compared: the size of a pickle depends on where its classes are found.
        if not metric.measures_model:
            self._figures |= {f"{SCORE} {name!r}": figures_of(value) for name, value in scores.items()}
        return scores

    @contextmanager
    def _optional(self) -> Iterator[None]:
        """Go on without some figures. As in a cell, only the fit and the selecting metric must work."""
        try:
            yield
        except (Exception, SystemExit) as error:  # The user's models and scorers may raise anything.
            logger.debug("A probe goes without some of its figures.", exc_info=True)
            self._is_transient |= is_machines_fault(error)


def _step_outputs(model: Any, data: Data, rows: Folds) -> Iterator[tuple[str, Any]]:
    """Yield the name and the output of each step before a pipeline's last.

    The predictions alone wouldn't do, since a small fit may ignore a column that differs.
    """
    if not isinstance(model, Pipeline) or is_pairwise(model):
        return
    train_rows, scored_rows = rows.splits[0]
    X = data.take(np.concatenate([train_rows, scored_rows])).X
    while isinstance(model, Pipeline):
        *earlier_steps, last_step = model.steps
        for name, step in earlier_steps:
            if hasattr(step, "transform"):
                X = step.transform(X)
                yield name, X
        _, model = last_step


class _WarmUp:
    """Fits the user's own estimators on a real fold, before a probe shows them a sample.

    Their `fit` may keep what it learns from its first rows, a vocabulary say, in a variable or a file. Every later fit,
    the final model's too, would then have learnt it from the sample. A process warms up once for each set of values
    that `_settings` returns.
    """

    def __init__(self, job: JobFields) -> None:
        self._job = job
        self._name_of = Names()
        self._settings_done: set[frozenset[tuple[str, str]]] = set()

    def run(self, fit: ProbeFit) -> None:
        """Fit a probe's model on the first fold, as far as the last of the user's own steps, if that is needed."""
        job = self._job
        if fit.is_whole_cell or is_small(job.data):  # The probe itself then has a whole fold.
            return
        model = configure(job.estimator, fit.params | fit.reduced_params, job.seed)
        if not _has_own_estimator(model):
            return

        model_path, _ = final_step(model)
        # Under routing, a fit parameter is refused if the step that asks for it is missing.
        needs_all_steps = routing_enabled() and bool(job.data.fit_params)
        dropped_paths = () if needs_all_steps else _drop_later_steps(model)

        settings = self._settings(fit, ignored_paths=(*dropped_paths, model_path))
        if settings in self._settings_done:
            return
        self._settings_done.add(settings)

        rows = whole_cell(job.folds, split=0, fraction=fit.warm_up_fraction)
        fit_on_split(model, _without_steps(job.data, dropped_paths), rows, split=0)

    def _settings(self, fit: ProbeFit, ignored_paths: tuple[str, ...]) -> frozenset[tuple[str, str]]:
        """Return the names and values, as text, that tell one warm-up from another.

        A step might keep a separate state for each value of a parameter, so each value needs a warm-up. A parameter
        under `ignored_paths` counts only if its value holds one of the user's own estimators. The final model's path
        is ignored, since each value of its parameters would cost a whole fit.
        """
        settings = set()
        for name, value in fit.params.items():
            is_ignored = f"{name}__".startswith(ignored_paths)
            if _has_own_estimator(value) or not is_ignored:
                settings.add((name, self._name_of(value)))
        return frozenset(settings)


def _has_own_estimator(value: Any) -> bool:
    """Tell whether a value is, or holds, an estimator whose class the user has written."""
    estimators = filter(is_estimator, components(value))
    return any(is_own_or_script(type(estimator).__module__) for estimator in estimators)


def _drop_later_steps(model: Any, path: str = "") -> tuple[str, ...]:
    """End a pipeline at the last of the user's own steps, and return the paths of the steps that are dropped."""
    if not isinstance(model, Pipeline) or is_own_or_script(type(model).__module__):
        return ()
    own_positions = [position for position, (_, step) in enumerate(model.steps) if _has_own_estimator(step)]
    n_kept = max(own_positions) + 1
    dropped_paths = tuple(f"{path}{name}__" for name, _ in model.steps[n_kept:])
    model.steps = model.steps[:n_kept]

    last_name, last_step = model.steps[-1]
    if dropped_paths and _has_own_fit_transform(last_step):
        # A pipeline calls only `fit` on its last step, so another must follow for `fit_transform` to be called.
        model.steps.append((f"after {last_name}", "passthrough"))
    return dropped_paths + _drop_later_steps(last_step, f"{path}{last_name}__")


def _has_own_fit_transform(step: Any) -> bool:
    fit_transform = getattr(step, "fit_transform", None)
    return is_own_or_script(getattr(fit_transform, "__module__", None))


def _without_steps(data: Data, dropped_paths: tuple[str, ...]) -> Data:
    """Return the data without the fit parameters of the dropped steps.

    The weights are for the pipeline's last step, so they go too if any step is dropped.
    """
    fit_params = {name: value for name, value in data.fit_params.items() if not name.startswith(dropped_paths)}
    weights = None if dropped_paths else data.weights
    return replace(data, fit_params=fit_params, weights=weights)
