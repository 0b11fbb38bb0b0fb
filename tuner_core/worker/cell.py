"""Run one cell: fit a candidate on a fold, score it, and turn any error into an outcome."""

import logging
import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tuner_core.basics.values import ATOMS
from tuner_core.model.predictions import RESPONSE, Array, Predictions, response_method
from tuner_core.model.row_losses import block_losses
from tuner_core.model.rows import take
from tuner_core.model.scoring import Metric, name_of_own_score
from tuner_core.model.validation import Decision, Validation
from tuner_core.process.generators import seeded_generators
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import FoldCache, Side
from tuner_core.worker.failures import is_machines_fault, traceback_of
from tuner_core.worker.graph_fit import GraphFit
from tuner_core.worker.groups import Groups
from tuner_core.worker.job_fields import JobFields
from tuner_core.worker.parts import CannotShare
from tuner_core.worker.repeats import Repeats

logger = logging.getLogger("tuner_core")


class Cell:
    """One candidate on one fold.

    Sharing work with other candidates must never change a score. If a part turns out to be unsafe to share, it raises
    `CannotShare`, and the cell shares less. If only its transform is unsafe, the cell scores a copy of the assembled
    model. Otherwise it starts again, with the graph's `fallback` or else with the estimator in one piece.

    The job's first metric is the *selecting* one, which picks the winner. The job may also have a *decision*, which
    turns a classifier's probabilities into labels by a *setting*, such as a threshold, that is chosen on each fold.

    Most metrics only read predictions. They get a `Predictions`, which stands in for the model and remembers its
    answers. A *scoring function* is the user's own function of (model, X, y), and needs the whole estimator.

    Attributes
    ----------
    part_seconds : float
        What the parts before the model took to fit.
    model_seconds : float
        What the model took to fit.
    """

    def __init__(
        self,
        job: JobFields,
        graph: TrialGraph,
        cache: FoldCache,
        groups: Groups,
        builder: PartBuilder,
        repeats: Repeats,
    ) -> None:
        self._job = job
        self._graph = graph
        self._cache = cache
        self._groups = groups
        self._builder = builder
        self._repeats = repeats
        self._fit = GraphFit(graph, cache, groups, builder)
        self._predictions: dict[Side, Predictions] = {}
        # Each scoring function has an assembled estimator under its name. All other metrics share the one under None.
        self._whole_models: dict[str | None, Any] = {}
        self._decision_setting: float | None = None
        self._error: BaseException | None = None
        self.part_seconds = 0.0
        self.model_seconds = 0.0

    def run(self, split: int) -> Outcome:
        """Fit and score."""
        try:
            with seeded_generators(self._job.seed):
                outcome = self._fit_and_score(split)
        except CannotShare:
            if self._graph.fallback is not None:
                return self._run_again(self._graph.fallback, split)
            return self._run_again(self._unshared_graph(), split)

        if self._error and self._fit.used_a_shortcut:
            # The shortcut's model may be at fault, and not the candidate.
            outcome = self._run_again(self._unshared_graph(), split)
            if not outcome.error:
                self._groups.give_up(self._graph.model_node, self._error)
        return outcome

    def _run_again(self, graph: TrialGraph, split: int) -> Outcome:
        cell = Cell(self._job, graph, self._cache, self._groups, self._builder, self._repeats)
        return cell.run(split)

    def _unshared_graph(self) -> TrialGraph:
        """Return the graph that fits this candidate in one piece."""
        graph = TrialGraph.whole(self._graph.number, self._graph.root.params)
        return graph._replace(curve=self._graph.curve)

    def _fit_and_score(self, split: int) -> Outcome:
        graph = self._graph
        outcome = Outcome(graph.number, split)
        start = time.perf_counter()
        try:
            self._fit.fit_parts(is_seeded=self._job.seed is not None)
            repeated_outcome = self._repeats.find(graph, self._cache.fold, self._fit.parts)
            if repeated_outcome is not None:
                self._groups.skip(graph.model_node)
                return repeated_outcome
            self._fit_model()
        except CannotShare:
            raise
        except (Exception, SystemExit) as error:  # The estimator may raise anything, and the outcome reports it.
            outcome.values["fit_time"] = time.perf_counter() - start
            self._record_failure(outcome, "fit", error)
            return outcome

        self.part_seconds = self._fit.parts.seconds
        self.model_seconds = self._fit.seconds - self.part_seconds
        outcome.values["fit_time"] = self._fit.seconds
        outcome.values |= self._fit.learnt

        self._score(outcome)
        outcome.fitted = self._fit.fitted
        self._repeats.add(graph, self._cache.fold, self._fit.parts, outcome)
        return outcome

    def _fit_model(self) -> None:
        metrics = self._job.metrics
        is_seeded = self._job.seed is not None
        # Any scorer but scikit-learn's named ones may draw random numbers from the global generators.
        has_custom_scorer = any(metric.is_custom for metric in metrics)
        self._fit.fit_model(scorers_use_generators=is_seeded and has_custom_scorer)

        # Each scoring function gets its copy now, before any prediction can have changed the model.
        self._whole_models = {metric.name: self._whole_model() for metric in metrics if metric.is_function}

    def _score(self, outcome: Outcome) -> None:
        """Add the scores to an outcome, with the row losses and predictions that the job asks for."""
        job = self._job
        start = time.perf_counter()
        self._score_side(outcome, "test")
        outcome.values["score_time"] = time.perf_counter() - start

        if job.gives_row_losses and not outcome.error:
            outcome.row_losses = self._row_losses(outcome) or ()
        if job.return_train_score:
            self._score_side(outcome, "train")
        # Even with an empty list of methods, the job wants the predictions that scoring has made anyway.
        if job.kept_predictions is not None and not outcome.error:
            outcome.predictions = self._predictions_to_keep(job.kept_predictions)

    def _score_side(self, outcome: Outcome, side: Side) -> None:
        """Add each metric's score on one side. Only the selecting score is needed, so the others may fail."""
        job = self._job
        for metric in job.metrics:
            is_selecting = metric is job.metrics[0] and side == "test"
            try:
                score = self._score_by(metric, side)
            except CannotShare:
                raise
            except (Exception, SystemExit) as error:  # A scorer may raise anything, and the outcome reports it.
                if is_selecting or job.raises:
                    self._record_failure(outcome, "score", error)
                    continue
                score = job.error_score
                message = f"Scoring failed, so the {side} {metric.name} is {score}. {type(error).__name__}: {error}"
                outcome.warnings += (("builtins.UserWarning", message),)
                outcome.transient |= is_machines_fault(error)

            scores = scores_by_name(metric, score)
            for name, value in scores.items():
                outcome.values[f"{side}_{name}"] = value
            if is_selecting:
                _require_finite(outcome, main_score(metric, scores))

    def _score_by(self, metric: Metric, side: Side) -> float | dict[str, float]:
        decision = self._job.decision
        if decision is not None and side == "test" and metric is self._job.metrics[0]:
            return self._choose_setting_and_score(decision, metric, side)
        truth = self._cache.fold.truth(side)
        return truth.score(metric, self._predictions_for(metric, side))

    def _choose_setting_and_score(self, decision: Decision, metric: Metric, side: Side) -> float | dict[str, float]:
        """Have a decision choose its setting for this fold, such as a threshold, and return the selecting score."""
        truth = self._cache.fold.truth(side)
        predictions = self._model_predictions(side)
        X = self._cache.fold.side(side).X if metric.is_function else predictions.X_
        rows = Validation(truth, X, np.asarray(predictions.classes_))
        response = _response(predictions)
        # The metric is tried on made-up labels, such as all alike, which draw warnings that the model hasn't caused.
        with warnings.catch_warnings(action="ignore"):
            self._decision_setting, score = decision.choose(rows, response)
        if not metric.is_function:
            return score

        # A function may return several scores, of which the decision has given only the selecting one.
        scores = truth.score(metric, self._predictions_for(metric, side))
        if not isinstance(scores, dict):
            return score
        selecting_name = metric.name if metric.name in scores else next(iter(scores))
        return scores | {selecting_name: score}

    def _predictions_for(self, metric: Metric, side: Side) -> Predictions:
        """Return what a metric scores: the model's predictions, with the decision's labels once it has a setting."""
        if metric.is_function:
            return self._predictions_for_function(metric, side)

        decision = self._job.decision
        setting = self._decision_setting
        predictions = self._model_predictions(side)
        if decision is None or setting is None:
            return predictions

        def predict_with_decision(method: str) -> Any:
            if method == "predict":
                return decision.labels(setting, _response(predictions), predictions.classes_)
            return getattr(predictions, method)(predictions.X_)

        return Predictions(predictions, predictions.X_, quick=predict_with_decision)

    def _predictions_for_function(self, metric: Metric, side: Side) -> Predictions:
        """Return the whole estimator and the raw rows. A scoring function has its own copy, which it may even refit."""
        model = self._whole_models[metric.name]
        X = self._cache.fold.side(side).X
        decision = self._job.decision
        if decision and self._decision_setting is not None:
            example_rows = take(X, np.arange(2))
            model = decision.wrap(self._decision_setting, model, example_rows)
        return Predictions(model, X)

    def _model_predictions(self, side: Side) -> Predictions:
        """Return the model's own predictions for one side, which no decision has changed."""
        if side in self._predictions:
            return self._predictions[side]
        try:
            predictions = self._fit.predictions(side)
        except CannotShare:
            # A transform is random or keeps state, but the fits can still be shared.
            if None not in self._whole_models:
                self._whole_models[None] = self._whole_model()
            predictions = Predictions.of(self._whole_models[None], self._cache.fold.side(side))
        self._predictions[side] = predictions
        return predictions

    def _whole_model(self) -> Any:
        """Return the fitted parts and the model, assembled into the estimator that the user knows."""
        job = self._job
        # A scoring function may change the model that it gets. So that is a copy, unless nothing else will use it.
        has_functions = any(metric.is_function for metric in job.metrics)
        has_other_uses = len(job.metrics) > 1 or bool(job.kept_predictions) or job.decision is not None
        model = self._fit.whole_model(must_copy=has_functions and has_other_uses)
        return job.unwrap(model)

    def _row_losses(self, outcome: Outcome) -> tuple[float, ...] | None:
        """Return the selecting metric's losses on the rows that were scored, in blocks, or None if it has none."""
        metric = self._job.metrics[0]
        if metric.is_function:
            return None

        predictions = self._predictions_for(metric, "test")
        standard_name = name_of_own_score(predictions) if metric.is_own_score else metric.standard
        truth = self._cache.fold.truth("test")
        score = outcome.values[f"test_{metric.name}"]
        try:
            return block_losses(standard_name or "", score, truth.y, predictions, truth.weights(metric))
        except (ValueError, TypeError, IndexError):  # The score stands without them.
            return None

    def _predictions_to_keep(self, methods: Sequence[str]) -> dict[str, Any] | None:
        """Return the predictions that scoring has made and those of `methods`, or None if the model can't make them."""
        if not methods and "test" not in self._predictions:
            return None
        try:
            return _as_arrays(self._model_predictions("test"), methods)
        except Exception:  # The user's model may raise anything, and the score stands without its predictions.
            logger.debug("The predictions of a cell could not be kept.", exc_info=True)
            return None

    def _record_failure(self, outcome: Outcome, cause: str, error: BaseException) -> None:
        self._error = error
        outcome.cause = cause
        outcome.error = traceback_of(error)
        outcome.transient |= is_machines_fault(error)
        if self._job.raises and not outcome.exception:
            outcome.exception = error


def scores_by_name(metric: Metric, score: float | dict[str, float]) -> dict[str, float]:
    """Return what a metric has given as a dict. A scoring function may have given several scores already."""
    return score if isinstance(score, dict) else {metric.name: score}


def main_score(metric: Metric, scores: dict[str, float]) -> float:
    """Return the one of a metric's scores that has the metric's name, or else the first."""
    first_score = next(iter(scores.values()), math.nan)
    return scores.get(metric.name, first_score)


def _require_finite(outcome: Outcome, score: float) -> None:
    """Mark an outcome as failed if its selecting score is NaN or infinite."""
    if not math.isfinite(score):
        outcome.cause = "nan"
        outcome.error = f"The score was {score}."


def _response(predictions: Predictions) -> Array:
    method = getattr(predictions, response_method(predictions))
    return np.asarray(method(predictions.X_))


def _as_arrays(predictions: Predictions, methods: Sequence[str]) -> dict[str, Any]:
    """Make the predictions of `methods`, and return all that have been made, with the classes."""
    for method in methods:
        name = response_method(predictions) if method == RESPONSE else method
        getattr(predictions, name)(predictions.X_)

    made = dict(predictions.made_)
    made["classes_"] = getattr(predictions, "classes_", ())
    arrays = {}
    for name, values in made.items():
        array = np.asarray(values)
        # Objects other than plain values may not be picklable.
        if array.dtype != object or set(map(type, array.flat)) <= ATOMS:
            arrays[name] = array
    return arrays
