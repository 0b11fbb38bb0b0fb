"""Tune the decision threshold of a classifier of two classes, or say what that would gain."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tuner_core import Feature, FinalModel, Finding, Holdout, Needs, Result, Search, SearchError, Trial, Validation
from tuner_plugins.features.threshold import obstacles
from tuner_plugins.features.threshold.cuts import Array, Folds, ThresholdRule, second_class

logger = logging.getLogger("tuner_core")

_N_CUTS = 40  # When the folds are taken together, the metric is tried at this many scores of each class.
_CHECKED_ROWS = 200  # The final model is checked on this many rows.
_LARGE_GAIN = 0.03  # A gain of this share of the score is worth a finding, however much the folds differ.


class Threshold(Feature):
    """Tunes the threshold from which a classifier of two classes predicts the second.

    During the search, each fold is scored at its own best threshold. The final threshold comes from all of the winner's
    folds together. If the user has chosen a metric of labels but hasn't asked for a threshold, the model is left as it
    is, and a finding says what a threshold would gain.
    """

    order = 30  # It comes after the limits, which it must keep, and after the ensemble, which it wraps.

    def __init__(self) -> None:
        self._rule: ThresholdRule | None = None
        self._is_tuning = False
        self._finding: Finding | None = None

    def prepare(self, search: Search, needs: Needs) -> None:
        """Decide whether the threshold is tuned, or a finding may say what that would gain, or neither."""
        option = search.options.threshold
        if not option:
            return
        is_asked_for = option != "auto"
        metric = search.metrics[0]
        # Accuracy gains nothing from a threshold. A user's scoring function isn't tried unasked, as it may do anything.
        may_gain = metric.standard != "accuracy" and metric.reads_predictions_only
        if not is_asked_for and not may_gain:
            return

        bounds = []
        obstacle = obstacles.in_models_or_rows(search)
        if not obstacle:
            bounds = obstacles.bounds_on_labels(search, needs.limits)
            obstacle = obstacles.in_metric(search, bounds)
        if obstacle and is_asked_for:
            raise ValueError(f"threshold=True {obstacle}.")
        if obstacle:
            return

        self._rule = ThresholdRule(metric, bounds)
        tuner_chose_metric = search.options.scoring == "auto"
        self._is_tuning = is_asked_for or tuner_chose_metric
        needs.keeps_responses = True
        if self._is_tuning:
            needs.decision = self._rule  # The folds' labels then come from a threshold, not from `predict`.

    def finalise(self, search: Search, result: Result, model: FinalModel) -> FinalModel:
        """Put the model behind its best threshold, or work out what that would gain."""
        rule = self._rule
        if rule is None:
            return model
        winner = result.trials[result.best_index]
        validations = [search.validation(split) for split in winner.splits]
        if not self._is_tuning:
            self._prepare_finding(result, rule, validations, model)
            return model

        folds = _as_folds(validations, model.responses())
        threshold, _ = rule.best(folds, _N_CUTS)
        if not rule.keeps_limits(threshold, folds):
            raise ValueError(
                "Each of the winner's folds keeps the limits at a threshold of its own, but no one threshold does so "
                "for all. Loosen the limits, or pass threshold=False."
            )
        result.threshold = threshold
        result.threshold_class = str(np.asarray(search.classes)[1])
        _keep_out_of_fold_labels(search, result, rule, validations)

        def fit() -> Any:
            return _wrap_and_check(search, winner, rule, threshold, model.fit())

        return model._replace(fit=fit)

    def _prepare_finding(
        self, result: Result, rule: ThresholdRule, validations: list[Validation], model: FinalModel
    ) -> None:
        if len(validations) < 2:  # One fold can't show whether a gain is luck.
            return
        try:
            self._finding = _advice(result, rule, validations, model)
        except Exception:  # The user's model or metric may raise anything, and advice isn't worth losing the search.
            logger.debug("What a threshold would gain couldn't be worked out.", exc_info=True)

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Say what a threshold would gain."""
        if self._finding:
            yield self._finding


def _as_folds(validations: Sequence[Validation], responses: Sequence[Array]) -> Folds:
    return list(zip(validations, responses, strict=True))


def _keep_out_of_fold_labels(
    search: Search, result: Result, rule: ThresholdRule, validations: list[Validation]
) -> None:
    """Have `oof_predictions` give the labels at the tuned threshold."""
    winner = result.trials[result.best_index]
    responses = search.responses(winner, winner.splits)

    # These labels are the winner's, and so follow its own threshold, not an ensemble's.
    is_ensemble = len(result.members) > 1
    if is_ensemble:
        threshold, _ = rule.best(_as_folds(validations, responses), _N_CUTS)
    else:
        threshold = result.threshold

    labels = [rule.labels(threshold, response, search.classes) for response in responses]
    search.keep_labels(winner, dict(zip(winner.splits, labels, strict=True)))


def _advice(result: Result, rule: ThresholdRule, validations: list[Validation], model: FinalModel) -> Finding | None:
    """Return a finding if a threshold would gain enough."""
    winner = result.trials[result.best_index]
    cv_score = result.cv_score if result.ensemble_cv_score is None else result.ensemble_cv_score

    # A resumed search would need fits to work out the tuned score again. So `result.advice` stores that score, with a
    # key for all that it depends on.
    key = f"{winner.key} {cv_score}"
    if rule.bounds:
        ends = [(bound.low, bound.high) for bound in rule.bounds]
        key += f" {ends}"
    stored_key, tuned_score = result.advice or (None, None)
    if stored_key != key:
        folds = _as_folds(validations, model.responses())
        tuned_score = _score_if_worth_tuning(winner, cv_score, rule, folds)
        result.advice = (key, tuned_score)
    if tuned_score is None:
        return None

    sign = -1 if result.negated else 1
    message = (
        f"A tuned decision threshold would take the CV score from {sign * cv_score:.4g} to about "
        f"{sign * tuned_score:.4g}, so pass threshold=True, unless you need the model's own labels."
    )
    return Finding("threshold", message)


def _score_if_worth_tuning(winner: Trial, cv_score: float, rule: ThresholdRule, folds: Folds) -> float | None:
    """Return the score at the best threshold, or None if that breaks a limit or gains too little.

    The gain must exceed its standard error or a fixed share of the score, whichever is less.
    """
    threshold, tuned_score = rule.best(folds, _N_CUTS)
    tuned_fold_scores = [rule.score_at(threshold, [fold]) for fold in folds]
    own_fold_scores = np.take(winner.scores, winner.splits)
    gains = np.subtract(tuned_fold_scores, own_fold_scores)

    standard_error = gains.std(ddof=1) / math.sqrt(len(gains))
    least_gain = min(standard_error, _LARGE_GAIN * abs(cv_score))
    if tuned_score - cv_score > least_gain and rule.keeps_limits(threshold, folds):
        return tuned_score
    return None


def _wrap_and_check(search: Search, winner: Trial, rule: ThresholdRule, threshold: float, model: Any) -> Any:
    """Return a fitted model behind a threshold. Raise SearchError if the wrapper gives the wrong labels."""
    X, _ = search.some_rows(_CHECKED_ROWS, winner)
    wrapped = rule.wrap(threshold, model, X)

    response = search.predict(model, X)
    labels = search.predict(wrapped, X, "predict")
    expected_labels = rule.labels(threshold, response, search.classes)
    # Rounding may put a score that is at the threshold on either side of it.
    is_at_threshold = np.isclose(second_class(response), threshold, rtol=1e-6)
    is_wrong = (labels != expected_labels) & ~is_at_threshold
    if is_wrong.any() and not search.is_random(model, X):
        raise SearchError(
            f"Behind scikit-learn's FixedThresholdClassifier, {type(model).__name__} gives other labels than its "
            "scores call for, so it is not returned. Pass threshold=False, and cut its scores at .result.threshold."
        )
    return wrapped
