"""Rows, with everything that must be sliced along with them."""

import copy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.utils import _safe_indexing

from tuner_core.basics.values import ATOMS
from tuner_core.fingerprints.digest import outline

Index = NDArray[np.intp]

_CONTAINERS = (list, dict, set, np.ndarray)


@dataclass(frozen=True)
class Data:
    """X and y, with weights for the model, its other fit parameters, and each metric's parameters.

    `offsets` are those of the fit parameters that must be added to the predictions too.
    """

    X: Any
    y: Any = None
    weights: Any = None
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    score_params: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    offsets: Any = None

    def __len__(self) -> int:
        return n_rows(self.X) or 0

    def take(self, rows: Index, columns: Index | None = None) -> "Data":
        """Return a copy of some rows. A precomputed kernel also needs the `columns` of the training rows."""
        if columns is not None:
            X = (self.X if sparse.issparse(self.X) else np.asarray(self.X))[np.ix_(rows, columns)]
        elif self._is_flat_frame:
            X = self.X.take(rows)
        else:
            X = take(self.X, rows)
        return self._with(X, lambda values: take(values, rows))

    def copy(self) -> "Data":
        """Return a copy, through which a fit can't change these rows."""
        return self._with(self.X.copy() if self._is_flat_frame else fresh(self.X), fresh)

    @cached_property
    def _is_flat_frame(self) -> bool:
        """Whether X is a frame with no containers in its cells. That takes a scan, which its copies are spared."""
        if type(self.X) is not pd.DataFrame:
            return False
        places = np.flatnonzero(self.X.dtypes == object)  # noqa: E721
        return not any(_has_containers(self.X.iloc[:, place]) for place in places)

    def _with(self, X: Any, change: Callable[[Any], Any]) -> "Data":
        def each(params: Mapping[str, Any]) -> dict[str, Any]:
            return {name: change(value) if n_rows(value) == len(self) else value for name, value in params.items()}

        y = None if self.y is None else change(self.y)
        weights = None if self.weights is None else change(self.weights)
        offsets = None if self.offsets is None else change(self.offsets)
        score_params = {name: each(params) for name, params in self.score_params.items()}
        changed = Data(X, y, weights, each(self.fit_params), score_params, offsets)
        if type(X) is pd.DataFrame:
            vars(changed)["_is_flat_frame"] = self._is_flat_frame
        return changed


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
        return values.take(rows, axis=0) if values.flags.c_contiguous else values[rows]  # `take` is quicker
    part = _safe_indexing(values.tocsr() if sparse.issparse(values) else values, rows)
    return (
        fresh(part) if isinstance(part, list | np.ndarray) else _with_own_cells(part)
    )  # it may hold the caller's objects


def spread_rows(y: Any, total: int, count: int) -> Index:
    """Return some rows, spread evenly over the labels so that a rare class is among them."""
    rows = np.arange(total)
    if np.ndim(y) == 1:
        rows = np.argsort(pd.factorize(np.asarray(y))[0], kind="stable")
    return np.sort(rows[np.linspace(0, total - 1, min(count, total)).astype(int)])


def fresh(values: Any) -> Any:
    """Return a deep copy that keeps the memory layout."""
    if type(values) is np.ndarray and (not values.dtype.hasobject or _holds_atoms(values)):
        return values.copy(order="K")
    if type(values) is list and set(map(type, values)) <= ATOMS:
        return values.copy()
    return _with_own_cells(copy.deepcopy(values))


def _holds_atoms(values: NDArray[Any]) -> bool:
    return infer_dtype(values.ravel(order="K"), skipna=False) == "string" or set(map(type, values.flat)) <= ATOMS


def _with_own_cells(table: Any) -> Any:
    """Copy the lists and other containers in a new pandas table's cells, which pandas' own copies share."""
    if isinstance(table, pd.Series) and _has_containers(table):
        return table.map(copy.deepcopy)
    if isinstance(table, pd.DataFrame):
        for place in np.flatnonzero(table.dtypes == object).tolist():  # noqa: E721
            column = table.iloc[:, place]
            if (own := _with_own_cells(column)) is not column:
                table.isetitem(place, own)
    return table


def _has_containers(column: pd.Series) -> bool:
    if column.dtype != object or infer_dtype(column.to_numpy(), skipna=True) == "string":  # which is quick to tell
        return False
    return any(issubclass(kind, _CONTAINERS) for kind in set(map(type, column.to_numpy())))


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


def same_rows(first: Any, second: Any) -> bool:
    """Tell whether two copies of some rows still hold the same values."""
    if sparse.issparse(first):
        return bool(first.shape == second.shape and same_rows(first.tocsr().data, second.tocsr().data))
    if isinstance(first, np.ndarray) and not first.dtype.hasobject:
        return bool(first.shape == second.shape and first.tobytes() == second.tobytes())
    if hasattr(first, "equals"):
        return bool(first.equals(second))
    return outline(first) == outline(second)
