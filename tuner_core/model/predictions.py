"""A fitted model's predictions for some rows: each made once, with the classes in order and any offsets added."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tuner_core.adapters.adapter import adapter_of
from tuner_core.model.responses import METHODS, Array
from tuner_core.model.rows import Data, fresh

_ANSWERED = (*METHODS, "predict_log_proba")


class Predictions:
    """Stands in for a fitted model on the rows `X`.

    Metrics take the classes to be sorted, with a column of probabilities for each. That holds here, whatever the model
    itself does.

    Parameters
    ----------
    quick : callable, optional
        Takes a method's name, and returns its result if it knows that without asking the model.
    build : callable, optional
        Returns the model to ask, if `model` is only a relative with the same attributes.
    """

    def __init__(
        self, model: Any, X: Any, quick: Callable[[str], Any] | None = None, build: Callable[[], Any] | None = None
    ) -> None:
        self.X_ = X
        self._model, self._quick, self._build = model, quick, build
        self._known: dict[str, Any] = {}

    @classmethod
    def of(cls, model: Any, rows: Data) -> "Predictions":
        """Return a model's predictions for some rows, with their offsets."""
        if rows.offsets is None:
            return cls(model, rows.X)
        return cls(model, rows.X, partial(_with_offsets, model, rows))

    @property
    def model_(self) -> Any:
        """The fitted model itself."""
        return self._build() if self._build else self._model

    @property
    def made_(self) -> Mapping[str, Any]:
        """The predictions made so far, by method."""
        return self._known

    def _predict(self, method: str) -> Any:
        if method not in self._known:
            answer = self._quick(method) if self._quick else None
            if answer is None:
                answer = getattr(self.model_, method)(fresh(self.X_))
            self._known[method] = self._by_sorted_class(method, answer)
        return self._known[method]

    @cached_property
    def _order(self) -> Array | None:
        """Where the sorted classes are among the model's own, or None if they are in that order already."""
        classes = getattr(self._model, "classes_", ())
        try:
            labels = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
            if labels == sorted(labels):
                return None
        except (TypeError, ValueError):  # labels of mixed kinds, or a list of them for each of several outputs
            return None
        # With several labels for a row, the classes name the columns of y, whose order stays.
        has_several_labels = np.shape(self._predict("predict"))[1:] not in ((), (1,))
        return None if has_several_labels else np.argsort(np.array(labels, dtype=object))

    def _by_sorted_class(self, method: str, answer: Any) -> Any:
        if method == "predict" or not isinstance(answer, np.ndarray):
            return answer
        has_one_column = answer.shape[1:] in ((), (1,))
        if method == "predict_proba" and has_one_column and len(getattr(self._model, "classes_", ())) == 2:
            return self._by_sorted_class(method, np.column_stack([1 - answer, answer]))
        if self._order is None:
            return answer
        if has_one_column:  # a decision value, which speaks for the model's second class
            return -answer
        return answer[:, self._order] if answer.shape[1:] == self._order.shape else answer

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)
        if name == "classes_" and self._order is not None:
            return np.asarray(attribute)[self._order]
        if name not in _ANSWERED:
            return attribute

        def method(X: Any, *args: Any, **kwargs: Any) -> Any:
            if X is self.X_ and not args and not kwargs and name in METHODS:
                return fresh(self._predict(name))
            return self._by_sorted_class(name, getattr(self.model_, name)(X, *args, **kwargs))

        method.__name__ = name  # scorers dispatch on it
        return method

    def __sklearn_tags__(self) -> Any:
        return self._model.__sklearn_tags__()


def _with_offsets(model: Any, rows: Data, method: str) -> Any:
    X = fresh(rows.X)
    while isinstance(model, Pipeline):
        *steps, (_, model) = model.steps
        for _, step in steps:
            if hasattr(step, "transform"):  # a sampler lets the rows pass
                X = step.transform(X)
    return adapter_of(model).predict_with_offsets(model, method, X, rows.offsets)
