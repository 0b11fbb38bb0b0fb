"""Average the winner with other finalists, for refit="ensemble"."""

import math
import time
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tuner_core import Feature, FinalModel, Needs, Result, Search, SearchError
from tuner_plugins.features import wrappers
from tuner_plugins.features.ensemble.picking import Member, Picker, average

_FINALISTS = 6
_EXAMPLES = 20  # rows on which a metric is tried
_CHECKED_ROWS = 500


class Ensemble(Feature):
    """Keeps the average only if it beats the winner out of fold."""

    order = 20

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
        self._needs = needs  # a later feature may add a decision

    def finalise(self, search: Search, result: Result, model: FinalModel) -> FinalModel:
        """Pick the members, and return their average if there are several."""
        if search.options.refit != "ensemble":
            return model
        picker = Picker(search, result.trials[result.best_index].splits, self._needs.decision)
        members = picker.pick(result)
        score = picker.score(average(members)) if len(members) > 1 else math.nan
        # The winner's own labels may be better than those that its probabilities give.
        is_better = score > result.cv_score or (picker.goes_by_brier and len(members) > 1)
        if not is_better:
            result.members = [(1.0, result.best_index)]
            result.ensemble_cv_score = result.cv_score
            return model
        result.members = [(member.weight, result.trials.index(member.trial)) for member in members]
        result.ensemble_cv_score = score
        return FinalModel(partial(_assemble, search, result, members), partial(average, members))


def _refuse_models(search: Search) -> None:
    if search.task is None or np.ndim(search.y) != 1 or (search.task == "classifier" and search.classes is None):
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
    metric = search.metrics[0]
    # A scorer from `make_scorer` says what it reads, and might fail on these few rows for other reasons.
    if metric.reads_predictions_only and not metric.needs("decision_function"):
        return
    refusal = ValueError(
        f'refit="ensemble" picks its members by their predictions, and the metric {metric.name!r} needs more of '
        "a model than `predict` or `predict_proba`: pass scoring= with one that doesn't, or refit=True."
    )
    if not search.can_score_predictions(metric):
        raise refusal
    examples = search.examples(_EXAMPLES)
    try:
        with warnings.catch_warnings(action="ignore"):
            if search.task == "regressor":
                examples.score_values(metric, examples.y.astype(float))
            else:
                examples.score_probabilities(metric, (examples.y[:, None] == examples.classes).astype(float))
    except Exception as error:
        raise refusal from error


def _assemble(search: Search, result: Result, members: Sequence[Member]) -> Any:
    """Refit the members and join them. Raise an error if the whole doesn't predict their average."""
    X, y = search.some_rows(_CHECKED_ROWS, members[0].trial)
    models, templates, responses, seconds = {}, {}, [], []
    for member in members:
        model = search.refit(member.trial)
        if search.writes_into_rows(model, X):
            model = wrappers.on_own_copy(model)
        start = time.perf_counter()
        model.predict(X)
        seconds.append((time.perf_counter() - start) / len(y))
        responses.append(_response(search, member, model, X))

        name = f"trial{member.trial.number}"
        if search.classes is None:
            models[name] = templates[name] = model
        elif member.calibrator is None and wrappers.can_vote(model, X):
            models[name] = model
            templates[name] = wrappers.for_class_codes(model, search.classes)
        else:
            models[name] = templates[name] = wrappers.with_probabilities(model, member.calibrator, X, y)
    result.predict_seconds = sum(seconds), seconds[0]
    weights = [member.weight for member in members]
    whole = wrappers.averaged(models, templates, weights, X, y, search.task)

    right = np.average(responses, axis=0, weights=weights)
    is_right = np.allclose(search.predict(whole, X), right, rtol=1e-4, atol=1e-5 * np.abs(right).max(), equal_nan=True)
    if not is_right and not search.is_random(whole, X):
        raise SearchError(
            "Joined in scikit-learn's vote, the ensemble's members don't predict their own average, so it is not "
            "returned. Pass refit=True, or average the trials in .result.ensemble yourself."
        )
    return whole


def _response(search: Search, member: Member, model: Any, X: Any) -> Any:
    """Return what a refitted member should add to the average, worked out as it was for the folds."""
    response = search.predict(model, X)
    if member.calibrator is None:
        return response
    n_columns = member.calibrator.n_features_in_
    return member.calibrator.predict_proba(response.reshape(len(response), -1)[:, -n_columns:])
