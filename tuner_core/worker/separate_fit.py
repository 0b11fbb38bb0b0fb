"""Compare what a shortcut gives for a candidate with a plain fit of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from tuner_core.contracts.protocols import SharedFit
from tuner_core.model.rows import fresh

_METHODS = ("predict", "predict_proba", "decision_function", "transform")


class SeparateFit:
    """A plain fit. Making one raises the estimator's own error, if it has any."""

    def __init__(self, estimator: Any, X: Any, y: Any, params: Mapping[str, Any]) -> None:
        self._model, self._X, self._output = estimator, X, None
        if hasattr(estimator, "fit_transform"):
            self._output = estimator.fit_transform(fresh(X), fresh(y), **params)
        else:
            estimator.fit(fresh(X), fresh(y), **params)
        self._asked: Any = None
        self._answers: dict[str, Any] = {}

    def answers(self, X: Any) -> dict[str, Any]:
        """Return the result of each method for the rows to compare on."""
        if X is not self._asked:
            self._answers = {method: getattr(self._model, method)(fresh(X)) for method in methods_of(self._model)}
            self._asked = X
        return self._answers

    def tells_apart(self, X: Any) -> bool:
        """Tell whether some of the rows get another result than the rest."""
        return any(map(_varies, self.answers(X).values()))

    def difference(self, shared: SharedFit, X: Any, tolerance: float) -> str | None:
        """Say where a shortcut's fit differs from this one on some rows, or return None if it doesn't."""
        model = shared.build() if shared.build else shared.model
        if self._output is not None and (model is not None or shared.output is not None):
            output = model.transform(fresh(self._X)) if shared.output is None else shared.output
            if not are_close(output, self._output, tolerance):
                return "by its output, fit_transform differs"
        for method, right in self.answers(X).items():
            results = {
                "model": None if model is None else getattr(model, method)(fresh(X)),
                "predict": shared.predict(method, X) if shared.predict else None,
            }
            for way, result in results.items():
                if result is not None and not are_close(result, right, tolerance):
                    return f"by its {way}, {method} differs"
        return None


def _varies(result: Any) -> bool:
    if sparse.issparse(result):
        rows = result.tocsr()
        return bool((rows[1:] != rows[:-1]).nnz)
    if isinstance(result, list):  # rows of any kind, or an array for each of several outputs
        return any(not np.array_equal(one, result[0]) for one in result)
    rows = np.asarray(result)
    return bool(np.any(rows != rows[:1]))


def methods_of(fitted: Any) -> list[str]:
    """Return the methods by which a model predicts or transforms."""
    return [method for method in _METHODS if hasattr(fitted, method)]


def are_close(result: Any, right: Any, tolerance: float) -> bool:
    """Tell whether two results are equal, but for rounding at the size of the largest value."""
    if isinstance(right, list) and isinstance(result, list):  # one for each of several outputs
        return len(result) == len(right) and all(
            are_close(*pair, tolerance) for pair in zip(result, right, strict=True)
        )
    if np.shape(result) != np.shape(right) or sparse.issparse(result) != sparse.issparse(right):
        return False
    if sparse.issparse(right):
        return bool(abs(result - right).max() <= tolerance)
    result, right = np.asarray(result), np.asarray(right)
    if right.dtype.kind != "f":
        return bool(np.all(result == right))
    scale = np.max(np.abs(right), initial=1.0, where=np.isfinite(right))
    return bool(np.allclose(result, right, 0, tolerance * scale, equal_nan=True))
