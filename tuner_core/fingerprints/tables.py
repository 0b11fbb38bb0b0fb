"""Break arrays and tables into pieces that hold everything an estimator can see of them, except the memory layout."""

import hashlib
import sys
from typing import Any

import numpy as np
from scipy import sparse

_BLOCK_BYTES = 2**24  # An array is copied and hashed in blocks of about this size.


def table_pieces(value: Any) -> list[Any] | None:
    """Return the pieces of an array, frame, column or index, or None for anything else."""
    if isinstance(value, np.ma.MaskedArray):
        return [value.data, np.ma.getmaskarray(value), value.fill_value]
    if isinstance(value, np.ndarray | np.generic):
        return _array_pieces(value)
    if sparse.issparse(value):
        return _sparse_pieces(value)

    # A value can't come from a library that hasn't been imported, so none is imported here.
    for library, pieces_of in _PIECES_BY_LIBRARY.items():
        if library in sys.modules:
            pieces = pieces_of(value, sys.modules[library])
            if pieces is not None:
                return pieces
    return None


def _array_pieces(value: Any) -> list[Any]:
    array = np.asarray(value)
    # A subclass may add something, such as a unit. A memory map adds only its open file.
    attributes = None if isinstance(value, np.memmap) else getattr(value, "__dict__", None)
    header = [array.shape, str(array.dtype), attributes]

    if array.dtype.names:  # A record goes field by field, because the padding between fields may hold anything.
        fields = [array[name] for name in array.dtype.names]
        return header + fields
    if array.dtype.hasobject:
        return [*header, array.ravel().tolist()]

    digest = hashlib.sha256()
    n_blocks = 1 + array.nbytes // _BLOCK_BYTES
    for block in np.array_split(np.atleast_1d(array), n_blocks):
        digest.update(block.tobytes())
    return [*header, digest.hexdigest()]


def _sparse_pieces(matrix: Any) -> list[Any]:
    if matrix.format in ("csr", "csc", "bsr"):
        return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    if matrix.format == "dia":
        return [matrix.shape, matrix.data, matrix.offsets]
    entries = matrix.tocoo()
    return [matrix.shape, entries.data, entries.coords]


def _pandas_pieces(value: Any, pd: Any) -> list[Any] | None:
    if isinstance(value, pd.DataFrame | pd.Series):
        return _frame_or_series_pieces(value, pd)
    if isinstance(value, pd.MultiIndex):
        return [list(value.names), list(value.levels), list(value.codes)]
    if isinstance(value, pd.Index):
        return [value.name, getattr(value, "freqstr", None), _pandas_values(value, pd)]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        series = pd.Series(value, dtype=value.dtype, copy=False)
        return [_pandas_values(series, pd)]
    return None


def _frame_or_series_pieces(table: Any, pd: Any) -> list[Any]:
    # pandas tells a subclass to list its own attributes in `_metadata`.
    attributes = [getattr(table, name, None) for name in table._metadata]
    if table.ndim == 1:
        columns = [table]
        names = table.name
    else:
        columns = [column for _, column in table.items()]
        names = table.columns

    header = [names, table.index, table.attrs, attributes]
    return header + [_pandas_values(column, pd) for column in columns]


def _pandas_values(column: Any, pd: Any) -> Any:
    """Return the type and the values of a series or an index, without its labels."""
    dtype = column.dtype
    array = column.array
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
    is_null = np.asarray(array.isna())
    numpy_dtype = getattr(dtype, "numpy_dtype", object)
    values = array[~is_null].to_numpy(numpy_dtype)
    return repr(dtype), getattr(dtype, "storage", None), is_null, values


def _polars_pieces(value: Any, pl: Any) -> list[Any] | None:
    if isinstance(value, pl.DataFrame):
        return [value.shape, *value.get_columns()]
    if not isinstance(value, pl.Series):
        return None

    dtype = value.dtype
    non_null = value.drop_nulls()
    header = [value.name, repr(dtype), value.is_null().to_numpy()]
    if dtype == pl.Struct:
        return [*header, non_null.struct.unnest()]
    if dtype == pl.Enum:
        return [*header, dtype.categories, non_null.to_physical()]
    if dtype == pl.Categorical:
        return [*header, non_null.to_list(), non_null.to_physical()]

    is_numpy_integer = dtype.is_integer() and "128" not in repr(dtype)  # NumPy has no integers of 128 bits.
    if dtype.is_float() or dtype.is_temporal() or is_numpy_integer:
        return [*header, non_null.to_physical().to_numpy()]
    return [*header, non_null.to_list()]


def _arrow_pieces(value: Any, pa: Any) -> list[Any] | None:
    if isinstance(value, pa.Table | pa.RecordBatch):
        return [value.shape, value.schema.metadata, value.column_names, *value.columns]
    if isinstance(value, pa.ChunkedArray):
        return [value.combine_chunks()]
    if not isinstance(value, pa.Array):
        return None

    if pa.types.is_dictionary(value.type):
        return [str(value.type), value.dictionary, value.indices]
    if pa.types.is_primitive(value.type):
        is_null = np.asarray(value.is_null())
        non_null = np.asarray(value.drop_null())
        return [str(value.type), is_null, non_null]
    return [str(value.type), value.to_pylist()]


_PIECES_BY_LIBRARY = {"pandas": _pandas_pieces, "polars": _polars_pieces, "pyarrow": _arrow_pieces}
