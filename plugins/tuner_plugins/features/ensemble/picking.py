"""Pick the members of an ensemble, and their weights, by what the finalists predicted out of fold."""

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
_PICKS = 10  # a member may be picked again, which sets the weights
_MOST_CANDIDATES = 12  # each costs a fit per fold where its predictions weren't kept


class Member(NamedTuple):
    """A trial in an ensemble.

    Attributes
    ----------
    responses : list of ndarray
        Its values or probabilities for each fold.
    calibrator : estimator or None
        Gives probabilities to a model that has only scores.
    """

    trial: Trial
    responses: list[Array]
    calibrator: Any = None
    weight: float = 1.0


class Picker:
    """Scores averages of the finalists' predictions on some folds."""

    def __init__(self, search: Search, splits: Sequence[int], decision: Decision | None) -> None:
        self._search = search
        self._splits = splits
        self._decision = decision
        self._metric = search.metrics[0]
        self._validations = [search.validation(split) for split in splits]
        scored = np.concatenate([search.splits[split][1] for split in splits])
        self._weights = np.ones(len(scored)) if search.weights is None else search.weights[scored]
        self._codes = np.unique(np.ravel(search.y), return_inverse=True)[1][scored]

    @property
    def goes_by_brier(self) -> bool:
        """Whether the Brier score guides. Accuracy moves in steps, which mostly show luck."""
        is_accuracy = self._metric.standard == "accuracy" or self._metric.scorer is None
        return self._search.task == "classifier" and is_accuracy and not self._decision

    def pick(self, result: Result) -> list[Member]:
        """Return the members, the winner first. Each pick adds the trial that makes the average best."""
        candidates = []
        for trial in _finalists(result):
            with suppress(ValueError):  # a model that can't give comparable predictions is left out
                candidates.append(self._as_member(trial))
        if not candidates or candidates[0].trial is not result.trials[result.best_index]:
            return []
        counts = greedy_counts([candidate.responses for candidate in candidates], self._guide)
        return [candidates[place]._replace(weight=count / counts.total()) for place, count in counts.items()]

    def score(self, responses: list[Array]) -> float:
        """Return the mean score of values or probabilities, as a trial's would be reckoned."""
        scores = []
        for rows, response in zip(self._validations, responses, strict=True):
            if self._decision:
                scores.append(self._decision.choose(rows, response)[1])
            elif self._search.task == "regressor":
                scores.append(rows.score_values(self._metric, response))
            else:
                scores.append(rows.score_probabilities(self._metric, response))
        return sum(scores) / len(scores)

    def _guide(self, responses: list[Array]) -> float:
        """Return the score by which members are picked."""
        if not self._decision and not self.goes_by_brier:
            return self.score(responses)
        probabilities = np.vstack(responses)
        of_true_class = np.arange(len(self._codes)), self._codes
        if self._decision:  # log loss, as a threshold for every pick would call the metric far too often
            return float(np.average(np.log(probabilities[of_true_class].clip(min=1e-3)), weights=self._weights))
        probabilities[of_true_class] -= 1
        return -float(np.average((probabilities**2).sum(axis=1), weights=self._weights))

    def _as_member(self, trial: Trial) -> Member:
        search = self._search
        responses = search.responses(trial, self._splits)
        if not all(np.isfinite(response).all() for response in responses):
            raise ValueError("Its predictions aren't finite.")
        if search.classes is None:
            if responses[0].ndim > 1:
                raise ValueError("A vote would take its column for a table.")
            return Member(trial, [response.astype(float) for response in responses])
        model = search.build(trial.params)
        scores = [response.reshape(len(response), -1) for response in responses]
        if wrappers.score_method(model) == "predict_proba":
            if all(map(wrappers.are_probabilities, responses)):
                return Member(trial, responses)
            if len(search.classes) == 2:
                scores = [response[:, 1:] for response in responses]
        elif len(search.classes) > 2 and _decides_by_pairs(model):
            raise ValueError("Few rows give poor probabilities from decision values for pairs of classes.")
        calibrator = fit_calibrator(np.vstack(scores), self._codes, self._weights)
        if len(calibrator.classes_) < len(search.classes):
            raise ValueError("The folds score no row of some class.")
        return Member(trial, [calibrator.predict_proba(fold) for fold in scores], calibrator)


def greedy_counts(responses: Sequence[list[Array]], score: Callable[[list[Array]], float]) -> Counter[int]:
    """Return how often each candidate is picked, beginning with the first. The best average on the way is kept."""
    counts, totals = Counter([0]), responses[0]
    best, best_counts = score(totals), counts.copy()
    for size in range(2, _PICKS + 1):
        allowed = list(counts) if len(counts) == _MOST_MEMBERS else range(len(responses))
        scores = {
            place: score([(total + one) / size for total, one in zip(totals, responses[place], strict=True)])
            for place in allowed
        }
        pick = max(scores, key=lambda place: -math.inf if math.isnan(scores[place]) else scores[place])
        counts[pick] += 1
        totals = [total + one for total, one in zip(totals, responses[pick], strict=True)]
        if scores[pick] > best + 1e-9 * abs(best):
            best, best_counts = scores[pick], counts.copy()
    return best_counts


def average(members: Sequence[Member]) -> list[Array]:
    """Return the members' weighted average on each fold."""
    weights = [member.weight for member in members]
    return [np.average(fold, axis=0, weights=weights) for fold in zip(*(one.responses for one in members), strict=True)]


def _finalists(result: Result) -> list[Trial]:
    """Return the winner, and the best complete trial of the best other families and of each model."""
    winner = result.trials[result.best_index]
    complete = sorted((one for one in result.trials if one.status == "complete"), key=lambda one: -one.mean_score)
    by_family = {winner.family: winner}
    for trial in complete:
        by_family.setdefault(trial.family, trial)
    leaders = list(by_family.values())[:_MOST_CANDIDATES]
    bests = (result.trials[model.best] for model in result.models if model.best is not None)
    return [trial for trial in dict.fromkeys([*leaders, *bests]) if trial.status == "complete"]


def _decides_by_pairs(model: Any) -> bool:
    shapes = [value for name, value in model.get_params().items() if name.endswith("decision_function_shape")]
    return "ovo" in shapes
