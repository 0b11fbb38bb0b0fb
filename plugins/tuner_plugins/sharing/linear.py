"""Linear models: one Gram matrix for every penalty, and one fit for settings that make no difference."""

import copy
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import enet_path
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from tuner_core import SharedFit
from tuner_plugins.sharing.models import is_exactly, values_of
from tuner_plugins.sharing.reuse import BySize, Fitter, Reuse, Rows

_MAX_COLUMNS = 1000  # with more, a Gram matrix may take longer than a quick run of coordinate descent


class _Iterative(Reuse):
    """Models with a `max_iter` and an `n_iter_`."""

    limit_parameter: str | None = "max_iter"

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether it had converged before."""
        return bool(np.max(fitted.n_iter_) < limit)


class Logistic(_Iterative):
    """`max_iter` of logistic regression, and `C` and `l1_ratio` where the penalty ignores them."""

    sometimes_ignored = ("C", "l1_ratio")

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is logistic regression."""
        return is_exactly(estimator, "sklearn", "LogisticRegression")

    def meaning(self, estimator: Any) -> Any:
        """Return what the penalty reads."""
        read = {None: [], "l1": ["C"], "l2": ["C"]}.get(getattr(estimator, "penalty", ""), ["C", "l1_ratio"])
        return values_of(estimator, read) if estimator.max_iter else None


class Descent(_Iterative):
    """`max_iter` of stochastic gradient descent and linear SVMs, and what their penalty or schedule ignores."""

    sometimes_ignored = ("l1_ratio", "power_t")

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is one of those."""
        return is_exactly(estimator, "sklearn", "SGDClassifier", "SGDRegressor", "Perceptron", "LinearSVC", "LinearSVR")

    def meaning(self, estimator: Any) -> Any:
        """Return what the penalty and the schedule read."""
        is_read = {
            "l1_ratio": getattr(estimator, "penalty", "") == "elasticnet",
            "power_t": getattr(estimator, "learning_rate", "") == "invscaling",
        }
        return values_of(estimator, filter(is_read.get, is_read)) if estimator.max_iter else None


class _Centred:
    """Dense data, centred and weighted as a linear model's own fit would make it."""

    def __init__(self, estimator: Any, X: Any, y: Any, weights: Any, order: str | None) -> None:
        options = {"dtype": [np.float64, np.float32], "order": order, "copy": True}
        X, y = validate_data(estimator, X, y, multi_output=True, y_numeric=True, **options)
        self.names = values_of(estimator, ["n_features_in_", "feature_names_in_"])
        self.X, self.y = X, y.astype(X.dtype)
        self.X_mean, self.y_mean = np.zeros(X.shape[1], X.dtype), np.zeros(1)
        if weights is not None:
            weights = check_array(weights, ensure_2d=False, dtype=X.dtype, order="C")
        if estimator.fit_intercept:
            self.X_mean, self.y_mean = np.average(self.X, 0, weights), np.average(self.y, 0, weights)
            self.X -= self.X_mean
            self.y -= self.y_mean
        if weights is not None:
            roots = np.sqrt(weights)
            self.X, self.y = self.X * roots[:, None], (self.y.T * roots).T

    def fitted(self, estimator: Any, coefficients: Any, **attributes: Any) -> Any:
        """Return the estimator, with all that its fit would have set."""
        intercept = self.y_mean - self.X_mean @ coefficients.T if estimator.fit_intercept else 0.0
        vars(estimator).update(self.names, coef_=coefficients, intercept_=intercept, **attributes)
        return estimator


class _Gram(Reuse):
    """Models that need only the products of their columns."""

    quicker_from = 200

    def fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter | None:
        """Work out the products once, if the data is dense and the weights are an array."""
        weights, start = params.get("sample_weight"), time.perf_counter()
        is_usual = (weights is None or np.ndim(weights) == 1) and np.shape(y)[1:] != (1,)
        is_sparse = sparse.issparse(X) or hasattr(X, "sparse")
        solve = self.solver(estimators[0], X, y, weights) if is_usual and not is_sparse else None
        if solve is None:
            # Only `max_iter` is left to share. A check that passed on mere plain fits would vouch for the products too.
            has_limits = len(set(map(self.limit, estimators))) > 1
            return (lambda estimator: SharedFit(_own_fit(estimator, X, y, weights))) if has_limits else None
        shared_seconds = time.perf_counter() - start

        def fit(estimator: Any) -> SharedFit:
            start = time.perf_counter()
            return SharedFit(solve(estimator), seconds=shared_seconds + time.perf_counter() - start)

        return fit

    @abstractmethod
    def solver(self, first: Any, X: Any, y: Any, weights: Any) -> Any:
        """Return a function that fits a candidate, or None."""

    def by_size(self, fitted: Any, rows: Rows, method: str, sizes: Sequence[int]) -> BySize:
        """Multiply the rows, which are checked once, by the coefficients."""
        answer = rows.checked(fitted, accept_sparse=["csr", "csc", "coo"]) @ fitted.coef_.T + fitted.intercept_
        return lambda size: answer


def _own_fit(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    """Fit as usual. Without `copy_X` that may centre the rows in place, which the next candidate needs as they are."""
    return estimator.fit(X if estimator.copy_X else copy.deepcopy(X), y, sample_weight=weights)


class Ridge(_Gram):
    """`alpha` of ridge regression."""

    sharing_work = ("alpha",)

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is ridge regression."""
        return is_exactly(estimator, "sklearn", "Ridge")

    def meaning(self, estimator: Any) -> Any:
        """Take only those that solve the normal equations, with one penalty."""
        is_direct = estimator.solver in ("auto", "cholesky") and not estimator.positive
        return () if is_direct and np.ndim(estimator.alpha) == 0 and estimator.alpha > 0 else None

    def solver(self, first: Any, X: Any, y: Any, weights: Any) -> Any:
        """Solve with the products of the columns or, where they are fewer, of the rows."""
        data = _Centred(first, X, y, weights, None)
        is_wide, targets = data.X.shape[1] > len(data.X), data.y.reshape(len(data.y), -1)
        gram, right = (data.X @ data.X.T, targets) if is_wide else (data.X.T @ data.X, data.X.T @ targets)

        def solve(estimator: Any) -> Any:
            penalised = gram.copy()
            penalised.flat[:: len(gram) + 1] += gram.dtype.type(estimator.alpha)
            try:
                solution = linalg.solve(penalised, right, assume_a="pos", overwrite_a=True)
            except linalg.LinAlgError:  # its own fit knows another way
                return _own_fit(estimator, X, y, weights)
            coefficients = (data.X.T @ solution if is_wide else solution).T
            flat = coefficients.ravel() if data.y.ndim == 1 else coefficients
            return data.fitted(estimator, flat, n_iter_=None, solver_="cholesky")

        return solve


class Lasso(_Gram, _Iterative):
    """`alpha`, `l1_ratio` and `max_iter` of the lasso and the elastic net, each from a cold start."""

    sharing_work = ("alpha", "l1_ratio")
    rounds_otherwise = True

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is one of the two."""
        return is_exactly(estimator, "sklearn", "Lasso", "ElasticNet")

    def meaning(self, estimator: Any) -> Any:
        """Take only those that go through the columns in turn, with some L1 penalty."""
        is_usual = estimator.selection == "cyclic" and estimator.precompute is False
        return () if is_usual and estimator.alpha * estimator.l1_ratio > 0 and estimator.max_iter else None

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Leave it to plain fits where the rows are so few that the Gram matrix would lose too many digits."""
        n_rows, n_columns = np.shape(X)
        if n_rows < 2 * n_columns:
            return iter([None] * len(estimators))
        return super().fit(estimators, X, y, **params)

    def solver(self, first: Any, X: Any, y: Any, weights: Any) -> Any:
        """Descend on the Gram matrix. That rounds in another way, which would show in 32 bits."""
        if np.ndim(y) != 1 or np.shape(X)[1] > _MAX_COLUMNS:
            return None
        if weights is not None:
            weights = np.asarray(weights, float) * (len(weights) / np.sum(np.asarray(weights, float)))
        data = _Centred(first, X, y, weights, "F")
        if data.X.dtype != np.float64:
            return None
        shared = {"precompute": data.X.T @ data.X, "Xy": data.X.T @ data.y, "check_input": False, "return_n_iter": True}

        def solve(estimator: Any) -> Any:
            options = values_of(estimator, ["l1_ratio", "positive", "tol", "max_iter"])
            _, path, gaps, counts = enet_path(data.X, data.y, alphas=[estimator.alpha], **shared, **options)
            return data.fitted(estimator, path[:, 0], dual_gap_=gaps[0], n_iter_=counts[0])

        return solve
