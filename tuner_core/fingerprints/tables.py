"""Break arrays and tables into all that an estimator could tell them apart by. Memory layout doesn't count."""

import hashlib
import sys
from typing import Any

import numpy as np
from scipy import sparse

_BLOCK = 2**24  # the most bytes that are copied at a time


def table_parts(value: Any) -> list[Any] | None:
    """Return the parts of an array, frame, column or index, or None for anything else."""
    if isinstance(value, np.ma.MaskedArray):
        return [value.data, np.ma.getmaskarray(value), value.fill_value]
    if isinstance(value, np.ndarray | np.generic):
        return _array_parts(value)
    if sparse.issparse(value):
        return _sparse_parts(value)
    for name, parts_of in (("pandas", _pandas_parts), ("polars", _polars_parts), ("pyarrow", _arrow_parts)):
        if name in sys.modules and (parts := parts_of(value, sys.modules[name])) is not None:
            return parts
    return None


def _array_parts(value: Any) -> list[Any]:
    array = np.asarray(value)
    # A subclass may add something, such as a unit. A memory map adds only its open file.
    added = None if isinstance(value, np.memmap) else getattr(value, "__dict__", None)
    parts = [array.shape, str(array.dtype), added]
    if array.dtype.names:  # field by field, as the padding between them holds anything
        return [*parts, *(array[name] for name in array.dtype.names)]
    if array.dtype.hasobject:
        return [*parts, array.ravel().tolist()]
    digest = hashlib.sha256()
    for block in np.array_split(np.atleast_1d(array), 1 + array.nbytes // _BLOCK):
        digest.update(block.tobytes())
    return [*parts, digest.hexdigest()]


def _sparse_parts(matrix: Any) -> list[Any]:
    if matrix.format in ("csr", "csc", "bsr"):
        return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    if matrix.format == "dia":
        return [matrix.shape, matrix.data, matrix.offsets]
    entries = matrix.tocoo()
    return [matrix.shape, entries.data, entries.coords]


def _pandas_parts(value: Any, pd: Any) -> list[Any] | None:
    if isinstance(value, pd.DataFrame | pd.Series):
        added = [getattr(value, name, None) for name in value._metadata]  # where pandas tells subclasses to list theirs
        columns = [value] if value.ndim == 1 else [column for _, column in value.items()]
        names = value.name if value.ndim == 1 else value.columns
        return [names, value.index, value.attrs, added, *(_pandas_values(column, pd) for column in columns)]
    if isinstance(value, pd.MultiIndex):
        return [list(value.names), list(value.levels), list(value.codes)]
    if isinstance(value, pd.Index):
        return [value.name, getattr(value, "freqstr", None), _pandas_values(value, pd)]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return [_pandas_values(pd.Series(value, dtype=value.dtype, copy=False), pd)]
    return None


def _pandas_values(column: Any, pd: Any) -> Any:
    dtype, array = column.dtype, column.array
    if isinstance(dtype, np.dtype):
        return column.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype.categories, dtype.ordered, array.codes
    if isinstance(dtype, pd.ArrowDtype):
        return array.__arrow_array__()
    if isinstance(dtype, pd.DatetimeTZDtype | pd.PeriodDtype):
        return repr(dtype), array.asi8
    if isinstance(dtype, pd.SparseDtype):
        return repr(dtype), len(array), array.sp_index.indices, array.sp_values
    # With the nulls taken out, large integers needn't pass through floats.
    nulls = np.asarray(array.isna())
    values = array[~nulls].to_numpy(getattr(dtype, "numpy_dtype", object))
    return repr(dtype), getattr(dtype, "storage", None), nulls, values


def _polars_parts(value: Any, pl: Any) -> list[Any] | None:
    if isinstance(value, pl.DataFrame):
        return [value.shape, *value.get_columns()]
    if not isinstance(value, pl.Series):
        return None
    dtype, present = value.dtype, value.drop_nulls()
    parts = [value.name, repr(dtype), value.is_null().to_numpy()]
    if dtype == pl.Struct:
        return [*parts, present.struct.unnest()]
    if dtype == pl.Enum:
        return [*parts, dtype.categories, present.to_physical()]
    if dtype == pl.Categorical:
        return [*parts, present.to_list(), present.to_physical()]
    if dtype.is_float() or dtype.is_temporal() or (dtype.is_integer() and "128" not in repr(dtype)):
        return [*parts, present.to_physical().to_numpy()]
    return [*parts, present.to_list()]


def _arrow_parts(value: Any, pa: Any) -> list[Any] | None:
    if isinstance(value, pa.Table | pa.RecordBatch):
        return [value.shape, value.schema.metadata, value.column_names, *value.columns]
    if isinstance(value, pa.ChunkedArray):
        return [value.combine_chunks()]
    if not isinstance(value, pa.Array):
        return None
    if pa.types.is_dictionary(value.type):
        return [str(value.type), value.dictionary, value.indices]
    if pa.types.is_primitive(value.type):
        return [str(value.type), np.asarray(value.is_null()), np.asarray(value.drop_null())]
    return [str(value.type), value.to_pylist()]
