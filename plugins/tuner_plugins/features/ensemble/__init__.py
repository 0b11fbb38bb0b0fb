"""Average the winner with other finalists, for refit="ensemble"."""

import time
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tuner_core import Feature, FinalModel, Needs, Result, Search, SearchError
from tuner_plugins.features import wrappers
from tuner_plugins.features.ensemble.picking import Member, Picker, average

_FINALISTS = 6  # At least this many trials are completed, to pick the members from.
_EXAMPLE_ROWS = 20  # A metric is tried out on this many rows.
_CHECKED_ROWS = 500  # The finished ensemble is checked on this many rows.


class Ensemble(Feature):
    """Makes the final model a weighted average of up to five trials, if that beats the winner out of fold."""

    order = 20  # It comes after the limits, which it refuses, and before the threshold, which wraps it.

    def __init__(self) -> None:
        self._needs = Needs()

    def prepare(self, search: Search, needs: Needs) -> None:
        """Refuse an ensemble that couldn't be had in the end, and ask for finalists with their predictions."""
        if search.options.refit != "ensemble":
            return
        if needs.limits:
            raise ValueError('An ensemble might break limits that its members keep: drop limits or refit="ensemble".')
        _refuse_models(search)
        _refuse_metric(search)
        needs.n_finalists = max(needs.n_finalists, _FINALISTS)
        needs.keeps_responses = True
        self._needs = needs  # `finalise` reads `needs.decision`, which the threshold feature sets after this call.

    def finalise(self, search: Search, result: Result, model: FinalModel) -> FinalModel:
        """Pick the members, and return their average if there are several."""
        if search.options.refit != "ensemble":
            return model
        winner = result.trials[result.best_index]
        picker = Picker(search, winner.splits, self._needs.decision)
        members = picker.pick(result)

        if len(members) > 1:
            score = picker.score(average(members))
            # The average has beaten the winner's probabilities, but the winner's own `predict` may do better than its
            # probabilities do. So the average must also beat the CV score. That is waived where the metric is accuracy,
            # which is so noisy that the picker has gone by the Brier score instead.
            if score > result.cv_score or picker.uses_brier_score:
                result.members = [(member.weight, result.trials.index(member.trial)) for member in members]
                result.ensemble_cv_score = score
                return FinalModel(fit=partial(_assemble, search, result, members), responses=partial(average, members))

        result.members = [(1.0, result.best_index)]
        result.ensemble_cv_score = result.cv_score
        return model


def _refuse_models(search: Search) -> None:
    """Raise a ValueError if the models' predictions can't be averaged."""
    lacks_classes = search.task == "classifier" and search.classes is None
    if search.task is None or np.ndim(search.y) != 1 or lacks_classes:
        raise ValueError(
            'refit="ensemble" needs a classifier or a regressor, and a y with one dimension: pass refit=True, '
            "or flatten y if it is a single column."
        )
    if search.has_offsets:
        raise ValueError('refit="ensemble" can\'t pass offsets on to the predictions of its members: pass refit=True.')
    for model in search.models:
        if search.task == "classifier" and not wrappers.score_method(model):
            raise ValueError(
                f'refit="ensemble" needs predict_proba or decision_function, which {type(model).__name__} lacks: '
                "leave it out."
            )


def _refuse_metric(search: Search) -> None:
    """Raise a ValueError if the selecting metric can't score an average of values or probabilities."""
    metric = search.metrics[0]
    # A scorer from `make_scorer` says what it reads. It isn't tried out, as it might fail on so few rows regardless.
    if metric.reads_predictions_only and not metric.needs("decision_function"):
        return
    refusal = ValueError(
        f'refit="ensemble" picks its members by their predictions, and the metric {metric.name!r} needs more of '
        "a model than `predict` or `predict_proba`: pass scoring= with one that doesn't, or refit=True."
    )
    if not search.can_score_predictions(metric):
        raise refusal

    # Any other metric is tried out on perfect predictions.
    examples = search.examples(_EXAMPLE_ROWS)
    try:
        with warnings.catch_warnings(action="ignore"):
            if search.task == "regressor":
                examples.score_values(metric, examples.y.astype(float))
            else:
                is_true_class = examples.y[:, None] == examples.classes
                examples.score_probabilities(metric, is_true_class.astype(float))
    except Exception as error:
        raise refusal from error


def _assemble(search: Search, result: Result, members: Sequence[Member]) -> Any:
    """Refit the members, of which the first is the winner, and join them in one of scikit-learn's voting estimators.

    Also set `result.predict_seconds`: the time to predict a row, for the ensemble and for the winner alone.
    """
    X, y = search.some_rows(_CHECKED_ROWS, members[0].trial)
    voters = {}
    templates = {}
    responses = []
    seconds_per_row = []
    for member in members:
        model = search.refit(member.trial)
        if search.writes_into_rows(model, X):
            model = wrappers.on_own_copy(model)

        start = time.perf_counter()
        model.predict(X)
        seconds_per_row.append((time.perf_counter() - start) / len(y))
        responses.append(_response(search, member, model, X))

        name = f"trial{member.trial.number}"
        voters[name], templates[name] = _as_voter(search, member, model, X, y)

    winner_seconds = seconds_per_row[0]
    result.predict_seconds = (sum(seconds_per_row), winner_seconds)
    weights = [member.weight for member in members]
    ensemble = wrappers.averaged(voters, templates, weights, X, y, search.task)
    expected = np.average(responses, axis=0, weights=weights)
    _check_predictions(search, ensemble, X, expected)
    return ensemble


def _response(search: Search, member: Member, model: Any, X: Any) -> Any:
    """Return a refitted member's predicted values or probabilities, calibrated as they were for the folds."""
    response = search.predict(model, X)
    if member.calibrator is None:
        return response
    # Of two classes' scores, the calibrator takes only the second's.
    n_columns = member.calibrator.n_features_in_
    scores = response.reshape(len(response), -1)
    return member.calibrator.predict_proba(scores[:, -n_columns:])


def _as_voter(search: Search, member: Member, model: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """Return a refitted member in a form that can vote, and the template that a clone of the ensemble fits for it."""
    if search.classes is None:  # A regressor can vote as it is.
        return model, model
    if member.calibrator is None and wrappers.can_vote(model, X):
        return model, wrappers.for_class_codes(model, search.classes)
    voter = wrappers.with_probabilities(model, member.calibrator, X, y)
    return voter, voter


def _check_predictions(search: Search, ensemble: Any, X: Any, expected: Any) -> None:
    """Raise an error if the ensemble doesn't predict its members' average, unless its predictions are random."""
    predicted = search.predict(ensemble, X)
    tolerance = 1e-5 * np.abs(expected).max()
    if np.allclose(predicted, expected, rtol=1e-4, atol=tolerance, equal_nan=True):
        return
    if not search.is_random(ensemble, X):
        raise SearchError(
            "Joined in scikit-learn's vote, the ensemble's members don't predict their own average, so it is not "
            "returned. Pass refit=True, or average the trials in .result.ensemble yourself."
        )
