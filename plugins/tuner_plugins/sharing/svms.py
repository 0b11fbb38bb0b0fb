"""Support vector machines: one kernel matrix for every `C`, and predictions by matrix products."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils.validation import validate_data

from tuner_core import SharedFit
from tuner_plugins.sharing.estimators import copy_with, is_exactly, values_of
from tuner_plugins.sharing.kernels import Kernel, Points
from tuner_plugins.sharing.reuse import Fitter, PredictionsBySize, ReusingShortcut
from tuner_plugins.sharing.row_cache import CachedRows
from tuner_plugins.sharing.svm_predictions import predict_by_products

_READ_BY_KERNEL = {
    "linear": (),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "poly": ("gamma", "degree", "coef0"),
}
_LIBSVM_FORMAT = {"dtype": np.float64, "order": "C", "accept_sparse": "csr", "accept_large_sparse": False}

_MAX_MATRIX_BYTES = 384 * 2**20  # This is the kernel matrix of 7,094 rows.
_FLOAT_BYTES = 8
_FEW_ROWS = 300  # Up to so many rows, a matrix costs next to nothing.
# Until a fit has shown better, these shares of the rows are expected to become support vectors.
_CLASSIFIER_SUPPORT = 0.3
_REGRESSOR_SUPPORT = 0.8
_MIN_KERNEL_USE = 0.25  # A matrix is made if the fits to come would work out at least this share of one.


class SupportVectors(ReusingShortcut):
    """Shares one kernel matrix among the fits of scikit-learn's SVMs, for each of libsvm's kernels.

    The matrix has the very values that libsvm would work out from the rows, as `kernels` explains, so libsvm takes the
    same steps on it. A fit is also reused for a `max_iter` that it never reached, and for values that its kernel
    ignores. Probabilities take further fits that change nothing else, so they are left out until they are needed.
    """

    limit_parameter = "max_iter"
    sometimes_ignored = ("gamma", "degree", "coef0")
    partly_shared = ("C", "nu", "epsilon", "class_weight", "tol", "shrinking")
    quicker_from = 200  # From this many rows, the shortcut speeds up even a single fit.

    def __init__(self) -> None:
        self._needs_probabilities = False

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is an SVM."""
        return is_exactly(estimator, "sklearn", "SVC", "NuSVC", "SVR", "NuSVR")

    def effective_settings(self, estimator: Any) -> Any:
        """Return the values that the kernel reads, or None to have a plain fit."""
        is_libsvm_kernel = isinstance(estimator.kernel, str) and estimator.kernel in _READ_BY_KERNEL
        # With `max_iter=0` libsvm stops at once, but `limit` would read 0 as no limit.
        if not is_libsvm_kernel or estimator.max_iter == 0:
            return None
        return values_of(estimator, _READ_BY_KERNEL[estimator.kernel])

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether the fit had converged in fewer iterations."""
        if _has_probabilities(fitted):  # The inner fits that calibrate them don't report their iterations.
            return False
        return bool(np.max(fitted.n_iter_) < limit)

    def make_fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Fit on the group's matrix, and without probabilities until a scorer has asked for them."""
        n_fits = len({self.order(estimator) for estimator in estimators})  # Those of equal order share one fit.
        matrix_fitter = _MatrixFitter(X, y, params, n_fits)

        def refuse_to_build() -> None:
            """Return None, which asks for a plain fit, with probabilities. Later fits then keep theirs too."""
            self._needs_probabilities = True

        def fit(estimator: Any) -> SharedFit:
            if not _has_probabilities(estimator):
                return matrix_fitter.fit(estimator)
            if self._needs_probabilities:
                return SharedFit(estimator.fit(X, y, **params))

            shared = matrix_fitter.fit(copy_with(estimator, probability=False))
            # The model must still seem to have `predict_proba`. Asking for probabilities then leads to `build`.
            model = copy_with(shared.model, probability=True)
            return shared._replace(model=model, build=refuse_to_build)

        return fit

    def predictions_by_size(
        self, fitted: Any, rows: CachedRows, method: str, sizes: Sequence[int]
    ) -> PredictionsBySize | None:
        """Predict by matrix products, where that is possible."""
        if method == "predict_proba":
            return None

        X = rows.validated(fitted, **_LIBSVM_FORMAT)
        if _can_use_products(fitted, X, method):
            # X is an array by now, so a model that knows the names of its columns would warn.
            unnamed = copy_with(fitted)
            vars(unnamed).pop("feature_names_in_", None)
            predictions = predict_by_products(fitted, X, method, ask_libsvm=getattr(unnamed, method))
        else:
            predictions = getattr(fitted, method)(rows.X)
        return lambda size: predictions  # An SVM has no size parameter.


def _has_probabilities(estimator: Any) -> bool:
    return estimator.probability in (True, np.True_)  # The default may be the text "deprecated", which is truthy.


def _can_use_products(fitted: Any, X: Any, method: str) -> bool:
    """Tell whether `predict_by_products` can give what "predict" or "decision_function" would."""
    # `break_ties`, and decision values for over two classes, blend the values of all pairs. Products don't give those.
    blends_pairs = getattr(fitted, "break_ties", False) if method == "predict" else len(fitted.classes_) > 2
    has_same_format = sparse.issparse(X) == sparse.issparse(fitted.support_vectors_)
    return has_same_format and len(fitted.support_) > 0 and not blends_pairs


class _MatrixFitter:
    """Fits the candidates of one kernel on its matrix, which is made once that pays. `n_fits` is how many will come."""

    def __init__(self, X: Any, y: Any, params: dict[str, Any], n_fits: int) -> None:
        self._X = X
        self._y = y
        self._params = params
        self._n_fits_left = n_fits
        self._support_share = 0.0  # This share of the rows were support vectors in the latest fit.

        # `_make_matrix` sets these.
        self._has_tried = False
        self._validated_X: Any = None
        self._gamma = 0.0
        self._matrix: Any = None
        self._matrix_seconds = 0.0

    def fit(self, estimator: Any) -> SharedFit:
        """Return a candidate's fit."""
        # libsvm drops rows of no weight, and then looks for the others at the wrong places in a matrix.
        drops_rows = _has_rows_without_weight(estimator, self._params)
        if not self._has_tried and not drops_rows and self._matrix_pays(estimator):
            self._make_matrix(estimator)
        self._n_fits_left -= 1

        start = time.perf_counter()
        if self._matrix is None or drops_rows:
            model = estimator.fit(self._X, self._y, **self._params)
        else:
            model = self._fit_on_matrix(estimator)
        self._support_share = len(model.support_) / model.shape_fit_[0]
        return SharedFit(model, seconds=self._matrix_seconds + time.perf_counter() - start)

    def _matrix_pays(self, estimator: Any) -> bool:
        """Tell whether a matrix fits into memory, and costs less than the kernel would in the fits to come."""
        n_rows = np.shape(self._X)[0]
        if n_rows <= _FEW_ROWS:
            return True
        if _FLOAT_BYTES * n_rows**2 > _MAX_MATRIX_BYTES:
            return False

        # A fit works out about one row of the matrix for each support vector.
        support_share = self._support_share
        if not support_share:
            is_classifier = hasattr(estimator, "decision_function")
            support_share = _CLASSIFIER_SUPPORT if is_classifier else _REGRESSOR_SUPPORT
        return self._n_fits_left * support_share >= _MIN_KERNEL_USE

    def _make_matrix(self, estimator: Any) -> None:
        """Try to make the matrix. It stays None if sparse rows have duplicate entries, or `Kernel` gives up."""
        start = time.perf_counter()
        # Validating sets attributes, so it is done with a copy. Of its results, only the rows are kept.
        X = validate_data(copy_with(estimator), self._X, self._y, **_LIBSVM_FORMAT)[0]
        if sparse.issparse(X):
            X.sort_indices()
        self._validated_X = X
        self._gamma = _gamma(estimator, X)

        if not sparse.issparse(X) or X.has_canonical_format:
            kernel = Kernel.of(estimator, self._gamma)
            with np.errstate(all="ignore"):
                self._matrix = kernel.matrix(Points(X))
        self._has_tried = True
        self._matrix_seconds = time.perf_counter() - start

    def _fit_on_matrix(self, estimator: Any) -> Any:
        model = copy_with(estimator, kernel="precomputed")
        with config_context(assume_finite=True):  # `_make_matrix` has checked the rows and y.
            model.fit(self._matrix, self._y, **self._params)

        # Now make it the model that a fit on the rows themselves leaves.
        validate_data(model, self._X, skip_check_array=True)
        X = self._validated_X
        attributes = {
            "kernel": estimator.kernel,
            "_sparse": sparse.issparse(X),
            "_gamma": self._gamma,
            "support_vectors_": X[model.support_],
            "shape_fit_": X.shape,
        }
        if sparse.issparse(X):
            attributes["dual_coef_"] = _as_sparse_with_zeros(model.dual_coef_)
            attributes["_dual_coef_"] = _as_sparse_with_zeros(model._dual_coef_)
        return copy_with(model, **attributes)


def _has_rows_without_weight(estimator: Any, params: dict[str, Any]) -> bool:
    """Tell whether any row or class has a weight of zero or less."""
    row_weights = params.get("sample_weight")
    if row_weights is not None and np.any(np.asarray(row_weights) <= 0):
        return True
    if not isinstance(estimator.class_weight, dict):
        return False
    class_weights = np.asarray(list(estimator.class_weight.values()))
    return bool(np.any(class_weights <= 0))


def _gamma(estimator: Any, X: Any) -> float:
    """Return the number that `gamma` comes to, by scikit-learn's arithmetic."""
    n_columns = X.shape[1]
    if estimator.gamma == "auto":
        return float(1.0 / n_columns)
    if estimator.gamma != "scale":
        return float(estimator.gamma)

    if sparse.issparse(X):
        mean_square = X.multiply(X).mean()
        variance = mean_square - X.mean() ** 2
    else:
        variance = X.var()
    if not variance:
        return 1.0
    return float(1.0 / (n_columns * variance))


def _as_sparse_with_zeros(values: Any) -> Any:
    """Return a sparse matrix that stores every value, zeros included, as a fit on sparse rows leaves it."""
    matrix = sparse.csr_matrix(np.ones(values.shape))
    matrix.data = values.ravel()
    return matrix
