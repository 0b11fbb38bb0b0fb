"""Compare what a shortcut gives for a candidate with a plain fit of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from tuner_core.contracts.protocols import SharedFit
from tuner_core.model.rows import deep_copy

_METHODS = ("predict", "predict_proba", "decision_function", "transform")


class SeparateFit:
    """A plain fit of one candidate. The constructor fits the estimator, and so raises any error of that fit."""

    def __init__(self, estimator: Any, X: Any, y: Any, params: Mapping[str, Any]) -> None:
        self._model = estimator
        self._X_training = X
        self._output = None
        if hasattr(estimator, "fit_transform"):
            self._output = estimator.fit_transform(deep_copy(X), deep_copy(y), **params)
        else:
            estimator.fit(deep_copy(X), deep_copy(y), **params)
        self._latest_X: Any = None
        self._latest_results: dict[str, Any] = {}

    def tells_apart(self, X: Any) -> bool:
        """Tell whether the model tells the rows of X apart, rather than giving them all the same result."""
        results = self._results(X)
        return any(map(_varies, results.values()))

    def difference(self, shared: SharedFit, X: Any, tolerance: float) -> str | None:
        """Say where a shortcut's fit differs from this one on some rows, or return None if it doesn't."""
        model = model_of_shared_fit(shared)
        if self._output_differs(shared, model, tolerance):
            return "by its output, fit_transform differs"

        # A shortcut may also offer a quicker `predict`, which returns None for a method that it leaves to the model.
        for method, expected in self._results(X).items():
            by_model = None if model is None else getattr(model, method)(deep_copy(X))
            by_predict = shared.predict(method, X) if shared.predict else None
            if by_model is not None and not are_close(by_model, expected, tolerance):
                return f"by its model, {method} differs"
            if by_predict is not None and not are_close(by_predict, expected, tolerance):
                return f"by its predict, {method} differs"
        return None

    def _output_differs(self, shared: SharedFit, model: Any, tolerance: float) -> bool:
        """Tell whether a shortcut's transformer makes something else of the training rows."""
        if self._output is None:
            return False
        output = shared.output
        if output is None:
            if model is None:
                return False
            output = model.transform(deep_copy(self._X_training))
        return not are_close(output, self._output, tolerance)

    def _results(self, X: Any) -> dict[str, Any]:
        """Return the result of each method for some rows. The results for the latest X are cached."""
        if X is not self._latest_X:
            model = self._model
            self._latest_results = {method: getattr(model, method)(deep_copy(X)) for method in methods_of(model)}
            self._latest_X = X
        return self._latest_results


def model_of_shared_fit(shared: SharedFit) -> Any:
    """Return the candidate's own model from what a shortcut has yielded, or None if it is to be fitted plainly."""
    return shared.build() if shared.build else shared.model


def methods_of(fitted: Any) -> list[str]:
    """Return the methods by which a model predicts or transforms."""
    return [method for method in _METHODS if hasattr(fitted, method)]


def are_close(result: Any, expected: Any, tolerance: float) -> bool:
    """Tell whether two results are equal, but for rounding at the size of the largest value.

    Sparse results are held to the plain `tolerance`, and may have no NaN. At worst, that leaves a shortcut unused.
    """
    if isinstance(expected, list) and isinstance(result, list):  # A model with several outputs has an item for each.
        if len(result) != len(expected):
            return False
        pairs = zip(result, expected, strict=True)
        return all(are_close(item, expected_item, tolerance) for item, expected_item in pairs)

    if np.shape(result) != np.shape(expected):
        return False
    if sparse.issparse(result) != sparse.issparse(expected):
        return False
    if sparse.issparse(expected):
        largest_gap = abs(result - expected).max()
        return bool(largest_gap <= tolerance)

    result = np.asarray(result)
    expected = np.asarray(expected)
    if expected.dtype.kind != "f":
        return bool(np.all(result == expected))
    scale = np.max(np.abs(expected), initial=1.0, where=np.isfinite(expected))
    return bool(np.allclose(result, expected, rtol=0, atol=tolerance * scale, equal_nan=True))


def _varies(result: Any) -> bool:
    """Tell whether the rows of a result aren't all the same."""
    if sparse.issparse(result):
        rows = result.tocsr()
        changes = rows[1:] != rows[:-1]
        return bool(changes.nnz)
    if isinstance(result, list):  # It holds rows of any kind, or an array for each of several outputs.
        return any(not np.array_equal(item, result[0]) for item in result)
    rows = np.asarray(result)
    return bool(np.any(rows != rows[:1]))
