"""One-hot encoding of text: the texts are numbered once, and each candidate encodes the numbers, which is quicker."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.utils.validation import validate_data

from tuner_core import SharedFit
from tuner_plugins.sharing.estimators import copy_with, is_exactly
from tuner_plugins.sharing.row_cache import RowCache


class OneHot:
    """Shares the sorting and looking up of texts among the candidates of a `OneHotEncoder`.

    Each text gets a code, which is its position among the column's sorted categories. The codes have the same order and
    the same counts as the texts, and an encoder's output depends on nothing else.
    """

    quicker_from = 3000  # From this many rows, the shortcut speeds up even a single fit.

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameters that act on the categories once they are found."""
        if not is_exactly(estimator, "sklearn", "OneHotEncoder"):
            return []
        return ["min_frequency", "max_categories", "drop", "handle_unknown"]

    def group(self, estimator: Any) -> str | None:
        """Put into one group, named "", the candidates that can be fitted on codes. Return None for the others.

        Codes won't do if a parameter names categories, or if the output is a frame: its columns would be named after
        the codes.
        """
        own_config = getattr(estimator, "_sklearn_output_config", {})
        output = own_config.get("transform", get_config()["transform_output"])
        names_no_category = isinstance(estimator.categories, str) and isinstance(estimator.drop, str | None)
        return "" if names_no_category and output == "default" else None

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Fit each encoder on the codes, and yield a copy of it that has the texts as its categories."""
        columns = _text_columns(X)
        if columns is None:
            yield from [None] * len(estimators)
            return

        coder = _CategoryCoder(columns)
        codes = coder.codes(columns)
        for code_encoder in estimators:
            output = code_encoder.fit_transform(codes)
            text_encoder = copy_with(code_encoder, categories_=coder.categories)
            validate_data(text_encoder, X, skip_check_array=True)  # This notes the names of the columns.
            transform = partial(coder.transform, code_encoder, text_encoder)
            yield SharedFit(text_encoder, predict=transform, output=output)


class _TextColumn(NamedTuple):
    """A column's distinct values, and each row's position among them. NaN comes last, so its position is -1."""

    values: Any
    positions: Any


class _CategoryCoder:
    """Turns texts into codes, by the categories of the training rows.

    Attributes
    ----------
    categories : list of ndarray
        Each column's categories in scikit-learn's order: sorted, with NaN last.
    """

    def __init__(self, columns: Sequence[_TextColumn]) -> None:
        self.categories = []
        for column in columns:
            in_order = sorted(column.values, key=_nan_last)
            self.categories.append(np.array(in_order, dtype=object))
        self._row_cache = RowCache()

    def codes(self, columns: Sequence[_TextColumn]) -> Any:
        """Return the code of each row's value in each column, or -1 for a value that the training rows lack."""
        codes_by_column = []
        for categories, column in zip(self.categories, columns, strict=True):
            codes_of_values = pd.Index(categories, dtype=object).get_indexer(column.values)
            codes_by_column.append(codes_of_values[column.positions])
        return np.array(codes_by_column).T

    def transform(self, code_encoder: Any, text_encoder: Any, method: str, X: Any) -> Any:
        """Return a candidate's output for other rows, or None if they aren't text. This is `SharedFit.predict`."""

        def compute_codes() -> Any:
            validate_data(text_encoder, X, reset=False, skip_check_array=True)
            columns = _text_columns(X)
            return None if columns is None else self.codes(columns)

        codes = self._row_cache.entry_for(X).compute_once("codes", compute_codes)
        return None if codes is None else code_encoder.transform(codes)


def _nan_last(value: Any) -> tuple[bool, Any]:
    is_nan = value != value
    return is_nan, value


def _text_columns(X: Any) -> list[_TextColumn] | None:
    """Return the columns of X, or None unless all of them are text."""
    if isinstance(X, pd.DataFrame):
        raw_columns = (column for _, column in X.items())
    elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype == object:
        raw_columns = (column for column in X.T)
    else:
        return None

    columns = []
    for raw_column in raw_columns:
        column = _as_text_column(raw_column)
        if column is None:
            return None
        columns.append(column)
    return columns


def _as_text_column(column: Any) -> _TextColumn | None:
    """Find the distinct values of a column of text, which may hold some NaN. Return None for any other column."""
    if column.dtype.kind != "O":
        return None
    positions, distinct = pd.factorize(column)
    values = list(distinct)
    has_missing = positions.min() < 0
    if set(map(type, values)) != {str}:
        return None

    if has_missing:
        # pandas also counts None and its own NA as missing, but scikit-learn treats those otherwise.
        missing = np.asarray(column[positions < 0], dtype=object)
        if set(map(type, missing)) != {float}:
            return None
        values.append(np.nan)
    return _TextColumn(np.array(values, dtype=object), positions)
