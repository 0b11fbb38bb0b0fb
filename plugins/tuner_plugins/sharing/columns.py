"""Steps that rank columns or components once, and keep the first few."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils import _safe_indexing

from tuner_core import SharedFit
from tuner_plugins.sharing.estimators import copy_with, has_valid_params, is_exactly, values_of
from tuner_plugins.sharing.row_cache import RowCache

_PER_COMPONENT = ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_")


class BestColumns:
    """Shares one scoring of the columns among all `k` of `SelectKBest`, or all `percentile`s of `SelectPercentile`.

    A fit only scores the columns. How many are kept is read from the parameter whenever rows are transformed.
    """

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameter that says how many columns are kept."""
        if not is_exactly(estimator, "sklearn", "SelectKBest", "SelectPercentile"):
            return []
        return list(values_of(estimator, ["k", "percentile"]))

    def group(self, estimator: Any) -> str | None:
        """Put all valid candidates into one group. None leaves an invalid one to fail in a plain fit."""
        return "" if has_valid_params(estimator) else None

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Score the columns once. A `k` above their number gets a plain fit, so that scikit-learn warns of it."""
        fitted = estimators[0].fit(X, y, **params)
        row_cache = RowCache()

        for estimator in estimators:
            is_first = estimator is fitted
            own_values = values_of(estimator, self.parameters(estimator))
            k = own_values.get("k")
            if not is_first and isinstance(k, Integral) and k > fitted.n_features_in_:
                yield None
                continue

            model = copy_with(fitted, **own_values)
            transform = partial(_select_columns, model, row_cache)
            yield SharedFit(model, fitted=is_first, predict=transform, output=transform("transform", X))


def _select_columns(model: Any, row_cache: RowCache, method: str, X: Any) -> Any:
    """Return what a selector makes of X, which is checked and laid out by columns only once for the whole group.

    This is a `SharedFit`'s `predict`, and so takes the name of a `method`. For a selector that is always "transform".
    """

    def check_and_lay_out() -> Any:
        model.transform(X)  # This raises if X is invalid.
        return np.asfortranarray(X) if type(X) is np.ndarray else X

    checked = row_cache.entry_for(X).compute_once("by columns", check_and_lay_out)
    with config_context(assume_finite=True):
        return model.transform(checked)


class PCAComponents:
    """Shares one decomposition among all `n_components` of PCA.

    The solvers "full" and "covariance_eigh" find all components whatever is asked for, and then keep the first few.
    This shortcut cuts them in the same way. Candidates with any other solver are fitted plainly.
    """

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return `n_components`."""
        return ["n_components"] if is_exactly(estimator, "sklearn", "PCA") else []

    def group(self, estimator: Any) -> str | None:
        """Put into one group the candidates that ask for a count or a share of the variance, and don't overwrite X."""
        if not has_valid_params(estimator) or not estimator.copy:
            return None
        return None if estimator.n_components in ("mle", 0) else ""

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Find all components once, and keep the first few for each candidate."""
        complete = None
        complete_output = None
        for estimator in estimators:
            solver = _complete_solver(estimator, X)
            if solver is None:
                yield None
                continue

            is_first = complete is None
            if is_first:
                complete = copy_with(estimator, n_components=None, svd_solver=solver)
                complete_output = complete.fit_transform(X, y, **params)
            model = _first_components(complete, estimator)

            # "covariance_eigh" transforms by a matrix product, whose last digits depend on the number of components.
            # So only the output of "full" can be cut.
            output = None
            if solver == "full":
                output = _safe_indexing(complete_output, slice(model.n_components_), axis=1)
            yield SharedFit(model, fitted=is_first, output=output)


def _complete_solver(estimator: Any, X: Any) -> str | None:
    """Return the solver that a PCA would use, or None unless one fit by that solver serves every `n_components`."""
    if sparse.issparse(X):
        return None
    n_rows, n_columns = np.shape(X)
    max_components = min(n_rows, n_columns)
    n_components = max_components if estimator.n_components is None else estimator.n_components
    if n_components > max_components:
        return None

    solver: str = estimator.svd_solver
    if solver == "covariance_eigh" and n_columns > n_rows:
        # Its noise variance is then a mean over more eigenvalues than any fit keeps, so a cut can't give it.
        return None
    if solver in ("full", "covariance_eigh"):
        return solver
    if solver != "auto":
        return None

    # This is the rule for "auto" that PCA documents.
    if n_columns <= 1000 and n_rows >= 10 * n_columns:
        return "covariance_eigh"
    is_randomized = max(n_rows, n_columns) > 500 and 1 <= n_components < 0.8 * max_components
    return None if is_randomized else "full"


def _first_components(complete: Any, estimator: Any) -> Any:
    """Return a candidate's fitted model, given a PCA that has kept all components."""
    count = _count_components(complete, estimator.n_components)
    per_component = {name: getattr(complete, name)[:count].copy(order="K") for name in _PER_COMPONENT}
    variances_left_out = complete.explained_variance_[count:]
    noise_variance = variances_left_out.mean() if len(variances_left_out) else 0.0

    return copy_with(
        complete,
        n_components=estimator.n_components,
        svd_solver=estimator.svd_solver,
        n_components_=count,
        noise_variance_=noise_variance,
        **per_component,
    )


def _count_components(complete: Any, n_components: Any) -> Any:
    """Return how many components `n_components` keeps. A value below 1 is a share of the variance to exceed."""
    if n_components is None:
        return complete.n_components_
    if n_components >= 1:
        return n_components
    explained = np.cumsum(complete.explained_variance_ratio_)
    return int(np.searchsorted(explained, n_components, side="right")) + 1
