"""Composites whose branches work side by side: `ColumnTransformer` and `FeatureUnion`.

Each branch becomes a part of its own, so that it can be shared. A last part, the `Join`, puts their outputs together.
It does so by running the composite itself, with stand-ins as its branches that hand over the ready outputs. Weights,
sparse output and column names therefore come out just as scikit-learn makes them.
"""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, check_array

from tuner_core import Part, PartInput
from tuner_plugins.sharing.estimators import is_exactly

_JOIN = "(join)"
_COMPOSITE_INPUT = ""  # Among the `inputs` of a `Part`, this stands for the rows that the composite is given.


class FeatureUnion:
    """Takes scikit-learn's `FeatureUnion` apart."""

    def parts(self, estimator: Any, fit_params: Collection[str]) -> Sequence[Part] | None:
        """Return the branches and their join."""
        if not is_exactly(estimator, "sklearn", "FeatureUnion") or fit_params:
            return None
        branches = _branches_to_fit(estimator.transformer_list)
        if not branches:
            return None

        parts = [Part(name, branch) for name, branch in branches.items()]
        parts.append(_join_part(estimator, tuple(branches)))
        return parts

    def assemble(self, estimator: Any, fitted: Mapping[str, Any]) -> Any:
        """Put the fitted branches into a copy of the union that joined them."""
        join = fitted[_JOIN]
        branches = {name: fitted[name] for name in join.names}
        union = copy.copy(join.composite_)
        return union.set_params(n_jobs=estimator.n_jobs, **branches)


class ColumnTransformer:
    """Takes scikit-learn's `ColumnTransformer` apart."""

    def parts(self, estimator: Any, fit_params: Collection[str]) -> Sequence[Part] | None:
        """Return two parts for each branch, its columns and itself, and then the join, which handles the remainder."""
        if not is_exactly(estimator, "sklearn", "ColumnTransformer") or fit_params:
            return None
        branches = _branches_to_fit([(name, branch) for name, branch, _ in estimator.transformers])
        columns_by_name = {name: columns for name, _, columns in estimator.transformers}
        if not branches:
            return None
        if not all(_picks_repeatably(columns) for columns in columns_by_name.values()):
            return None

        parts = []
        for name, branch in branches.items():
            selection = Part(f"({name} columns)", Columns(columns_by_name[name]))
            parts.append(selection)
            parts.append(Part(name, branch, inputs=(selection.name,)))
        parts.append(_join_part(estimator, tuple(branches)))
        return parts

    def assemble(self, estimator: Any, fitted: Mapping[str, Any]) -> Any:
        """Put the fitted branches into a copy of the transformer that joined them."""
        composite = copy.copy(fitted[_JOIN].composite_)
        composite.set_params(**estimator.get_params(deep=False))

        transformers = []
        for name, branch, columns in composite.transformers_:
            transformers.append((name, fitted.get(name, branch), columns))
        composite.transformers_ = transformers
        return composite


def _branches_to_fit(named_branches: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Return the branches by name, without "drop" and "passthrough". Return none if the composite would refuse them."""
    by_name = dict(named_branches)
    if len(by_name) != len(named_branches):
        return {}
    branches = {name: branch for name, branch in by_name.items() if not isinstance(branch, str)}
    if not all(hasattr(branch, "transform") for branch in branches.values()):
        return {}
    return branches


def _picks_repeatably(columns: Any) -> bool:
    """Tell whether a choice of columns is known to be the same each time.

    A function that picks columns is called twice, by `Columns` and by the join, and both must get the same answer.
    """
    return not callable(columns) or is_exactly(columns, "sklearn", "make_column_selector")


def _join_part(composite: Any, names: tuple[str, ...]) -> Part:
    """Return the part that joins the outputs of the branches with these names."""
    # Without its branches, the join is the same for candidates that differ only in those.
    placeholders = dict.fromkeys(names, "passthrough")
    without_branches = copy.copy(composite).set_params(n_jobs=None, **placeholders)
    return Part(_JOIN, Join(without_branches, names), inputs=(_COMPOSITE_INPUT, *names))


class Columns(BaseEstimator):  # type: ignore[misc]
    """Picks columns as a `ColumnTransformer` does."""

    def __init__(self, columns: Any) -> None:
        self.columns = columns

    def fit(self, X: Any, y: Any = None) -> Self:
        """Settle which columns a function picks."""
        if callable(self.columns):
            self.columns_ = self.columns(_as_table(X))
        else:
            self.columns_ = self.columns
        return self

    def transform(self, X: Any) -> Any:
        """Return the columns."""
        selected = _safe_indexing(_as_table(X), self.columns_, axis=1)
        # A branch without columns must not be fitted, and the error prevents that. It would fail the candidate only if
        # the join read this branch's output, but a `ColumnTransformer` skips such a branch.
        if selected.shape[1:] == (0,):
            raise ValueError("The branch has no columns.")
        return selected


def _as_table(X: Any) -> Any:
    """Turn rows such as a list of lists into an array, as a `ColumnTransformer` does."""
    if hasattr(X, "shape") or sparse.issparse(X):
        return X
    return check_array(X, ensure_all_finite="allow-nan", dtype=object)


class Join(BaseEstimator):  # type: ignore[misc]
    """Runs a composite on the ready outputs of the branches called `names`.

    Its X is a list of inputs: first the composite's own, and then one for each branch.
    """

    def __init__(self, composite: Any, names: Sequence[str]) -> None:
        self.composite = composite
        self.names = names

    def fit_transform(self, X: Sequence[PartInput], y: Any = None) -> Any:
        """Join the training rows."""
        self.stand_ins_ = [_StandIn() for _ in self.names]
        stand_ins_by_name = dict(zip(self.names, self.stand_ins_, strict=True))
        self.composite_ = clone(self.composite).set_params(**stand_ins_by_name)

        own_input, *branches = X
        with self._standing_in_for(branches):
            return self.composite_.fit_transform(own_input.X, y)

    def transform(self, X: Sequence[PartInput]) -> Any:
        """Join other rows."""
        own_input, *branches = X
        with self._standing_in_for(branches):
            return self.composite_.transform(own_input.X)

    @contextmanager
    def _standing_in_for(self, branches: Sequence[PartInput]) -> Iterator[None]:
        """Lend the stand-ins the branches' outputs for one call, so that a fitted join holds no rows."""
        for stand_in, branch in zip(self.stand_ins_, branches, strict=True):
            stand_in.branch = branch
        try:
            yield
        finally:
            for stand_in in self.stand_ins_:
                del stand_in.branch


class _StandIn(BaseEstimator):  # type: ignore[misc]
    """Gives a branch's ready output, whatever rows it is called with."""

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
        # The composite clones its branches, and the join must still be able to reach this one.
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True
