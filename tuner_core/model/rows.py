"""Rows, with everything that must be sliced along with them.

A model may write into the rows that it is given. So every slice and copy here shares nothing with its source, not even
the lists in a table's cells.
"""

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
_BYTES_PER_VALUE = 8
_BYTES_PER_SPARSE_VALUE = 12  # It has an index of four bytes too.


@dataclass(frozen=True)
class Data:
    """X and y, with weights for the model, its other fit parameters, and each metric's parameters.

    `offsets` holds the values of a fit parameter, such as `base_margin`, that must be added to the predictions too.
    """

    X: Any
    y: Any = None
    weights: Any = None
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    score_params: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    offsets: Any = None

    def __len__(self) -> int:
        count = n_rows(self.X)
        return 0 if count is None else count

    def take(self, rows: Index, columns: Index | None = None) -> "Data":
        """Return a copy of some rows. A precomputed kernel also needs the `columns` of the training rows."""
        if columns is not None:
            kernel = self.X if sparse.issparse(self.X) else np.asarray(self.X)
            X = kernel[np.ix_(rows, columns)]
        elif self._is_flat_frame:
            X = self.X.take(rows)
        else:
            X = take(self.X, rows)
        return self._derive(X, lambda values: take(values, rows))

    def copy(self) -> "Data":
        """Return a copy, through which a fit can't change these rows."""
        X = self.X.copy() if self._is_flat_frame else deep_copy(self.X)
        return self._derive(X, deep_copy)

    @cached_property
    def _is_flat_frame(self) -> bool:
        """Whether X is a frame with no containers in its cells. Then pandas' own copies will do."""
        if type(self.X) is not pd.DataFrame:
            return False
        columns = (self.X.iloc[:, place] for place in _object_columns(self.X))
        return not any(map(_has_containers, columns))

    def _derive(self, X: Any, change: Callable[[Any], Any]) -> "Data":
        """Return data with a new X, in which `change` has been applied to all else that has a value for each row."""
        y = None if self.y is None else change(self.y)
        weights = None if self.weights is None else change(self.weights)
        offsets = None if self.offsets is None else change(self.offsets)
        score_params = {}
        for metric, params in self.score_params.items():
            score_params[metric] = self._derive_params(params, change)
        fit_params = self._derive_params(self.fit_params, change)

        derived = Data(X, y, weights, fit_params, score_params, offsets)
        if type(X) is pd.DataFrame:  # Filling in the cached property spares the copy a scan.
            vars(derived)["_is_flat_frame"] = self._is_flat_frame
        return derived

    def _derive_params(self, params: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
        derived = {}
        for name, value in params.items():
            is_by_row = n_rows(value) == len(self)
            derived[name] = change(value) if is_by_row else value
        return derived


def n_rows(value: Any) -> int | None:
    """Return the length of anything that has rows, else None."""
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple):
        return int(shape[0]) if shape else None
    if not hasattr(value, "__len__") or isinstance(value, str | bytes | Mapping | type):
        return None
    return len(value)


def n_columns(X: Any) -> int | None:
    """Return the width of a table, else None."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) != 2:
        return None
    return int(shape[1])


def take(values: Any, rows: Index) -> Any:
    """Return a copy of some rows of an array, frame, sparse matrix or list."""
    if type(values) is np.ndarray and not values.dtype.hasobject:
        if values.flags.c_contiguous:  # Then `take` is quicker than indexing.
            return values.take(rows, axis=0)
        return values[rows]

    if sparse.issparse(values):
        values = values.tocsr()
    taken = _safe_indexing(values, rows)
    # The new container may still hold the caller's objects.
    if isinstance(taken, list | np.ndarray):
        return deep_copy(taken)
    return _with_own_cells(taken)


def spread_rows(y: Any, total: int, count: int) -> Index:
    """Return `count` of `total` rows, spread evenly over the labels so that a rare class is among them."""
    if np.ndim(y) == 1:
        codes, _ = pd.factorize(np.asarray(y))
        order = np.argsort(codes, kind="stable")
    else:
        order = np.arange(total)
    places = np.linspace(0, total - 1, min(count, total)).astype(int)
    return np.sort(order[places])


def deep_copy(values: Any) -> Any:
    """Return a deep copy that keeps the memory layout."""
    if type(values) is np.ndarray and _array_holds_atoms(values):
        return values.copy(order="K")
    if type(values) is list and set(map(type, values)) <= ATOMS:
        return values.copy()
    return _with_own_cells(copy.deepcopy(values))


def _array_holds_atoms(values: NDArray[Any]) -> bool:
    """Tell whether an array holds only values that can't be changed, so that a shallow copy will do."""
    if not values.dtype.hasobject:
        return True
    if infer_dtype(values.ravel(order="K"), skipna=False) == "string":  # This is quicker than the scan below.
        return True
    return set(map(type, values.flat)) <= ATOMS


def _with_own_cells(table: Any) -> Any:
    """Return a fresh pandas table with its own copies of the containers in its cells. A frame is changed in place.

    pandas' copies share those containers with the original. Anything but a pandas table is returned as it is.
    """
    if isinstance(table, pd.Series) and _has_containers(table):
        return table.map(copy.deepcopy)
    if isinstance(table, pd.DataFrame):
        for place in _object_columns(table):
            column = table.iloc[:, place]
            if _has_containers(column):
                table.isetitem(place, column.map(copy.deepcopy))
    return table


def _object_columns(frame: pd.DataFrame) -> list[int]:
    """Return the positions of the columns that hold Python objects."""
    holds_objects = frame.dtypes == object  # noqa: E721
    places: list[int] = np.flatnonzero(holds_objects).tolist()
    return places


def _has_containers(column: pd.Series) -> bool:
    if column.dtype != object:
        return False
    values = column.to_numpy()
    if infer_dtype(values, skipna=True) == "string":  # This is quicker than the scan below.
        return False
    types = set(map(type, values))
    return any(issubclass(value_type, _CONTAINERS) for value_type in types)


def n_bytes(values: Any) -> int:
    """Estimate the memory that some rows hold."""
    if sparse.issparse(values):
        return _BYTES_PER_SPARSE_VALUE * int(values.nnz)
    if hasattr(values, "estimated_size"):  # Polars has this.
        return int(values.estimated_size())
    if hasattr(values, "memory_usage"):  # pandas has this.
        return _BYTES_PER_VALUE * int(values.size)
    if isinstance(values, list):
        return sum(map(sys.getsizeof, values))
    return int(getattr(values, "nbytes", 0))


def same_rows(first: Any, second: Any) -> bool:
    """Tell whether two copies of some rows still hold the same values.

    It is for finding writes into a copy. Of sparse matrices it compares the stored values, and not their positions.
    """
    if sparse.issparse(first):
        if first.shape != second.shape:
            return False
        return same_rows(first.tocsr().data, second.tocsr().data)
    if isinstance(first, np.ndarray) and not first.dtype.hasobject:
        if first.shape != second.shape:
            return False
        return bool(first.tobytes() == second.tobytes())
    if hasattr(first, "equals"):
        return bool(first.equals(second))
    return outline(first) == outline(second)
