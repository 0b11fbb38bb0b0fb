"""Run one cell: fit a candidate on a fold, score it, and turn any error into an outcome."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from tuner_core.basics.values import ATOMS
from tuner_core.model.predictions import Predictions
from tuner_core.model.responses import RESPONSE, Array, response_method
from tuner_core.model.row_losses import block_losses
from tuner_core.model.rows import take
from tuner_core.model.scoring import Metric, standard_score
from tuner_core.model.validation import Validation
from tuner_core.process.generators import seeded_generators
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import FoldCache
from tuner_core.worker.failures import is_machines_fault, traceback_of
from tuner_core.worker.fold import Side
from tuner_core.worker.graph_fit import GraphFit
from tuner_core.worker.groups import Groups
from tuner_core.worker.parts import CannotShare
from tuner_core.worker.repeats import Repeats

if TYPE_CHECKING:
    from tuner_core.worker.job import Job


class Cell:
    """One candidate on one fold. Where sharing might change its score, it takes the next plainer way.

    Attributes
    ----------
    part_seconds, model_seconds : float
        What the parts before the model took to fit, and the model.
    """

    def __init__(
        self, job: "Job", graph: TrialGraph, cache: FoldCache, groups: Groups, builder: PartBuilder, repeats: Repeats
    ) -> None:
        self._job, self._graph, self._cache, self._groups, self._builder = job, graph, cache, groups, builder
        self._repeats = repeats
        self._fit = GraphFit(graph, cache, groups, builder)
        self._predictions: dict[Side, Predictions] = {}
        self._whole_models: dict[str | None, Any] = {}  # by a function's name, and None for all other metrics
        self._setting: float | None = None  # of the job's decision, once it is chosen
        self._error: BaseException | None = None
        self.part_seconds = self.model_seconds = 0.0

    def run(self, split: int) -> Outcome:
        """Fit and score."""
        try:
            with seeded_generators(self._job.seed):
                outcome = self._run(Outcome(self._graph.number, split))
        except CannotShare:
            return self._again(self._graph.fallback or self._whole(), split)
        if self._error and self._fit.used_a_shortcut:  # the shortcut's model may be at fault, and not the candidate
            outcome = self._again(self._whole(), split)
            if not outcome.error:
                self._groups.give_up(self._graph.nodes[-1], self._error)
        return outcome

    def _again(self, graph: TrialGraph, split: int) -> Outcome:
        return Cell(self._job, graph, self._cache, self._groups, self._builder, self._repeats).run(split)

    def _whole(self) -> TrialGraph:
        return TrialGraph.whole(self._graph.number, self._graph.root.params)._replace(curve=self._graph.curve)

    def _run(self, outcome: Outcome) -> Outcome:
        start, is_seeded = time.perf_counter(), self._job.seed is not None
        try:
            self._fit.fit_parts(is_seeded)
            if earlier := self._repeats.find(self._graph, self._cache.fold, self._fit.parts):
                self._groups.skip(self._graph.nodes[-1])
                return earlier
            self._fit.fit_model(is_seeded and any(one.scorer and not one.standard for one in self._job.metrics))
            # Each function gets its copy now, before any prediction can have changed the model.
            self._whole_models = {one.name: self._whole_model() for one in self._job.metrics if one.is_function}
        except CannotShare:
            raise
        except (Exception, SystemExit) as error:
            outcome.values["fit_time"] = time.perf_counter() - start
            self._fail(outcome, "fit", error)
            return outcome
        outcome.values["fit_time"], self.part_seconds = self._fit.seconds, self._fit.parts.seconds
        self.model_seconds = self._fit.seconds - self.part_seconds
        outcome.values |= self._fit.learnt
        start = time.perf_counter()
        self._score(outcome, "test")
        outcome.values["score_time"] = time.perf_counter() - start
        if self._job.gives_row_losses and not outcome.error:
            outcome.row_losses = self._row_losses(outcome) or ()
        if self._job.return_train_score:
            self._score(outcome, "train")
        if self._job.keeps is not None and not outcome.error:
            outcome.predictions = self._to_keep(self._job.keeps)
        outcome.fitted = self._fit.fitted
        self._repeats.add(self._graph, self._cache.fold, self._fit.parts, outcome)
        return outcome

    def _score(self, outcome: Outcome, side: Side) -> None:
        job = self._job
        for metric in job.metrics:
            selects = metric is job.metrics[0] and side == "test"
            try:
                score = self._score_by(metric, side)
            except CannotShare:
                raise
            except (Exception, SystemExit) as error:
                if selects or job.raises:
                    self._fail(outcome, "score", error)
                    continue
                score = job.error_score
                message = f"Scoring failed, so the {side} {metric.name} is {score}. {type(error).__name__}: {error}"
                outcome.warnings += (("builtins.UserWarning", message),)
                outcome.transient |= is_machines_fault(error)
            scores = score if isinstance(score, dict) else {metric.name: score}
            outcome.values.update({f"{side}_{name}": value for name, value in scores.items()})
            chosen = scores.get(metric.name, next(iter(scores.values()), math.nan))
            if selects and not math.isfinite(chosen):
                outcome.cause, outcome.error = "nan", f"The score was {chosen}."

    def _score_by(self, metric: Metric, side: Side) -> float | dict[str, float]:
        truth = self._cache.fold.truth(side)
        decision = self._job.decision
        if decision is None or side == "train" or metric is not self._job.metrics[0]:
            return truth.score(metric, self._predictions_for(metric, side))
        predictions = self._plain_predictions(side)
        X = self._cache.fold.side(side).X if metric.is_function else predictions.X_
        rows = Validation(truth, X, np.asarray(predictions.classes_))
        self._setting, score = decision.choose(rows, _response(predictions))
        if metric.is_function and isinstance(scores := truth.score(metric, self._predictions_for(metric, side)), dict):
            return scores | {metric.name if metric.name in scores else next(iter(scores)): score}
        return score

    def _predictions_for(self, metric: Metric, side: Side) -> Predictions:
        """Return what a metric scores. A function gets the whole estimator, as a copy that it may even refit."""
        decision, setting = self._job.decision, self._setting
        if metric.is_function:
            model = self._whole_models[metric.name]
            X = self._cache.fold.side(side).X
            if decision and setting is not None:
                model = decision.wrap(setting, model, take(X, np.arange(2)))
            return Predictions(model, X)
        plain = self._plain_predictions(side)
        if decision is None or setting is None:
            return plain

        def decided(method: str) -> Any:
            if method == "predict":
                return decision.labels(setting, _response(plain), plain.classes_)
            return getattr(plain, method)(plain.X_)

        return Predictions(plain, plain.X_, decided)

    def _row_losses(self, outcome: Outcome) -> tuple[float, ...] | None:
        metric = self._job.metrics[0]
        if metric.is_function:
            return None
        predictions = self._predictions_for(metric, "test")
        name = metric.standard if metric.scorer else standard_score(predictions)
        truth = self._cache.fold.truth("test")
        score = outcome.values[f"test_{metric.name}"]
        with suppress(ValueError, TypeError, IndexError):  # the score stands without them
            return block_losses(name or "", score, truth.y, predictions, truth.weights(metric))
        return None

    def _to_keep(self, methods: Sequence[str]) -> dict[str, Any] | None:
        """Return the predictions that scoring has made, and those of `methods` that the model can make."""
        if not methods and "test" not in self._predictions:
            return None
        with suppress(Exception):  # the score stands without them
            predictions = self._plain_predictions("test")
            for method in methods:
                getattr(predictions, response_method(predictions) if method == RESPONSE else method)(predictions.X_)
            made = {**predictions.made_, "classes_": getattr(predictions, "classes_", ())}
            arrays = {name: np.asarray(values) for name, values in made.items()}
            # Other objects may not be picklable.
            return {name: one for name, one in arrays.items() if one.dtype != object or {*map(type, one.flat)} <= ATOMS}
        return None

    def _plain_predictions(self, side: Side) -> Predictions:
        if side not in self._predictions:
            try:
                self._predictions[side] = self._fit.predictions(side)
            except CannotShare:  # a transform is random or keeps state, but the fits can still be shared
                if None not in self._whole_models:
                    self._whole_models[None] = self._whole_model()
                self._predictions[side] = Predictions.of(self._whole_models[None], self._cache.fold.side(side))
        return self._predictions[side]

    def _whole_model(self) -> Any:
        metrics = self._job.metrics
        is_alone = len(metrics) == 1 and not (self._job.keeps or self._job.decision)
        return self._job.unwrap(self._fit.whole_model(is_alone or not any(one.is_function for one in metrics)))

    def _fail(self, outcome: Outcome, cause: str, error: BaseException) -> None:
        self._error = error
        outcome.cause = cause
        outcome.error = traceback_of(error)
        outcome.transient |= is_machines_fault(error)
        if self._job.raises:
            outcome.exception = outcome.exception or error


def _response(predictions: Predictions) -> Array:
    return np.asarray(getattr(predictions, response_method(predictions))(predictions.X_))
