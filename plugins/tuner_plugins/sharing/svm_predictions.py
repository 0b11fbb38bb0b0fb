"""An SVM's predictions by matrix products, which is quicker than libsvm's way of going pair by pair.

The two differ in the last digits, by no more than a known bound. A row is *doubtful* if so small a difference could
change its label, its sign or its rank among the rows. libsvm itself is asked about those.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tuner_plugins.sharing.kernels import Kernel, Points, row_blocks
from tuner_plugins.sharing.reuse import MAX_PREDICTION_BYTES

_PAIR_BYTES = 24  # The arrays that are in memory at once take this much for each row and ordered pair of classes.
_COMPARED_ROWS = 16  # A regressor's predictions are compared with libsvm's on this many rows.
_NEGLIGIBLE_CHANGE = 1e-10  # A squared error may change by this much.


def predict_by_products(fitted: Any, X: Any, method: str, ask_libsvm: Callable[[Any], Any]) -> Any:
    """Return a model's labels, decision values or predicted numbers.

    `ask_libsvm` is the model's own `method`: it takes some rows of X, and returns libsvm's results for them.
    """
    gives_labels = method == "predict" and hasattr(fitted, "classes_")
    if not gives_labels:
        return _predict_numbers(fitted, X, method, ask_libsvm)

    # A label takes a value for each pair of classes, so with many classes only some rows fit into memory at once.
    row_bytes = _PAIR_BYTES * len(fitted.classes_) ** 2
    step = max(MAX_PREDICTION_BYTES // row_bytes, 1)
    n_rows = X.shape[0]
    if n_rows <= step:
        return _predict_labels(fitted, X, ask_libsvm)

    labels = []
    for start in range(0, n_rows, step):
        labels.append(_predict_labels(fitted, X[start : start + step], ask_libsvm))
    return np.concatenate(labels)


def _predict_labels(fitted: Any, X: Any, ask_libsvm: Callable[[Any], Any]) -> Any:
    with np.errstate(all="ignore"):
        values, error = _decision_values(fitted, X)
    labels = fitted.classes_[_vote(values, len(fitted.classes_))]
    is_certain = (np.abs(values) > error).all(axis=1)
    return _with_doubts_settled(labels, ~is_certain, X, ask_libsvm)


def _predict_numbers(fitted: Any, X: Any, method: str, ask_libsvm: Callable[[Any], Any]) -> Any:
    """Return a regressor's predictions, or the decision values for two classes."""
    with np.errstate(all="ignore"):
        values, error = _decision_values(fitted, X)
    numbers = values[:, 0]

    # Their signs and their order must be libsvm's, ties included. The comparisons are negated so that NaN is doubtful.
    is_doubtful = ~(np.abs(numbers) > error)
    order = np.argsort(numbers)
    is_close_to_next = ~(np.diff(numbers[order]) > 2 * error)
    is_doubtful[order[:-1][is_close_to_next]] = True
    is_doubtful[order[1:][is_close_to_next]] = True

    is_regressor = method == "predict"
    if is_regressor and not _differs_negligibly(numbers, X, ask_libsvm):
        is_doubtful[:] = True
    return _with_doubts_settled(numbers, is_doubtful, X, ask_libsvm)


def _differs_negligibly(predictions: Any, X: Any, ask_libsvm: Callable[[Any], Any]) -> bool:
    """Tell whether a regressor's first predictions are so near to libsvm's that no score would show it."""
    expected = ask_libsvm(X[:_COMPARED_ROWS])
    difference = np.abs(expected - predictions[:_COMPARED_ROWS]).max()
    # A squared error changes by about the difference times the residual. The predictions' range stands in for that.
    scale = max(np.ptp(predictions), 1)
    return bool(difference * scale < _NEGLIGIBLE_CHANGE)


def _with_doubts_settled(predictions: Any, is_doubtful: Any, X: Any, ask_libsvm: Callable[[Any], Any]) -> Any:
    """Overwrite the predictions of the doubtful rows with libsvm's."""
    if is_doubtful.any():
        predictions[is_doubtful] = ask_libsvm(X[np.flatnonzero(is_doubtful)])
    return predictions


def _decision_values(fitted: Any, X: Any) -> tuple[Any, float]:
    """Return a column of values for each pair of classes, or a regressor's one, and a bound on their error."""
    kernel = Kernel.of(fitted, fitted._gamma)
    points = Points(X)
    vectors = Points(fitted.support_vectors_)
    duals = fitted.dual_coef_
    if sparse.issparse(duals):
        duals = duals.toarray()

    # The support vectors are sorted by class, which matters only if there are more than two classes. With two, or for
    # a regressor, `duals` has a single row, and one slice takes all the vectors.
    class_bounds = np.cumsum([0, *fitted.n_support_])
    class_slices = [slice(None)]
    if len(duals) > 1:
        class_slices = [slice(start, stop) for start, stop in itertools.pairwise(class_bounds)]
    sums = _weighted_sums(kernel, points, vectors, duals, class_slices)

    # A class's sums have a column for each other class, and none for itself. So among those of `first`, the column
    # for the later class `second` is `second - 1`.
    by_pair = []
    for first, second in itertools.combinations(range(len(class_slices)), 2):
        by_pair.append(sums[first][:, second - 1] + sums[second][:, first])

    total_weight = np.abs(duals).sum() + np.abs(fitted.intercept_).max()
    error = kernel.max_error(points, vectors) * total_weight
    if by_pair:
        return np.column_stack(by_pair) + fitted.intercept_, error
    return sums[0] + fitted.intercept_, error


def _weighted_sums(kernel: Kernel, points: Points, vectors: Points, duals: Any, class_slices: list[slice]) -> list[Any]:
    """For each class, add up the kernel between the points and its support vectors, weighted by each row of `duals`."""
    if kernel.name == "linear":  # The support vectors can be added up first.
        sums = []
        for of_class in class_slices:
            coefficients = vectors.X[of_class].T @ duals[:, of_class].T
            sums.append(points.X @ coefficients)
        return sums

    n_rows = points.X.shape[0]
    n_columns, n_vectors = duals.shape
    sums = [np.empty((n_rows, n_columns)) for _ in class_slices]
    for rows in row_blocks(n_rows, n_vectors):
        values = kernel.between(points, rows, vectors)
        for class_sums, of_class in zip(sums, class_slices, strict=True):
            class_sums[rows] = values[:, of_class] @ duals[:, of_class].T
    return sums


def _vote(values: Any, n_classes: int) -> Any:
    """Return for each row the position of the class that wins most of its pairs."""
    if n_classes == 2:  # scikit-learn then turns the sign, so that a positive value stands for the second class.
        return (values[:, 0] > 0).astype(int)

    votes = np.zeros((len(values), n_classes), dtype=int)
    pairs = itertools.combinations(range(n_classes), 2)
    for (first, second), first_wins in zip(pairs, values.T > 0, strict=True):
        votes[:, first] += first_wins
        votes[:, second] += ~first_wins
    return votes.argmax(axis=1)
