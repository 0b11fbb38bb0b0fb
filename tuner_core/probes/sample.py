"""The rows that probes are fitted and scored on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tuner_core.basics.values import comes_from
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
        return replace(folds, splits=[rows])
    stop = folds.train(split, fraction, stops=True), folds.stops[split][1]
    return replace(folds, splits=[rows], stops=[stop])


def _sample_size(n_rows: int) -> int:
    """Return how many rows the sample takes of each side, besides the unusual ones."""
    return int(np.clip(_SHARE * n_rows, _FEWEST_ROWS, _MOST_ROWS))


def is_small(data: Data) -> bool:
    """Tell whether the sample is a whole fold."""
    return len(data) <= _FEWEST_ROWS


def small_sample(data: Data, folds: Folds) -> Folds:
    """Return a few rows of one split, as the only split."""
    first_has_all_rows = sum(map(len, folds.splits[0])) >= len(data)
    split = 0 if first_has_all_rows else len(folds) - 1  # with time, only the last reaches the latest rows
    whole = whole_cell(folds, split, 1.0)
    if is_small(data):
        return whole
    count = _sample_size(len(data))
    unusual = _unusual_rows(data.X)

    def some_of(rows: Index) -> Index:
        if folds.queries is not None:
            return folds.whole_queries(rows, count)
        labels = None if folds.classes is None else folds.classes[rows]
        is_taken = np.isin(rows, unusual[:count])
        is_taken[spread_rows(labels, len(rows), count)] = True
        return rows[is_taken]

    splits = [(some_of(train), some_of(scored)) for train, scored in whole.splits]
    stops = [(some_of(train), some_of(aside)) for train, aside in whole.stops or ()]
    return replace(folds, splits=splits, stops=stops or None)


def _unusual_rows(X: Any) -> Index:
    """Return rows on which a setting may act alone: a cap on the extremes, a filler on gaps, a table on a category."""
    rows: list[int] = []
    for column in _columns(X):
        if column.ndim == 1 and column.dtype.isnative:
            rows += _extremes_and_a_gap(column) + _first_of_each_category(column)
    distinct: Index = pd.unique(np.array(rows, dtype=np.intp))
    return distinct


def _columns(X: Any) -> Iterator[Any]:
    """Yield the first columns of a table as arrays, or none if X isn't a dense table."""
    for place in range(min(n_columns(X) or 0, _MOST_COLUMNS)):
        if isinstance(X, pd.DataFrame):
            yield np.asarray(X.iloc[:, place])
        elif isinstance(X, np.ndarray):
            yield np.asarray(X)[:, place]
        elif comes_from(X, "polars"):
            yield np.asarray(X.to_series(place))
        elif comes_from(X, "pyarrow"):
            yield np.asarray(X.column(place))


def _extremes_and_a_gap(column: Any) -> list[int]:
    is_missing = pd.isna(column)
    rows: list[int] = np.flatnonzero(is_missing)[:1].tolist()
    present = np.flatnonzero(~is_missing)
    if len(present) and column.dtype.kind in "iufM":
        values = column[present]
        rows += [present[values.argmin()], present[values.argmax()]]
    return rows


def _first_of_each_category(column: Any) -> list[int]:
    try:
        # The first rows show most columns of measurements for what they are, at little cost.
        if len(pd.unique(column[: 4 * _MOST_CATEGORIES])) > _MOST_CATEGORIES:
            return []
        codes = pd.factorize(column)[0]
    except TypeError:  # its cells are lists or dicts
        return []
    # Codes rise in the order of first appearance, so the rarest categories tend to come last.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    rows: list[int] = firsts[-_MOST_CATEGORIES:].tolist()
    return rows
