"""Support vector machines: one kernel matrix for every `C`, and predictions by matrix products."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils.validation import validate_data

from tuner_core import SharedFit
from tuner_plugins.sharing.kernels import Kernel, Points
from tuner_plugins.sharing.models import changed, is_exactly, values_of
from tuner_plugins.sharing.reuse import BySize, Fitter, Reuse, Rows
from tuner_plugins.sharing.svm_answers import quick_answer

_READ_BY = {"linear": (), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0"), "poly": ("gamma", "degree", "coef0")}
_AS_LIBSVM = {"dtype": np.float64, "order": "C", "accept_sparse": "csr", "accept_large_sparse": False}
_MEMORY = 384 * 2**20  # bytes of one kernel matrix, which is 7,094 rows
_FEW_ROWS = 300  # up to which a matrix costs next to nothing


class SupportVectors(Reuse):
    """Scikit-learn's SVMs with one of libsvm's kernels."""

    limit_parameter = "max_iter"
    sometimes_ignored = ("gamma", "degree", "coef0")
    sharing_work = ("C", "nu", "epsilon", "class_weight", "tol", "shrinking")
    quicker_from = 200

    def __init__(self) -> None:
        self._is_asked_for_more = False

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is an SVM."""
        return is_exactly(estimator, "sklearn", "SVC", "NuSVC", "SVR", "NuSVR")

    def meaning(self, estimator: Any) -> Any:
        """Return what the kernel reads."""
        is_known = isinstance(estimator.kernel, str) and estimator.kernel in _READ_BY and estimator.max_iter != 0
        return values_of(estimator, _READ_BY[estimator.kernel]) if is_known else None

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether it had converged before. The fits behind probabilities leave no count."""
        return not _has_probabilities(fitted) and bool(np.max(fitted.n_iter_) < limit)

    def fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Fit on the group's matrix, and without probabilities until a scorer has asked for them."""
        matrix = _SharedMatrix(X, y, params, len({self.order(estimator) for estimator in estimators}))

        def leave_to_a_plain_fit() -> None:
            """Build no model, since it lacks what was asked for, and don't leave that out again."""
            self._is_asked_for_more = True

        def fit(estimator: Any) -> SharedFit:
            if not _has_probabilities(estimator):
                return matrix.fit(estimator)
            if self._is_asked_for_more:
                return SharedFit(estimator.fit(X, y, **params))
            shared = matrix.fit(changed(estimator, probability=False))
            return shared._replace(model=changed(shared.model, probability=True), build=leave_to_a_plain_fit)

        return fit

    def by_size(self, fitted: Any, rows: Rows, method: str, sizes: Sequence[int]) -> BySize | None:
        """Predict by matrix products, where that is possible."""
        if method == "predict_proba":
            return None
        X = rows.checked(fitted, **_AS_LIBSVM)
        is_alike = sparse.issparse(X) == sparse.issparse(fitted.support_vectors_) and len(fitted.support_)
        # Such answers blend the values of all pairs of classes.
        mixes_pairs = getattr(fitted, "break_ties", False) if method == "predict" else len(fitted.classes_) > 2
        if not is_alike or mixes_pairs:
            answer = getattr(fitted, method)(rows.X)
        else:
            unnamed = changed(fitted)
            vars(unnamed).pop("feature_names_in_", None)
            answer = quick_answer(fitted, X, method, getattr(unnamed, method))
        return lambda size: answer


def _has_probabilities(estimator: Any) -> bool:
    return estimator.probability in (True, np.True_)


class _SharedMatrix:
    """Fits the candidates of one kernel on its matrix, where that pays."""

    def __init__(self, X: Any, y: Any, params: dict[str, Any], n_fits: int) -> None:
        self._given, self._y, self._params, self._n_fits = X, y, params, n_fits
        self._X: Any = None
        self._matrix: Any = None
        self._gamma = self._seconds = 0.0
        self._share: float | None = None  # of the rows that were support vectors in the latest fit
        self._is_possible = True

    def fit(self, estimator: Any) -> SharedFit:
        """Return a candidate's fit."""
        # libsvm drops rows of no weight, and then looks for the others at the wrong places.
        weights = [self._params.get("sample_weight"), _class_weights(estimator)]
        drops_rows = any(np.any(np.asarray(one) <= 0) for one in weights if one is not None)
        if self._matrix is None and self._is_possible and not drops_rows and self._pays(estimator):
            self._make(estimator)
        self._n_fits -= 1
        start = time.perf_counter()
        if self._matrix is None or drops_rows:
            model = estimator.fit(self._given, self._y, **self._params)
        else:
            model = self._fit_on_matrix(estimator)
        self._share = len(model.support_) / model.shape_fit_[0]
        return SharedFit(model, seconds=self._seconds + time.perf_counter() - start)

    def _pays(self, estimator: Any) -> bool:
        """Tell whether the fits to come would work out more of the kernel than there is."""
        n_rows = np.shape(self._given)[0]
        share = self._share or (0.3 if hasattr(estimator, "decision_function") else 0.8)
        return n_rows <= _FEW_ROWS or (8 * n_rows**2 <= _MEMORY and self._n_fits * share >= 0.25)

    def _make(self, estimator: Any) -> None:
        start = time.perf_counter()
        X = self._X = validate_data(changed(estimator), self._given, self._y, **_AS_LIBSVM)[0]
        if sparse.issparse(X):
            X.sort_indices()
        self._gamma = _gamma(estimator, X)
        if not sparse.issparse(X) or X.has_canonical_format:
            with np.errstate(all="ignore"):
                self._matrix = Kernel.of(estimator, self._gamma).matrix(Points(X))
        self._is_possible = self._matrix is not None
        self._seconds = time.perf_counter() - start

    def _fit_on_matrix(self, estimator: Any) -> Any:
        X, model = self._X, changed(estimator, kernel="precomputed")
        with config_context(assume_finite=True):  # `_make` has checked the rows and y
            model.fit(self._matrix, self._y, **self._params)
        # Now make it the model that a fit on the rows themselves leaves.
        validate_data(model, self._given, skip_check_array=True)
        learnt = {"_gamma": self._gamma, "support_vectors_": X[model.support_], "shape_fit_": X.shape}
        if sparse.issparse(X):
            learnt |= {name: _with_every_entry(getattr(model, name)) for name in ("dual_coef_", "_dual_coef_")}
        return changed(model, kernel=estimator.kernel, _sparse=sparse.issparse(X), **learnt)


def _class_weights(estimator: Any) -> Any:
    return list(estimator.class_weight.values()) if isinstance(estimator.class_weight, dict) else None


def _gamma(estimator: Any, X: Any) -> float:
    if estimator.gamma == "scale":
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
        return float(1.0 / (X.shape[1] * variance)) if variance else 1.0
    return float(1.0 / X.shape[1] if estimator.gamma == "auto" else estimator.gamma)


def _with_every_entry(values: Any) -> Any:
    matrix = sparse.csr_matrix(np.ones(values.shape))
    matrix.data = values.ravel()
    return matrix
