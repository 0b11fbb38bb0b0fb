"""An SVM's predictions by matrix products. libsvm is asked about the rows where the last digits matter."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tuner_plugins.sharing.kernels import Kernel, Points, blocks
from tuner_plugins.sharing.reuse import MAX_PREDICTION_BYTES

_PAIR_BYTES = 24  # for a row and an ordered pair of classes, in all the arrays that are alive together
_SAMPLE = 16  # rows that show how far a regressor's predictions are from libsvm's
_NEGLIGIBLE = 1e-10  # the error of a prediction times the range of the predictions, as a squared error feels it


def quick_answer(fitted: Any, X: Any, method: str, ask_libsvm: Callable[[Any], Any]) -> Any:
    """Return a model's labels, decision values or predicted numbers."""
    if method != "predict" or not hasattr(fitted, "classes_"):
        return _answer(fitted, X, method, ask_libsvm)
    # A label takes a value for each pair of classes, so with many classes only some rows fit into memory at once.
    row_bytes = _PAIR_BYTES * len(fitted.classes_) ** 2
    step = max(MAX_PREDICTION_BYTES // row_bytes, 1)
    if X.shape[0] <= step:
        return _answer(fitted, X, method, ask_libsvm)
    parts = (X[start : start + step] for start in range(0, X.shape[0], step))
    return np.concatenate([_answer(fitted, part, method, ask_libsvm) for part in parts])


def _answer(fitted: Any, X: Any, method: str, ask_libsvm: Callable[[Any], Any]) -> Any:
    with np.errstate(all="ignore"):
        values, error = _decision_values(fitted, X)
    if method == "predict" and hasattr(fitted, "classes_"):
        answer, doubtful = fitted.classes_[_vote(values, len(fitted.classes_))], ~(np.abs(values) > error).all(axis=1)
    else:
        # Their signs and their order must be libsvm's, ties included.
        answer = values[:, 0]
        order = np.argsort(answer)
        is_close = ~(np.diff(answer[order]) > 2 * error)
        doubtful = ~(np.abs(answer) > error)
        doubtful[order[1:][is_close]] = doubtful[order[:-1][is_close]] = True
        if method == "predict":
            gap = np.abs(ask_libsvm(X[:_SAMPLE]) - answer[:_SAMPLE]).max()
            doubtful |= not gap * max(np.ptp(answer), 1) < _NEGLIGIBLE
    if doubtful.any():
        answer[doubtful] = ask_libsvm(X[np.flatnonzero(doubtful)])
    return answer


def _decision_values(fitted: Any, X: Any) -> tuple[Any, float]:
    """Return a column for each pair of classes, and a bound on their error."""
    kernel, points, vectors = Kernel.of(fitted, fitted._gamma), Points(X), Points(fitted.support_vectors_)
    duals = fitted.dual_coef_.toarray() if sparse.issparse(fitted.dual_coef_) else fitted.dual_coef_
    ends = np.cumsum([0, *fitted.n_support_])
    classes = [slice(*pair) for pair in itertools.pairwise(ends)] if len(duals) > 1 else [slice(None)]
    if kernel.name == "linear":
        sums = [X @ (vectors.X[one].T @ duals[:, one].T) for one in classes]
    else:
        sums = [np.empty((X.shape[0], len(duals))) for _ in classes]
        for rows in blocks(X.shape[0], duals.shape[1]):
            values = kernel.between(points, rows, vectors)
            for total, one in zip(sums, classes, strict=True):
                total[rows] = values[:, one] @ duals[:, one].T
    pairs = [sums[i][:, j - 1] + sums[j][:, i] for i, j in itertools.combinations(range(len(classes)), 2)]
    error = kernel.error(points, vectors) * (np.abs(duals).sum() + np.abs(fitted.intercept_).max())
    return (np.column_stack(pairs) if pairs else sums[0]) + fitted.intercept_, error


def _vote(values: Any, n_classes: int) -> Any:
    """Return the class that wins most of its pairs. With two classes, scikit-learn turns the sign."""
    if n_classes == 2:
        return (values[:, 0] > 0).astype(int)
    votes = np.zeros((len(values), n_classes), int)
    for wins, (first, second) in zip(values.T > 0, itertools.combinations(range(n_classes), 2), strict=True):
        votes[:, first] += wins
        votes[:, second] += ~wins
    return votes.argmax(axis=1)
