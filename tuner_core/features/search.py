"""A search, as its features see it.

`Search` is public, so the members that are only for `FeatureRunner` have a leading underscore.
A model's *finest predictions* are its probabilities, else its decision values, else what `predict` gives.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tuner_core.adapters.adapter import adapter_of
from tuner_core.engine.final_fit import best_split, fit_final, learnt_by
from tuner_core.finish.out_of_fold import OutOfFold
from tuner_core.finish.retraining import Member
from tuner_core.model.building import configure, is_pairwise, last_model
from tuner_core.model.fitting import seeded_and_silent
from tuner_core.model.predictions import RESPONSE, Array, Predictions, response_method
from tuner_core.model.rows import Data, Index, deep_copy, same_rows, spread_rows
from tuner_core.model.scoring import GroundTruth, Metric
from tuner_core.model.snapshots import copy_if_possible, is_stateless
from tuner_core.model.validation import Validation
from tuner_core.prepare import scorers
from tuner_core.prepare.problem import Problem
from tuner_core.space.space import Params
from tuner_core.trials.trial import Trial
from tuner_core.worker.cache import Fold

_ROWS_PER_CLASS = 4  # This many rows of a class let a metric tell a few mistakes from none, and from all.


class Search:
    """The rows that are searched on, which never include the test rows, and ways to fit and score on them.

    Attributes
    ----------
    options : object
        Has each of `tune`'s options as an attribute.
    space : Space
        The candidates.
    task : {"classifier", "regressor"} or None
        The kind of model.
    models : list of estimators
        An unfitted example of each kind of model in the space.
    chooses_model : bool
        Whether the user gave a list of models, so that the parameter "model" holds each.
    metrics : list of Metric
        The selecting one comes first.
    n_rows : int
        The number of rows.
    X, y, weights : array-like
        The rows. They must not be written into. `y` and `weights` may be None.
    has_offsets : bool
        Whether a fit parameter such as `base_margin` must be added to the predictions. A wrapper couldn't add it.
    classes : ndarray or None
        The sorted classes, if y is one column of them.
    splits : list of (ndarray, ndarray)
        The training rows and the rows to score, for each fold.
    """

    def __init__(self, problem: Problem) -> None:
        job = problem.job
        self._problem = problem
        self._out_of_fold: OutOfFold | None = None
        self._models_that_changed_rows: list[Any] = []
        self._refitted: list[Member] = []
        self.options = problem.options
        self.space = problem.space
        self.task = problem.task
        self.models = problem.models
        self.chooses_model = job.chooses_model
        self.metrics = job.metrics
        self.n_rows = len(job.data)
        self.X = job.data.X
        self.y = job.data.y
        self.weights = job.data.weights
        self.has_offsets = job.data.offsets is not None
        self.classes = problem.classes
        self.splits = job.folds.splits

    def build(self, params: Params) -> Any:
        """Return a candidate's model, unfitted. With `chooses_model`, it is within a pipeline of one step."""
        return configure(self._problem.job.estimator, params, seed=None)

    def most_rounds(self, params: Params) -> tuple[str, int] | None:
        """Return the parameter that ends a candidate's fit if it doesn't stop early, and its value."""
        _, model = last_model(self.build(params))
        return adapter_of(model).most_rounds(model)

    def select(self, trials: Sequence[Trial]) -> Trial:
        """Return the one of some complete trials that the `select` option picks."""
        return self._problem.select(trials)

    def refit(self, trial: Trial) -> Any:
        """Return a trial's model, fitted in this process as the `refit` option asks."""
        job = self._problem.job
        data = job.data.copy()
        model = self._refit_on(trial, data)
        if not same_rows(data.X, job.data.X):
            self._models_that_changed_rows.append(model)
        return model

    def _refit_on(self, trial: Trial, data: Data) -> Any:
        """Fit a trial's model on `data`, which is a copy of the rows, and note the model for `Result.retrain`."""
        model = fit_final(self._problem.job, trial, self.options.refit, data)
        learnt = learnt_by(trial, self.options.refit)
        self._refitted.append((model, learnt))
        return model

    def writes_into_rows(self, model: Any, X: Any) -> bool:
        """Tell whether a model from `refit` has changed its training rows, or changes `X` as it predicts."""
        rows = deep_copy(X)
        model.predict(rows)
        if not same_rows(rows, X):
            return True
        return any(model is other for other in self._models_that_changed_rows)

    def predict(self, model: Any, X: Any, method: str | None = None) -> Array:
        """Return a fitted model's finest predictions, or those of a method, with the classes in sorted order.

        A copy is asked, so the model stays as it is even if it learns from what it predicts.
        """
        model_to_ask = model if is_stateless(model) else copy_if_possible(model)
        predictions = Predictions(model_to_ask, X)
        with seeded_and_silent(self._problem.job.seed):
            if not method:
                method = response_method(model)
            predict = getattr(predictions, method)
            return np.asarray(predict(X))

    def is_random(self, model: Any, X: Any) -> bool:
        """Tell whether a copy of a fitted model gives other predictions when it is asked again."""
        predict = getattr(copy_if_possible(model), response_method(model))
        with seeded_and_silent(self._problem.job.seed):
            first = np.asarray(predict(deep_copy(X)))
            second = np.asarray(predict(deep_copy(X)))
            return not same_rows(first, second)

    def some_rows(self, count: int, trial: Trial) -> tuple[Any, Any]:
        """Return a copy of X and y for about `count` rows, with every class, as a trial's refit takes them."""
        data = self._sample(count)
        if self.options.refit == "best-fold" and is_pairwise(self.build(trial.params)):
            # The kernel needs a column for each row that the best fold was fitted on.
            train_rows, _ = self.splits[best_split(trial)]
            data = data.take(rows=np.arange(len(data)), columns=train_rows)
        return data.X, data.y

    def examples(self, count: int) -> Validation:
        """Return about `count` rows, with every class, on which to try out what a metric needs."""
        data = self._sample(count)
        return Validation(GroundTruth(data), data.X, self.classes)

    def can_score_predictions(self, metric: Metric) -> bool:
        """Tell whether a `Validation` can work out a metric. For a model's own `score`, that must be accuracy or R²."""
        if not metric.is_own_score:
            return True
        return all(scorers.scores_as_usual(model) for model in self.models)

    def validation(self, split: int) -> Validation:
        """Return the rows that a fold scores."""
        job = self._problem.job
        fold = Fold(job.data, job.folds, split, fraction=1.0, pairwise=False, memory=0)
        if any(metric.is_function for metric in job.metrics):
            X = fold.side("test").X
        else:  # No scorer reads X, so row numbers stand in for it.
            _, X = self.splits[split]
        return Validation(fold.truth("test"), X, self.classes)

    def responses(self, trial: Trial, splits: Sequence[int]) -> list[Array]:
        """Return a trial's probabilities for some folds, or else its decision values, or else what it predicts.

        Probabilities have a column for each of `classes`. What the search didn't keep costs a fit in this process.
        Only `finalise` may ask. It raises a ValueError if the fit fails.
        """
        if self._out_of_fold is None:
            raise ValueError("The predictions of the folds are at hand only in finalise.")
        folds = [self._out_of_fold.on_fold(trial, split, RESPONSE) for split in splits]
        if self.classes is None or self._out_of_fold.response_method(trial) != "predict_proba":
            return [fold.values for fold in folds]
        return [_for_all_classes(fold.values, fold.classes, self.classes) for fold in folds]

    def keep_labels(self, trial: Trial, labels: dict[int, Array]) -> None:
        """Have `oof_predictions` give these labels for each split, in place of the model's own."""
        assert self._out_of_fold
        self._out_of_fold.keep_labels(trial, labels)

    def score(self, model: Any, metric: Metric, count: int) -> float:
        """Return a fitted model's score on up to about `count` of the rows."""
        data = self._sample(count)
        return GroundTruth(data).selecting_score(metric, Predictions.of(model, data))

    @contextmanager
    def _with_predictions(self, out_of_fold: OutOfFold) -> Iterator[None]:
        """Let `responses` read the folds' predictions for a while.

        Warnings are hidden meanwhile, since to score averaged predictions or made-up labels raises some of its own.
        """
        job = self._problem.job
        self._out_of_fold = out_of_fold
        try:
            with job.settings(), seeded_and_silent(job.seed):
                yield
        finally:
            self._out_of_fold = None

    def _sample(self, count: int) -> Data:
        """Return a copy of about `count` rows, evenly spread and with a few of every class."""
        data = self._problem.job.data
        if count >= len(data):
            return data.copy()
        if self.classes is None:
            return data.take(spread_rows(y=None, total=len(data), count=count))

        rows: list[Index] = [spread_rows(data.y, total=len(data), count=count)]
        labels = np.ravel(data.y)
        for label in self.classes:
            rows_of_class = np.flatnonzero(labels == label)
            rows.append(rows_of_class[:_ROWS_PER_CLASS])
        return data.take(np.unique(np.concatenate(rows)))


def _for_all_classes(probabilities: Array, fold_classes: Array, classes: Array) -> Array:
    """Return probabilities with a column for each class, though a fold's model may not have seen them all."""
    if len(fold_classes) == len(classes):
        return probabilities
    labels = classes.tolist()
    columns = [labels.index(label) for label in fold_classes.tolist()]
    widened = np.zeros((len(probabilities), len(classes)))
    widened[:, columns] = probabilities
    return widened
