"""Composites whose branches work side by side: `ColumnTransformer` and `FeatureUnion`.

The branches are parts of their own. Their outputs are joined by the composite itself, with stand-ins as its branches,
so that weights, sparse output and column names come out as scikit-learn makes them.
"""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, check_array

from tuner_core import Part, PartInput
from tuner_plugins.sharing.models import is_exactly

_JOIN = "(join)"


class FeatureUnion:
    """scikit-learn's `FeatureUnion`."""

    def parts(self, estimator: Any, fit_params: Collection[str]) -> Sequence[Part] | None:
        """Return the branches and their join."""
        if not is_exactly(estimator, "sklearn", "FeatureUnion") or fit_params:
            return None
        branches = _branches(estimator.transformer_list)
        return [*(Part(name, branch) for name, branch in branches), _join(estimator, branches)] if branches else None

    def assemble(self, estimator: Any, fitted: Mapping[str, Any]) -> Any:
        """Put the fitted branches into the union that joined them."""
        join = fitted[_JOIN]
        return copy.copy(join.composite_).set_params(
            n_jobs=estimator.n_jobs, **{one: fitted[one] for one in join.names}
        )


class ColumnTransformer:
    """scikit-learn's `ColumnTransformer`."""

    def parts(self, estimator: Any, fit_params: Collection[str]) -> Sequence[Part] | None:
        """Return each branch after the choice of its columns, and their join, which sees to the remainder too."""
        if not is_exactly(estimator, "sklearn", "ColumnTransformer") or fit_params:
            return None
        branches = _branches([(name, branch) for name, branch, _ in estimator.transformers])
        columns = {name: chosen for name, _, chosen in estimator.transformers}
        # A function is asked again for the join, so it must be one that is known to give the same columns.
        if any(callable(one) and not is_exactly(one, "sklearn", "make_column_selector") for one in columns.values()):
            return None
        parts = []
        for name, branch in branches:
            parts.append(Part(f"({name} columns)", Columns(columns[name])))
            parts.append(Part(name, branch, (parts[-1].name,)))
        return [*parts, _join(estimator, branches)] if branches else None

    def assemble(self, estimator: Any, fitted: Mapping[str, Any]) -> Any:
        """Put the fitted branches into the transformer that joined them."""
        whole = copy.copy(fitted[_JOIN].composite_).set_params(**estimator.get_params(deep=False))
        whole.transformers_ = [(name, fitted.get(name, branch), chosen) for name, branch, chosen in whole.transformers_]
        return whole


def _branches(named: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Return the branches that are estimators, or none if the composite would refuse them."""
    branches = [(name, branch) for name, branch in named if not isinstance(branch, str)]
    is_valid = len(dict(named)) == len(named) and all(hasattr(branch, "transform") for _, branch in branches)
    return branches if is_valid else []


def _join(composite: Any, branches: Sequence[tuple[str, Any]]) -> Part:
    names = tuple(name for name, _ in branches)
    without_branches = copy.copy(composite).set_params(n_jobs=None, **dict.fromkeys(names, "passthrough"))
    return Part(_JOIN, Join(without_branches, names), ("", *names))


class Columns(BaseEstimator):  # type: ignore[misc]
    """Picks columns as a `ColumnTransformer` does."""

    def __init__(self, columns: Any) -> None:
        self.columns = columns

    def fit(self, X: Any, y: Any = None) -> Self:
        """Settle which columns a function picks."""
        self.columns_ = self.columns(_as_table(X)) if callable(self.columns) else self.columns
        return self

    def transform(self, X: Any) -> Any:
        """Return the columns. Without any, the branch must not be fitted, and the join won't ask for it."""
        chosen = _safe_indexing(_as_table(X), self.columns_, axis=1)
        if chosen.shape[1:] == (0,):
            raise ValueError("The branch has no columns.")
        return chosen


def _as_table(X: Any) -> Any:
    if hasattr(X, "shape") or sparse.issparse(X):
        return X
    return check_array(X, ensure_all_finite="allow-nan", dtype=object)


class Join(BaseEstimator):  # type: ignore[misc]
    """Runs a composite on its own input and the ready outputs of the branches called `names`."""

    def __init__(self, composite: Any, names: Sequence[str]) -> None:
        self.composite = composite
        self.names = names

    def fit_transform(self, X: Sequence[PartInput], y: Any = None) -> Any:
        """Join the training rows."""
        self.stand_ins_ = [_StandIn() for _ in self.names]
        self.composite_ = clone(self.composite).set_params(**dict(zip(self.names, self.stand_ins_, strict=True)))
        with self._standing_in(X[1:]):
            return self.composite_.fit_transform(X[0].X, y)

    def transform(self, X: Sequence[PartInput]) -> Any:
        """Join other rows."""
        with self._standing_in(X[1:]):
            return self.composite_.transform(X[0].X)

    @contextmanager
    def _standing_in(self, branches: Sequence[PartInput]) -> Iterator[None]:
        for stand_in, branch in zip(self.stand_ins_, branches, strict=True):
            stand_in.branch = branch
        try:
            yield
        finally:
            for stand_in in self.stand_ins_:
                del stand_in.branch


class _StandIn(BaseEstimator):  # type: ignore[misc]
    """Gives a branch's ready output, whatever it is asked with."""

    branch: PartInput

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.branch.X

    def transform(self, X: Any) -> Any:
        return self.branch.X

    @property
    def get_feature_names_out(self) -> Any:
        """The branch's own method, which exists only if the branch has it."""
        return self.branch.model.get_feature_names_out

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True
