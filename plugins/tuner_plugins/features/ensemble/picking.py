"""Pick the members of an ensemble, and their weights, by what the finalists predicted out of fold.

The choice is greedy. It begins with the winner, and each pick adds the trial that makes the average best. A trial may
be picked again, and its weight is its share of the picks: A, B, A gives A two thirds and B one third.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuner_core import Decision, Result, Search, Trial
from tuner_plugins.features import wrappers
from tuner_plugins.features.ensemble.calibration import fit_calibrator

Array = NDArray[Any]

_MOST_MEMBERS = 5
_PICKS = 10
# At most this many families offer their best trial. Each costs a fit per fold if its predictions weren't kept.
_MOST_FAMILIES = 12
_LEAST_PROBABILITY = 1e-3  # In the log loss, a smaller probability of the true class counts as this.
_LEAST_GAIN = 1e-9  # A pick must improve the score by more than this share of it.


class Member(NamedTuple):
    """A trial in an ensemble.

    Attributes
    ----------
    responses : list of ndarray
        Its predicted values or probabilities for each fold.
    calibrator : estimator or None
        Turns its scores into probabilities, if the model gives none itself.
    weight : float
        Its share of the average.
    """

    trial: Trial
    responses: list[Array]
    calibrator: Any = None
    weight: float = 1.0


class Picker:
    """Picks an ensemble's members, by scoring averages of their predictions on some folds.

    `decision` is what turns probabilities into labels if the threshold is tuned, and is otherwise None.
    """

    def __init__(self, search: Search, splits: Sequence[int], decision: Decision | None) -> None:
        self._search = search
        self._splits = splits
        self._decision = decision
        self._metric = search.metrics[0]
        self._validations = [search.validation(split) for split in splits]

        # The weights and the class codes are those of all the folds' scored rows, one fold after another.
        rows_by_fold = []
        for split in splits:
            _, fold_rows = search.splits[split]
            rows_by_fold.append(fold_rows)
        scored_rows = np.concatenate(rows_by_fold)
        self._weights = np.ones(len(scored_rows)) if search.weights is None else search.weights[scored_rows]
        _, codes = np.unique(np.ravel(search.y), return_inverse=True)
        self._codes = codes[scored_rows]

    @property
    def uses_brier_score(self) -> bool:
        """Whether the Brier score stands in for the metric. Accuracy moves in steps, which mostly show luck."""
        # A classifier's own `score` method is taken to be accuracy.
        is_accuracy = self._metric.standard == "accuracy" or self._metric.is_own_score
        return self._search.task == "classifier" and is_accuracy and not self._decision

    def pick(self, result: Result) -> list[Member]:
        """Return the members with their weights, the winner first. Return none if the winner can't be a member."""
        candidates = []
        for trial in _finalists(result):
            with suppress(ValueError):  # A model that can't give comparable predictions is left out.
                candidates.append(self._as_member(trial))
        if not candidates or candidates[0].trial is not result.trials[result.best_index]:
            return []

        responses = [candidate.responses for candidate in candidates]
        counts = greedy_counts(responses, self._score_for_picking)
        n_picks = counts.total()
        return [candidates[index]._replace(weight=count / n_picks) for index, count in counts.items()]

    def score(self, responses: list[Array]) -> float:
        """Score each fold's values or probabilities as a trial's are scored, and return the mean over the folds."""
        scores = []
        for validation, response in zip(self._validations, responses, strict=True):
            if self._decision:
                _, score = self._decision.choose(validation, response)
            elif self._search.task == "regressor":
                score = validation.score_values(self._metric, response)
            else:
                score = validation.score_probabilities(self._metric, response)
            scores.append(score)
        return sum(scores) / len(scores)

    def _score_for_picking(self, responses: list[Array]) -> float:
        """Return the score by which members are picked. Higher is better."""
        if self._decision:  # To tune a threshold for every pick would call the metric far too often.
            return self._negative_log_loss(responses)
        if self.uses_brier_score:
            return self._negative_brier_score(responses)
        return self.score(responses)

    def _negative_log_loss(self, responses: list[Array]) -> float:
        probabilities = np.vstack(responses)
        rows = np.arange(len(self._codes))
        of_true_class = probabilities[rows, self._codes].clip(min=_LEAST_PROBABILITY)
        return float(np.average(np.log(of_true_class), weights=self._weights))

    def _negative_brier_score(self, responses: list[Array]) -> float:
        # The right probability is 1 for the true class, and 0 for the others.
        errors = np.vstack(responses)
        rows = np.arange(len(self._codes))
        errors[rows, self._codes] -= 1
        squared_errors = (errors**2).sum(axis=1)
        return -float(np.average(squared_errors, weights=self._weights))

    def _as_member(self, trial: Trial) -> Member:
        """Return a trial with predictions that can be averaged with others, or raise a ValueError that says why not."""
        responses = self._search.responses(trial, self._splits)
        if not all(np.isfinite(response).all() for response in responses):
            raise ValueError("Its predictions aren't finite.")
        if self._search.classes is not None:
            return self._as_classifying_member(trial, responses, n_classes=len(self._search.classes))
        if responses[0].ndim > 1:
            raise ValueError("It predicts a table, where a vote needs a flat array.")
        return Member(trial, [response.astype(float) for response in responses])

    def _as_classifying_member(self, trial: Trial, responses: list[Array], n_classes: int) -> Member:
        """Return a trial with probabilities: its own, or else those that a calibrator makes of its scores."""
        model = self._search.build(trial.params)
        scores_by_fold = [response.reshape(len(response), -1) for response in responses]
        if wrappers.score_method(model) == "predict_proba":
            if all(map(wrappers.are_probabilities, responses)):
                return Member(trial, responses)
            # These are raw scores. In the final model, a StackingClassifier hands them to the calibrator, and it
            # leaves out the first of two columns.
            if n_classes == 2:
                scores_by_fold = [response[:, 1:] for response in responses]
        elif n_classes > 2 and _decides_by_pairs(model):
            raise ValueError("Few rows give poor probabilities from decision values for pairs of classes.")

        calibrator = fit_calibrator(np.vstack(scores_by_fold), self._codes, self._weights)
        if len(calibrator.classes_) < n_classes:
            raise ValueError("The folds score no row of some class.")
        probabilities = [calibrator.predict_proba(scores) for scores in scores_by_fold]
        return Member(trial, probabilities, calibrator)


def greedy_counts(responses: Sequence[list[Array]], score: Callable[[list[Array]], float]) -> Counter[int]:
    """Return how often each candidate is picked, by its index. Only the picks up to the best-scoring average count.

    Parameters
    ----------
    responses : list of list of ndarray
        Each candidate's predictions for each fold. The first candidate is the first pick.
    score : callable
        Scores a list of predictions for each fold. Higher is better.
    """
    counts = Counter([0])
    totals = responses[0]  # This is the sum of the picks' predictions, for each fold.
    best_score = score(totals)
    best_counts = counts.copy()

    for n_picks in range(2, _PICKS + 1):
        is_full = len(counts) == _MOST_MEMBERS
        allowed = list(counts) if is_full else range(len(responses))
        scores = {}
        for index in allowed:
            averages = [(total + added) / n_picks for total, added in zip(totals, responses[index], strict=True)]
            scores[index] = _nan_as_lowest(score(averages))

        pick = max(scores, key=scores.__getitem__)
        counts[pick] += 1
        totals = [total + added for total, added in zip(totals, responses[pick], strict=True)]
        if scores[pick] > best_score + _LEAST_GAIN * abs(best_score):
            best_score = scores[pick]
            best_counts = counts.copy()
    return best_counts


def _nan_as_lowest(score: float) -> float:
    return -math.inf if math.isnan(score) else score


def average(members: Sequence[Member]) -> list[Array]:
    """Return the members' weighted average on each fold."""
    weights = [member.weight for member in members]
    responses_by_member = [member.responses for member in members]
    responses_by_fold = zip(*responses_by_member, strict=True)
    return [np.average(responses, axis=0, weights=weights) for responses in responses_by_fold]


def _finalists(result: Result) -> list[Trial]:
    """Return the trials to pick from, with the winner first.

    The others are the best complete trial of each leading family and, if the user gave a list of models, of each model.
    """
    winner = result.trials[result.best_index]
    complete = [trial for trial in result.trials if trial.status == "complete"]
    complete.sort(key=lambda trial: -trial.mean_score)

    best_by_family = {winner.family: winner}
    for trial in complete:
        best_by_family.setdefault(trial.family, trial)
    finalists = list(best_by_family.values())[:_MOST_FAMILIES]

    for model in result.models:
        if model.best is not None and result.trials[model.best] not in finalists:
            finalists.append(result.trials[model.best])
    # If the time ran out, even the winner may lack some folds.
    return [trial for trial in finalists if trial.status == "complete"]


def _decides_by_pairs(model: Any) -> bool:
    """Tell whether a model, or one within it, gives a decision value for each pair of classes, as an SVC can."""
    shapes = [value for name, value in model.get_params().items() if name.endswith("decision_function_shape")]
    return "ovo" in shapes
