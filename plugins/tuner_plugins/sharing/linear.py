"""Linear models: one Gram matrix for every penalty, and one fit for settings that make no difference."""

import copy
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import enet_path
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from tuner_core import SharedFit
from tuner_plugins.sharing.estimators import is_exactly, values_of
from tuner_plugins.sharing.reuse import Fitter, PredictionsBySize, ReusingShortcut
from tuner_plugins.sharing.row_cache import CachedRows

_Solver = Callable[[Any], Any]  # It fits a candidate, and returns it.

_MAX_LASSO_COLUMNS = 1000  # With more, a Gram matrix may take longer than a quick run of coordinate descent.


class _IterativeShortcut(ReusingShortcut):
    """Models with a `max_iter` and an `n_iter_`."""

    limit_parameter: str | None = "max_iter"

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether the fit had converged in fewer iterations."""
        return bool(np.max(fitted.n_iter_) < limit)


class Logistic(_IterativeShortcut):
    """Shares a fit of logistic regression with candidates whose solver would take the very same steps.

    Those differ only in a `max_iter` that it never reached, or in a `C` or `l1_ratio` that the penalty ignores.
    """

    sometimes_ignored = ("C", "l1_ratio")

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is logistic regression."""
        return is_exactly(estimator, "sklearn", "LogisticRegression")

    def effective_settings(self, estimator: Any) -> Any:
        """Return the values that the penalty reads, or None for a plain fit."""
        if not estimator.max_iter:  # `self.limit` would mistake a `max_iter` of zero for no limit.
            return None
        penalty = getattr(estimator, "penalty", "")
        if penalty is None:
            return {}
        if penalty in ("l1", "l2"):
            return values_of(estimator, ["C"])
        return values_of(estimator, ["C", "l1_ratio"])


class Descent(_IterativeShortcut):
    """Shares a fit of stochastic gradient descent or a linear SVM with candidates that would take the same steps.

    Those differ only in a `max_iter` that it never reached, or in values that the penalty or the schedule ignores.
    """

    sometimes_ignored = ("l1_ratio", "power_t")

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is an SGD model, a perceptron or a linear SVM."""
        return is_exactly(estimator, "sklearn", "SGDClassifier", "SGDRegressor", "Perceptron", "LinearSVC", "LinearSVR")

    def effective_settings(self, estimator: Any) -> Any:
        """Return the values that the penalty and the schedule of the learning rate read, or None for a plain fit."""
        if not estimator.max_iter:  # `self.limit` would mistake a `max_iter` of zero for no limit.
            return None
        names = []
        if getattr(estimator, "penalty", "") == "elasticnet":
            names.append("l1_ratio")
        if getattr(estimator, "learning_rate", "") == "invscaling":
            names.append("power_t")
        return values_of(estimator, names)


class _CentredData:
    """A dense copy of X and y, centred and weighted as a linear model's own fit would make it.

    Making one also sets `n_features_in_` and any `feature_names_in_` on `estimator`, as `validate_data` does.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, weights: Any, order: str | None) -> None:
        X, y = validate_data(
            estimator,
            X,
            y,
            multi_output=True,
            y_numeric=True,
            dtype=[np.float64, np.float32],
            order=order,
            copy=True,
        )
        self._column_attributes = values_of(estimator, ["n_features_in_", "feature_names_in_"])
        self.X = X
        self.y = y.astype(X.dtype)
        if weights is not None:
            weights = check_array(weights, ensure_2d=False, dtype=X.dtype, order="C")

        if estimator.fit_intercept:
            self._X_mean = np.average(self.X, axis=0, weights=weights)
            self._y_mean = np.average(self.y, axis=0, weights=weights)
            self.X -= self._X_mean
            self.y -= self._y_mean
        else:
            self._X_mean = np.zeros(X.shape[1], X.dtype)
            self._y_mean = np.zeros(1)

        if weights is not None:
            # To multiply a row by the root of its weight multiplies its squared error by the weight.
            roots = np.sqrt(weights)
            self.X = self.X * roots[:, None]
            self.y = (self.y.T * roots).T

    def set_fitted(self, estimator: Any, coefficients: Any, **attributes: Any) -> Any:
        """Give an estimator all that its fit would have set, and return it."""
        intercept = 0.0
        if estimator.fit_intercept:
            intercept = self._y_mean - self._X_mean @ coefficients.T
        vars(estimator).update(self._column_attributes, coef_=coefficients, intercept_=intercept, **attributes)
        return estimator


class _GramShortcut(ReusingShortcut):
    """Models that need only the Gram matrix: the products of the columns, which don't depend on the penalty."""

    quicker_from = 200  # From this many rows, the shortcut speeds up even a single fit.

    @abstractmethod
    def make_solver(self, first: Any, X: Any, y: Any, weights: Any) -> _Solver | None:
        """Work out the Gram matrix as the group's `first` candidate would. Return a function that fits with it.

        Return None if the data doesn't suit the matrix.
        """

    def make_fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter | None:
        """Return the function that fits each candidate. The Gram matrix is worked out once, if the data allows it."""
        weights = params.get("sample_weight")
        start = time.perf_counter()
        solve = None
        if _suits_gram_matrix(X, y, weights):
            solve = self.make_solver(estimators[0], X, y, weights)
        if solve is None:
            return self._fitter_without_matrix(estimators, X, y, weights)
        matrix_seconds = time.perf_counter() - start

        def fit(estimator: Any) -> SharedFit:
            start = time.perf_counter()
            model = solve(estimator)
            return SharedFit(model, seconds=matrix_seconds + time.perf_counter() - start)

        return fit

    def _fitter_without_matrix(self, estimators: Sequence[Any], X: Any, y: Any, weights: Any) -> Fitter | None:
        """Return a fitter of ordinary fits if the candidates differ in `max_iter`, since those can still be reused.

        Otherwise return None, so that the shortcut isn't used at all. A worker trusts a shortcut once it has matched a
        plain fit, and ordinary fits would earn that trust for the Gram matrix without having tried it.
        """
        limits = {self.limit(estimator) for estimator in estimators}
        if len(limits) <= 1:
            return None
        return lambda estimator: SharedFit(_fit_as_usual(estimator, X, y, weights))

    def predictions_by_size(
        self, fitted: Any, rows: CachedRows, method: str, sizes: Sequence[int]
    ) -> PredictionsBySize:
        """Multiply the rows, which are checked once, by the coefficients. These models have no size to vary."""
        X = rows.validated(fitted, accept_sparse=["csr", "csc", "coo"])
        predictions = X @ fitted.coef_.T + fitted.intercept_
        return lambda size: predictions


def _suits_gram_matrix(X: Any, y: Any, weights: Any) -> bool:
    """Tell whether X is dense, y isn't a table of one column, and any weights are one for each row."""
    if weights is not None and np.ndim(weights) != 1:
        return False
    if np.shape(y)[1:] == (1,):
        return False
    is_sparse_frame = hasattr(X, "sparse")
    return not sparse.issparse(X) and not is_sparse_frame


def _fit_as_usual(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    if not estimator.copy_X:  # The fit may centre the rows in place, and the next candidate needs them as they are.
        X = copy.deepcopy(X)
    return estimator.fit(X, y, sample_weight=weights)


class Ridge(_GramShortcut):
    """Shares one Gram matrix among all `alpha`s of ridge regression.

    A fit by the "cholesky" solver makes that matrix, adds `alpha` to its diagonal and solves the equations. This takes
    the same steps, but the first only once.
    """

    partly_shared = ("alpha",)

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is ridge regression."""
        return is_exactly(estimator, "sklearn", "Ridge")

    def effective_settings(self, estimator: Any) -> Any:
        """Return `()` if it solves the normal equations with a single positive `alpha`, else None for a plain fit."""
        if estimator.solver not in ("auto", "cholesky") or estimator.positive:
            return None
        has_one_penalty = np.ndim(estimator.alpha) == 0
        return () if has_one_penalty and estimator.alpha > 0 else None

    def make_solver(self, first: Any, X: Any, y: Any, weights: Any) -> _Solver | None:
        """Solve with the products of the columns or, where they are fewer, of the rows."""
        data = _CentredData(first, X, y, weights, order=None)
        n_rows, n_columns = data.X.shape
        is_wide = n_columns > n_rows
        targets = data.y.reshape(n_rows, -1)
        if is_wide:
            gram = data.X @ data.X.T
            right_side = targets
        else:
            gram = data.X.T @ data.X
            right_side = data.X.T @ targets
        diagonal = slice(None, None, len(gram) + 1)  # This picks the diagonal from the flattened matrix.

        def solve(estimator: Any) -> Any:
            penalised = gram.copy()
            penalised.flat[diagonal] += gram.dtype.type(estimator.alpha)
            try:
                solution = linalg.solve(penalised, right_side, assume_a="pos", overwrite_a=True)
            except linalg.LinAlgError:  # The estimator's own fit then turns to another solver.
                return _fit_as_usual(estimator, X, y, weights)

            if is_wide:  # The solution has a weight for each row, and the coefficients are the rows' weighted sum.
                solution = data.X.T @ solution
            coefficients = solution.T
            if data.y.ndim == 1:
                coefficients = coefficients.ravel()
            return data.set_fitted(estimator, coefficients, n_iter_=None, solver_="cholesky")

        return solve


class Lasso(_GramShortcut, _IterativeShortcut):
    """Shares one Gram matrix among all `alpha`s and `l1_ratio`s of the lasso and the elastic net.

    Coordinate descent takes the same steps on that matrix as on the rows, apart from rounding. Each candidate starts
    from zero, as its own fit would: a warm start would stop elsewhere. A fit is also reused for a `max_iter` that it
    never reached.
    """

    partly_shared = ("alpha", "l1_ratio")
    rounds_otherwise = True  # Its results may differ from a plain fit's in the last digits.

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is the lasso or the elastic net."""
        return is_exactly(estimator, "sklearn", "Lasso", "ElasticNet")

    def effective_settings(self, estimator: Any) -> Any:
        """Return `()` if it goes through the columns in turn and has some L1 penalty, else None for a plain fit."""
        if estimator.selection != "cyclic" or estimator.precompute is not False:
            return None
        has_l1_penalty = estimator.alpha * estimator.l1_ratio > 0
        return () if has_l1_penalty and estimator.max_iter else None

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Leave it to plain fits where the rows are so few that the Gram matrix would lose too many digits."""
        n_rows, n_columns = np.shape(X)
        if n_rows < 2 * n_columns:
            return iter([None] * len(estimators))
        return super().fit(estimators, X, y, **params)

    def make_solver(self, first: Any, X: Any, y: Any, weights: Any) -> _Solver | None:
        """Descend on the Gram matrix, if there is one output and the rows have 64 bits."""
        if np.ndim(y) != 1 or np.shape(X)[1] > _MAX_LASSO_COLUMNS:
            return None
        if weights is not None:  # The model's own fit also scales them to a mean of 1.
            weights = np.asarray(weights, dtype=float)
            weights = weights * (len(weights) / np.sum(weights))

        data = _CentredData(first, X, y, weights, order="F")
        if data.X.dtype != np.float64:  # In 32 bits, the Gram matrix's different rounding would show.
            return None
        gram = data.X.T @ data.X
        Xy = data.X.T @ data.y

        def solve(estimator: Any) -> Any:
            options = values_of(estimator, ["l1_ratio", "positive", "tol", "max_iter"])
            # This is a path of one alpha, so each of its results has one entry.
            _, coefficients, dual_gaps, n_iters = enet_path(
                data.X,
                data.y,
                alphas=[estimator.alpha],
                precompute=gram,
                Xy=Xy,
                check_input=False,
                return_n_iter=True,
                **options,
            )
            return data.set_fitted(estimator, coefficients[:, 0], dual_gap_=dual_gaps[0], n_iter_=n_iters[0])

        return solve
