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
from tuner_plugins.sharing.models import changed, is_exactly, is_valid, values_of
from tuner_plugins.sharing.reuse import SeenRows

_PER_COMPONENT = ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_")


class BestColumns:
    """`k` of `SelectKBest`, and `percentile` of `SelectPercentile`."""

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameter that says how many columns are kept."""
        is_known = is_exactly(estimator, "sklearn", "SelectKBest", "SelectPercentile")
        return list(values_of(estimator, ["k", "percentile"])) if is_known else []

    def group(self, estimator: Any) -> str | None:
        """Leave an invalid value to a plain fit."""
        return "" if is_valid(estimator) else None

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Score the columns once. A `k` above their number has a fit of its own, for the warning."""
        scored = estimators[0].fit(X, y, **params)
        seen = SeenRows()

        def transform(model: Any, method: str, rows: Any) -> Any:
            def by_columns() -> Any:
                model.transform(rows)  # which checks them once for all
                return np.asfortranarray(rows) if type(rows) is np.ndarray else rows

            checked = seen.of(rows).once("by columns", by_columns)
            with config_context(assume_finite=True):
                return model.transform(checked)

        for estimator in estimators:
            own = values_of(estimator, self.parameters(estimator))
            if estimator is not scored and isinstance(own.get("k"), Integral) and own["k"] > scored.n_features_in_:
                yield None
                continue
            model = changed(scored, **own)
            yield SharedFit(model, estimator is scored, partial(transform, model), output=transform(model, "", X))


class Components:
    """`n_components` of PCA, where its solver finds all components anyway."""

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return `n_components`."""
        return ["n_components"] if is_exactly(estimator, "sklearn", "PCA") else []

    def group(self, estimator: Any) -> str | None:
        """Take a count or a share of the variance."""
        return "" if is_valid(estimator) and estimator.copy and estimator.n_components not in ("mle", 0) else None

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Decompose once, and cut."""
        whole = output = None
        for estimator in estimators:
            solver = None if sparse.issparse(X) else _solver(estimator, *np.shape(X))
            if solver is None:
                yield None
                continue
            is_first = whole is None
            if is_first:
                whole = changed(estimator, n_components=None, svd_solver=solver)
                output = whole.fit_transform(X, y, **params)
            model = _cut(whole, estimator)
            # The other solver's output is a product, whose last digits depend on its width.
            own = _safe_indexing(output, slice(model.n_components_), axis=1) if solver == "full" else None
            yield SharedFit(model, fitted=is_first, output=own)


def _solver(estimator: Any, n_rows: int, n_columns: int) -> str | None:
    """Return the solver that PCA would use, by its documented rule, if one fit by it answers for every count."""
    wanted, most = estimator.n_components or min(n_rows, n_columns), min(n_rows, n_columns)
    if wanted > most:
        return None
    if estimator.svd_solver == "covariance_eigh" and n_columns > n_rows:
        # Its noise variance is then a mean over more eigenvalues than any fit keeps, so a cut can't give it.
        return None
    if estimator.svd_solver != "auto":
        return estimator.svd_solver if estimator.svd_solver in ("full", "covariance_eigh") else None
    if n_columns <= 1000 and n_rows >= 10 * n_columns:
        return "covariance_eigh"
    return None if max(n_rows, n_columns) > 500 and 1 <= wanted < 0.8 * most else "full"


def _cut(whole: Any, estimator: Any) -> Any:
    count = estimator.n_components or whole.n_components_
    if count < 1:
        count = int(np.searchsorted(np.cumsum(whole.explained_variance_ratio_), count, side="right")) + 1
    left_out = whole.explained_variance_[count:]
    return changed(
        whole,
        n_components_=count,
        noise_variance_=left_out.mean() if len(left_out) else 0.0,
        **{name: getattr(whole, name)[:count].copy(order="K") for name in _PER_COMPONENT},
        **values_of(estimator, ["n_components", "svd_solver"]),
    )
