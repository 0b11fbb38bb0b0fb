"""Score out-of-fold predictions by the selecting metric, without any model."""

from collections.abc import Sequence

import numpy as np

from tuner_core.model.responses import Array, KnownChances, KnownValues
from tuner_core.model.scoring import Predictions
from tuner_core.model.thresholds import Scored, Threshold, best_threshold, score_at
from tuner_core.prepare.problem import Problem
from tuner_core.worker.fold import Fold

_CUTS = 40  # of each class, when the folds are taken together


class Judge:
    """Scores a list of responses, one for each of `splits`.

    Attributes
    ----------
    classes : ndarray
        The classes, if there are any.
    codes, weights : ndarray
        Each scored row's place among the classes, and its weight, fold after fold.
    """

    def __init__(self, problem: Problem, splits: Sequence[int]) -> None:
        job = self._job = problem.job
        self.splits, self._metric, self._task = splits, job.metrics[0], problem.task
        folds = [Fold(job.data, job.folds, split, 1.0, False, memory=0) for split in splits]
        self._truths = [fold.truth("test") for fold in folds]
        rows = [job.folds.splits[split][1] for split in splits]
        # Only a function can read the features.
        self._X = [fold.side("test").X for fold in folds] if self._metric.is_function else rows
        self.classes, codes = np.unique(np.ravel(job.data.y), return_inverse=True)
        scored = np.concatenate(rows)
        self.codes = codes[scored]
        self.weights = np.ones(len(scored)) if job.data.weights is None else job.data.weights[scored]

    @property
    def goes_by_brier(self) -> bool:
        """Whether the Brier score guides. Accuracy moves in steps, which mostly show luck."""
        is_accuracy = self._metric.standard == "accuracy" or self._metric.scorer is None
        return self._task == "classifier" and is_accuracy and not self._job.tunes_threshold

    def guide(self, responses: list[Array]) -> float:
        """Return the score by which an ensemble's members are picked."""
        if self._job.tunes_threshold:  # log loss, as a threshold for every pick would call the metric far too often
            given = np.vstack(responses)[np.arange(len(self.codes)), self.codes]
            return float(np.average(np.log(given.clip(min=1e-3)), weights=self.weights))
        if not self.goes_by_brier:
            return self.score(responses)
        errors = np.vstack(responses)
        errors[np.arange(len(errors)), self.codes] -= 1
        return -float(np.average((errors**2).sum(axis=1), weights=self.weights))

    def score(self, responses: list[Array]) -> float:
        """Return the mean score of values or probabilities, as a trial's would be reckoned."""
        scores = []
        for fold in self._scored(responses):
            if self._job.tunes_threshold:
                scores.append(best_threshold([fold], self.classes, self._metric).score)
                continue
            known = (KnownValues if self._task == "regressor" else KnownChances)(fold.response, self.classes)
            scores.append(fold.truth.selecting_score(self._metric, Predictions(known, fold.X)))
        return sum(scores) / len(scores)

    def threshold(self, responses: list[Array]) -> Threshold:
        """Return the best threshold for all folds together."""
        return best_threshold(self._scored(responses), self.classes, self._metric, _CUTS)

    def scores_at(self, threshold: float, responses: list[Array]) -> list[float]:
        """Return each fold's score at a threshold."""
        return [score_at(threshold, [fold], self.classes, self._metric) for fold in self._scored(responses)]

    def _scored(self, responses: list[Array]) -> list[Scored]:
        return [Scored(*fold) for fold in zip(self._truths, self._X, responses, strict=True)]
