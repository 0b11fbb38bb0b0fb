"""A fitted model's predictions for some rows: each made once, with the classes in order and any offsets added.

A model's *response* is its finest kind of prediction: probabilities, else decision values, else what `predict` gives.
That is what ensembles average and thresholds cut. *Offsets* are values for each row, such as XGBoost's `base_margin`,
that a model was fitted with and that must be added to its predictions too.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from tuner_core.adapters.adapter import adapter_of
from tuner_core.model.rows import Data, deep_copy

Array = NDArray[Any]

RESPONSE = "response"  # This stands for whichever method `response_method` picks.
METHODS = ("predict_proba", "decision_function", "predict")  # The finest comes first.
_WRAPPED_METHODS = (*METHODS, "predict_log_proba")


class Predictions:
    """Stands in for a fitted model on the rows `X`.

    A scorer can use it as the model, since any attribute that it lacks is looked up on the model. When it is asked
    about the very object `X`, it has the model predict only once, and hands out copies of the result.

    Metrics assume that the classes are sorted, with a column of probabilities for each. This class makes that so,
    whatever order the model itself has.

    Parameters
    ----------
    quick : callable, optional
        Takes a method's name, and returns that method's result for `X`, or None if the model must be asked.
    build : callable, optional
        Returns the real model. `model` is then only a similar one, from which attributes such as `classes_` are read.
    """

    def __init__(
        self, model: Any, X: Any, quick: Callable[[str], Any] | None = None, build: Callable[[], Any] | None = None
    ) -> None:
        self.X_ = X
        self._model = model
        self._quick = quick
        self._build = build
        self._made: dict[str, Any] = {}

    @classmethod
    def of(cls, model: Any, rows: Data) -> "Predictions":
        """Return a model's predictions for some rows, with their offsets."""
        if rows.offsets is None:
            return cls(model, rows.X)
        return cls(model, rows.X, quick=partial(_predict_with_offsets, model, rows))

    @property
    def model_(self) -> Any:
        """The fitted model itself."""
        if self._build:
            return self._build()
        return self._model

    @property
    def made_(self) -> Mapping[str, Any]:
        """The predictions made so far, by method."""
        return self._made

    def _predict(self, method: str) -> Any:
        """Return a method's result for `X_`, which is made only once and must not be written into."""
        if method not in self._made:
            predicted = self._quick(method) if self._quick else None
            if predicted is None:
                predict = getattr(self.model_, method)
                predicted = predict(deep_copy(self.X_))
            self._made[method] = self._by_sorted_class(method, predicted)
        return self._made[method]

    @cached_property
    def _class_order(self) -> Array | None:
        """The indices that sort the model's `classes_`, or None if their order is to stay."""
        classes = getattr(self._model, "classes_", ())
        try:
            labels = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
            if labels == sorted(labels):
                return None
        except (TypeError, ValueError):  # The labels are of mixed kinds, or there is a list of them for each output.
            return None

        # With several labels for a row, the classes name the columns of y, whose order stays.
        if not _has_one_column(np.shape(self._predict("predict"))):
            return None
        return np.argsort(np.array(labels, dtype=object))

    def _by_sorted_class(self, method: str, predicted: Any) -> Any:
        """Return a method's result as a model with sorted classes would give it."""
        if method == "predict" or not isinstance(predicted, np.ndarray):
            return predicted

        has_one_column = _has_one_column(predicted.shape)
        if method == "predict_proba" and has_one_column:
            classes = getattr(self._model, "classes_", ())
            if len(classes) == 2:  # The model has given the probability of its second class alone.
                both_classes = np.column_stack([1 - predicted, predicted])
                return self._by_sorted_class(method, both_classes)

        order = self._class_order
        if order is None:
            return predicted
        if has_one_column:  # A positive decision value means the second of two classes, and sorting swaps the two.
            return -predicted
        if predicted.shape[1:] == order.shape:
            return predicted[:, order]
        return predicted

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)
        if name == "classes_" and self._class_order is not None:
            return np.asarray(attribute)[self._class_order]
        if name not in _WRAPPED_METHODS:
            return attribute

        def method(X: Any, *args: Any, **kwargs: Any) -> Any:
            is_plain_call = X is self.X_ and not args and not kwargs
            if is_plain_call and name in METHODS:
                return deep_copy(self._predict(name))
            predict = getattr(self.model_, name)
            return self._by_sorted_class(name, predict(X, *args, **kwargs))

        method.__name__ = name  # Scorers tell the kind of prediction by this name.
        return method

    def __sklearn_tags__(self) -> Any:
        return self._model.__sklearn_tags__()


def _has_one_column(shape: tuple[int, ...]) -> bool:
    return shape[1:] in ((), (1,))


def _predict_with_offsets(model: Any, rows: Data, method: str) -> Any:
    """Take the rows through any pipelines, and have the last step's adapter predict them with their offsets."""
    X = deep_copy(rows.X)
    while isinstance(model, Pipeline):
        *steps, (_, model) = model.steps
        for _, step in steps:
            if hasattr(step, "transform"):  # A resampler, such as SMOTE, has none, and lets the rows pass.
                X = step.transform(X)
    return adapter_of(model).predict_with_offsets(model, method, X, rows.offsets)


def response_method(model: Any) -> str:
    """Return the name of the method that gives a model's finest predictions."""
    for method in METHODS:
        if hasattr(model, method):
            return method
    return "predict"


def ranking_scores(model: Any, X: Any) -> Any:
    """Return the values by which scikit-learn's ROC AUC ranks the rows, for a model of two classes."""
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    return model.predict_proba(X)[:, 1]
