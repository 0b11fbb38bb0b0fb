"""Tune the decision threshold of a classifier of two classes, or say what that would gain."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tuner_core import Feature, FinalModel, Finding, Holdout, Limit, Metric, Needs, Result, Search, SearchError, Trial
from tuner_plugins.features import wrappers
from tuner_plugins.features.threshold.cuts import Bound, Cuts, Folds, second_class

_CUTS = 40  # of each class, when the folds are taken together
_EXAMPLES = 20  # rows on which a metric is tried
_CHECKED_ROWS = 200
_LARGE_GAIN = 0.03  # of the score, which is worth a finding however much the folds differ


class Threshold(Feature):
    """Each fold is scored at its own best threshold, and the final one comes from all folds together."""

    order = 30  # after the limits, which it keeps, and the ensemble, which it cuts

    def __init__(self) -> None:
        self._cuts: Cuts | None = None
        self._tunes = False
        self._finding: Finding | None = None

    def prepare(self, search: Search, needs: Needs) -> None:
        """Decide whether the threshold is tuned, or a finding may say what that would gain, or neither."""
        option, metric = search.options.threshold, search.metrics[0]
        is_asked_for = bool(option) and option != "auto"
        # Accuracy gains nothing from it, and a function isn't tried out unasked, as it may do anything.
        may_gain = bool(option) and metric.standard != "accuracy" and metric.reads_predictions_only
        if not is_asked_for and not may_gain:
            return
        obstacle = _against_the_model(search)
        bounds = [] if obstacle else _bounds_on_labels(search, needs.limits)
        obstacle = obstacle or _against_the_metric(search, bounds)
        if obstacle and is_asked_for:
            raise ValueError(f"threshold=True {obstacle}.")
        if obstacle:
            return
        self._cuts = Cuts(metric, bounds)
        self._tunes = is_asked_for or search.options.scoring == "auto"
        needs.keeps_responses = True
        if self._tunes:
            needs.decision = self._cuts

    def finalise(self, search: Search, result: Result, model: FinalModel) -> FinalModel:
        """Put the model behind its best threshold."""
        cuts = self._cuts
        if cuts is None:
            return model
        winner = result.trials[result.best_index]
        validations = [search.validation(split) for split in winner.splits]
        if not self._tunes:
            if len(validations) > 1:
                with suppress(Exception):  # advice isn't worth losing the search for
                    self._finding = _advice(
                        result, cuts, lambda: list(zip(validations, model.responses(), strict=True))
                    )
            return model

        folds = list(zip(validations, model.responses(), strict=True))
        threshold, _ = cuts.best(folds, _CUTS)
        if not cuts.keeps_limits(threshold, folds):
            raise ValueError(
                "Each of the winner's folds keeps the limits at a threshold of its own, but no one threshold does so "
                "for all. Loosen the limits, or pass threshold=False."
            )
        result.threshold = threshold
        result.threshold_class = str(np.asarray(search.classes)[1])

        # The out-of-fold labels are the winner's, and so follow its own threshold, not an ensemble's.
        responses = search.responses(winner, winner.splits)
        if len(result.members) > 1:
            own, _ = cuts.best(list(zip(validations, responses, strict=True)), _CUTS)
        else:
            own = threshold
        labels = [cuts.labels(own, response, search.classes) for response in responses]
        search.keep_labels(winner, dict(zip(winner.splits, labels, strict=True)))
        return model._replace(fit=lambda: _checked(search, winner, cuts, threshold, model.fit()))

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Say what a threshold would gain."""
        if self._finding:
            yield self._finding


def _against_the_model(search: Search) -> str | None:
    classes = search.classes
    if search.task != "classifier" or classes is None or len(classes) != 2:
        return "needs a classifier and two classes: leave it out"
    for model in search.models:
        if not wrappers.score_method(model):
            return f"needs predict_proba or decision_function, which {type(model).__name__} lacks: leave it out"
    if search.has_offsets:
        return "can't be had with offsets, which scikit-learn's wrapper wouldn't pass on: leave it out"
    is_second = np.ravel(search.y) == classes[1]
    if any(is_second[side].all() or not is_second[side].any() for split in search.splits for side in split):
        return "needs both classes on both sides of every fold: use fewer or stratified folds"
    return None


def _against_the_metric(search: Search, bounds: Sequence[Bound]) -> str | None:
    metric = search.metrics[0]
    if math.isnan(_made_up_scores(search, metric)[0]):
        if 1 not in np.asarray(search.classes).tolist() and metric.standard in ("f1", "precision", "recall"):
            label = np.asarray(search.classes).tolist()[-1]
            return (
                f"can't score by {metric.name!r}, as no class is 1: name the positive class, as in "
                f"scoring=make_scorer({metric.name}_score, pos_label={label!r}), with both from sklearn.metrics"
            )
        return (
            f'needs a metric of predicted labels, which {metric.name!r} is not: score by "f1", "balanced_accuracy" '
            "or a cost of your own"
        )
    is_counted = np.zeros(2, dtype=bool)
    for counting in metric, *(bound.metric for bound in bounds):
        perfect, *flawed = _made_up_scores(search, counting)
        is_counted |= np.less(flawed, perfect)
    if not is_counted.all():
        return (
            f"needs a metric that counts both kinds of mistake. By {metric.name!r} the best threshold is an extreme: "
            'score by "f1", "balanced_accuracy" or a cost of your own, or put a limit on the other kind'
        )
    return None


def _bounds_on_labels(search: Search, limits: Sequence[Limit]) -> list[Bound]:
    """Return the limits that a threshold moves."""
    bounds = []
    for limit in limits:
        for metric in search.metrics:
            if limit.column == f"test_{metric.name}" and not metric.measures_model:
                low, high = sorted([limit.sign * limit.low, limit.sign * limit.high])
                if not math.isnan(_made_up_scores(search, metric)[0]):
                    bounds.append(Bound(metric, low, high))
    return bounds


def _made_up_scores(search: Search, metric: Metric) -> list[float]:
    """Score right labels, and labels with each kind of mistake. The scores are NaN if the metric needs more."""
    if not search.can_score_predictions(metric):
        return [math.nan] * 3
    examples = search.examples(_EXAMPLES)
    y = np.ravel(examples.y)
    variants = [y]
    for right, wrong in examples.classes, examples.classes[::-1]:  # type: ignore[index,misc]
        variants.append(y.copy())
        variants[-1][np.flatnonzero(y == right)[::2]] = wrong
    try:
        with warnings.catch_warnings(action="ignore"):
            return [examples.score_labels(metric, labels) for labels in variants]
    except Exception:  # it is the user's function, which may raise anything
        return [math.nan] * 3


def _advice(result: Result, cuts: Cuts, get_folds: Any) -> Finding | None:
    """Return a finding if a threshold would gain enough. A store keeps the answer, which saves fits on resume."""
    winner = result.trials[result.best_index]
    before = result.cv_score if result.ensemble_cv_score is None else result.ensemble_cv_score
    question = f"{winner.key} {before}" + (f" {[bound[1:] for bound in cuts.bounds]}" if cuts.bounds else "")
    if not result.advice or result.advice[0] != question:
        folds: Folds = get_folds()
        threshold, score = cuts.best(folds, _CUTS)
        gains = np.subtract([cuts.score_at(threshold, [fold]) for fold in folds], np.take(winner.scores, winner.splits))
        enough = min(gains.std(ddof=1) / math.sqrt(len(gains)), _LARGE_GAIN * abs(before))
        is_worth_it = score - before > enough and cuts.keeps_limits(threshold, folds)
        result.advice = question, score if is_worth_it else None
    after = result.advice[1]
    if after is None:
        return None
    sign = -1 if result.negated else 1
    message = (
        f"A tuned decision threshold would take the CV score from {sign * before:.4g} to about {sign * after:.4g}, "
        "so pass threshold=True, unless you need the model's own labels."
    )
    return Finding("threshold", message)


def _checked(search: Search, winner: Trial, cuts: Cuts, threshold: float, model: Any) -> Any:
    """Return a model behind a threshold, once that is seen to give the labels that it should."""
    X, _ = search.some_rows(_CHECKED_ROWS, winner)
    whole = cuts.wrap(threshold, model, X)
    response = search.predict(model, X)
    is_wrong = search.predict(whole, X, "predict") != cuts.labels(threshold, response, search.classes)
    is_close = np.isclose(second_class(response), threshold, rtol=1e-6)
    if (is_wrong & ~is_close).any() and not search.is_random(model, X):
        raise SearchError(
            f"Behind scikit-learn's FixedThresholdClassifier, {type(model).__name__} gives other labels than its "
            "scores call for, so it is not returned. Pass threshold=False, and cut its scores at .result.threshold."
        )
    return whole
