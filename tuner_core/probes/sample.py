"""The rows that probes are fitted and scored on."""

from typing import Any

import numpy as np
import pandas as pd

from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data, Index, n_columns, spread_rows

_FEWEST_ROWS = 300
_MOST_ROWS = 2000
_SHARE = 0.02  # of the rows, between those bounds
_MOST_COLUMNS = 100  # that are searched for unusual rows
_MOST_CATEGORIES = 50


def whole_cell(folds: Folds, split: int, fraction: float) -> Folds:
    """Return one cell's rows, as the only split."""
    rows = folds.train(split, fraction), folds.splits[split][1]
    if not folds.stops:
        return Folds([rows], folds.turn, folds.classes)
    stop = folds.train(split, fraction, stops=True), folds.stops[split][1]
    return Folds([rows], folds.turn, folds.classes, [stop])


def small_sample(data: Data, folds: Folds) -> Folds:
    """Return a few rows of the last split, as the only split. With time, that one alone reaches the latest rows."""
    last = whole_cell(folds, len(folds) - 1, 1.0)
    count = int(np.clip(_SHARE * len(data), _FEWEST_ROWS, _MOST_ROWS))
    if len(data) <= count:
        return last
    unusual = _unusual_rows(data.X)

    def some_of(rows: Index) -> Index:
        labels = np.asarray(data.y)[rows] if np.ndim(data.y) == 1 else None
        is_taken = np.isin(rows, unusual[:count])
        is_taken[spread_rows(labels, len(rows), count)] = True
        return rows[is_taken]

    splits = [(some_of(train), some_of(scored)) for train, scored in last.splits]
    stops = [(some_of(train), some_of(aside)) for train, aside in last.stops or ()]
    return Folds(splits, folds.turn, folds.classes, stops or None)


def _unusual_rows(X: Any) -> Index:
    """Return rows on which a setting may act alone: a cap on the extremes, a filler on gaps, a table on a category."""
    rows: list[int] = []
    for column in _columns(X):
        is_missing = column.isna().to_numpy()
        if is_missing.any():
            rows.append(int(is_missing.argmax()))
        if is_missing.all():
            continue
        if column.dtype.kind in "iufM":
            rows += [column.argmin(), column.argmax()]
        rows += _first_of_each_category(column)
    distinct: Index = pd.unique(np.array(rows, dtype=np.intp))
    return distinct


def _columns(X: Any) -> list[Any]:
    """Return the first columns of a table as pandas' series, or none if X isn't a dense table."""
    count = min(n_columns(X) or 0, _MOST_COLUMNS)
    if isinstance(X, pd.DataFrame):
        return [X.iloc[:, place] for place in range(count)]
    if isinstance(X, np.ndarray):
        return [pd.Series(np.asarray(X)[:, place], copy=False) for place in range(count)]
    if hasattr(X, "columns") and hasattr(X, "schema"):  # a table of polars or pyarrow
        columns = X.get_columns() if hasattr(X, "get_columns") else X.columns
        return [pd.Series(np.asarray(column).tolist()) for column in columns[:count]]
    return []


def _first_of_each_category(column: Any) -> list[int]:
    try:
        # The first rows show most columns of measurements for what they are, at little cost.
        if column.iloc[: 4 * _MOST_CATEGORIES].nunique() > _MOST_CATEGORIES:
            return []
        firsts = np.flatnonzero(~column.duplicated().to_numpy())
    except TypeError:  # its cells are lists or dicts
        return []
    rows: list[int] = firsts[-_MOST_CATEGORIES:].tolist()  # the rarest tend to come last
    return rows
