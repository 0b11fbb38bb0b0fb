"""Rows, with everything that must be sliced along with them."""

import copy
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing

from tuner_core.identity import ATOMS

Index = NDArray[np.intp]

_ROWS_PER_CLASS = 5  # a subsample takes at least this many of each class, if there are that many


@dataclass(frozen=True)
class Data:
    """X and y, with weights for the model, its other fit parameters, and each metric's parameters."""

    X: Any
    y: Any = None
    weights: Any = None
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    score_params: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return n_rows(self.X) or 0

    def take(self, rows: Index, columns: Index | None = None) -> "Data":
        """Return a copy of some rows. A precomputed kernel also needs the `columns` of the training rows."""
        if columns is None:
            X = take(self.X, rows)
        else:
            X = (self.X if sparse.issparse(self.X) else np.asarray(self.X))[np.ix_(rows, columns)]
        return self._with(X, lambda values: take(values, rows))

    def copy(self, model: Any = None) -> "Data":
        """Return a copy, through which a fit of `model` can't change these rows."""
        return self._with(shield(self.X, model), fresh)

    def _with(self, X: Any, change: Callable[[Any], Any]) -> "Data":
        def each(params: Mapping[str, Any]) -> dict[str, Any]:
            return {name: change(value) if n_rows(value) == len(self) else value for name, value in params.items()}

        y = None if self.y is None else change(self.y)
        weights = None if self.weights is None else change(self.weights)
        return Data(X, y, weights, each(self.fit_params), {name: each(one) for name, one in self.score_params.items()})


@dataclass(frozen=True)
class Folds:
    """The splits, and the order in which rows join a subsample.

    Attributes
    ----------
    splits : list of (ndarray, ndarray)
        Training and validation rows.
    turn : ndarray
        Each row's place in the queue for a subsample.
    classes : ndarray or None
        Each row's class code, if subsamples are stratified.
    """

    splits: list[tuple[Index, Index]]
    turn: Index
    classes: Index | None

    def __len__(self) -> int:
        return len(self.splits)

    def train(self, split: int, fraction: float) -> Index:
        """Return a share of a split's training rows, in their own order. A larger share holds every smaller one."""
        rows = self.splits[split][0]
        if fraction == 1:
            return rows
        queue = np.argsort(self.turn[rows], kind="stable")
        if self.classes is None:
            kept = [queue[: math.ceil(fraction * len(rows))]]
        else:
            codes = self.classes[rows][queue]
            strata = (queue[codes == code] for code in np.unique(codes))
            kept = [stratum[: max(_ROWS_PER_CLASS, round(fraction * len(stratum)))] for stratum in strata]
        return rows[np.sort(np.concatenate(kept))]


def n_rows(value: Any) -> int | None:
    """Return the length of anything that has rows, else None."""
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple):
        return int(shape[0]) if shape else None
    return len(value) if hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | type) else None


def n_columns(X: Any) -> int | None:
    """Return the width of a table, else None."""
    shape: Any = getattr(X, "shape", ())
    return int(shape[1]) if len(shape) == 2 else None


def take(values: Any, rows: Index) -> Any:
    """Return a copy of some rows of an array, frame, sparse matrix or list."""
    if type(values) is np.ndarray and not values.dtype.hasobject:
        return values[rows]
    part = _safe_indexing(values.tocsr() if sparse.issparse(values) else values, rows)
    return fresh(part) if isinstance(part, list | np.ndarray) else part  # these may hold the caller's own objects


def fresh(values: Any) -> Any:
    """Return a deep copy that keeps the memory layout."""
    if type(values) is np.ndarray and (not values.dtype.hasobject or set(map(type, values.flat)) <= ATOMS):
        return values.copy(order="K")
    if type(values) is list and set(map(type, values)) <= ATOMS:
        return values.copy()
    return copy.deepcopy(values)


def shield(X: Any, model: Any) -> Any:
    """Return X in a form through which `model` can't change it.

    That is a copy, except of a large array for a plain scikit-learn model that isn't told to work in place.
    """
    if type(X) is np.ndarray and X.nbytes > 2**20 and not X.dtype.hasobject and _is_stock(model):
        view = X.view()
        view.flags.writeable = False
        return view
    return fresh(X)


def _is_stock(model: Any) -> bool:
    if not type(model).__module__.startswith("sklearn."):
        return False
    params = {name: value for name, value in vars(model).items() if "_" not in (name[0], name[-1])}
    return all(type(value) in ATOMS and (value or not name.startswith("copy")) for name, value in params.items())


def n_bytes(values: Any) -> int:
    """Estimate the memory that some rows hold."""
    if sparse.issparse(values):
        return 12 * int(values.nnz)
    if hasattr(values, "estimated_size"):
        return int(values.estimated_size())
    if hasattr(values, "memory_usage"):
        return 8 * int(values.size)
    if isinstance(values, list):
        return sum(map(sys.getsizeof, values))
    return int(getattr(values, "nbytes", 0))
