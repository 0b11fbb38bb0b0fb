"""The rows that probes are fitted and scored on: a whole cell or a small sample, as they are or slightly nudged."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tuner_core.basics.values import comes_from
from tuner_core.model.folds import Folds, Splits
from tuner_core.model.rows import Data, Index, n_columns, spread_rows

# The sample takes this share of the rows for each side, within these bounds.
_SHARE = 0.02
_FEWEST_ROWS = 300
_MOST_ROWS = 2000
# Unusual rows are looked for in this many columns, and for this many categories of each.
_MOST_COLUMNS = 100
_MOST_CATEGORIES = 50


def whole_cell(folds: Folds, split: int, fraction: float) -> Folds:
    """Return one cell's rows, as the only split."""
    train_rows = folds.train(split, fraction)
    _, scored_rows = folds.splits[split]
    splits = [(train_rows, scored_rows)]
    if not folds.stops:
        return replace(folds, splits=splits)

    # For early stopping, the training rows are also divided into those to fit on and those to stop by.
    fit_rows = folds.train(split, fraction, stops=True)
    _, stop_rows = folds.stops[split]
    return replace(folds, splits=splits, stops=[(fit_rows, stop_rows)])


def is_small(data: Data) -> bool:
    """Tell whether there are so few rows that the sample is a whole fold."""
    return len(data) <= _FEWEST_ROWS


def small_sample(data: Data, folds: Folds) -> Folds:
    """Return a few rows of one split, as the only split. They are spread over the classes, and include unusual ones."""
    # If the first split leaves rows out, the splits may go by time, and then only the last reaches the latest rows.
    first_has_all_rows = sum(map(len, folds.splits[0])) >= len(data)
    split = 0 if first_has_all_rows else len(folds) - 1
    cell = whole_cell(folds, split, fraction=1.0)
    if is_small(data):
        return cell

    count = int(np.clip(_SHARE * len(data), _FEWEST_ROWS, _MOST_ROWS))
    unusual_rows = _unusual_rows(data.X)[:count]

    def sample_of(rows: Index) -> Index:
        if folds.queries is not None:  # A ranker needs all the rows of each query that it gets.
            return folds.whole_queries(rows, count)
        labels = None if folds.classes is None else folds.classes[rows]
        is_taken = np.isin(rows, unusual_rows)
        is_taken[spread_rows(labels, len(rows), count)] = True
        return rows[is_taken]

    return _with_changed_rows(cell, sample_of)


def _with_changed_rows(folds: Folds, change: Callable[[Index], Index]) -> Folds:
    """Return folds in which `change` has been applied to each side of each split, and to the rows to stop by."""

    def changed(splits: Splits) -> Splits:
        return [(change(first_side), change(second_side)) for first_side, second_side in splits]

    splits = changed(folds.splits)
    stops = changed(folds.stops) if folds.stops else None
    return replace(folds, splits=splits, stops=stops)


def _unusual_rows(X: Any) -> Index:
    """Return the rows with a column's extremes, its first missing value and the first of each of its categories.

    A setting may act on these rows alone, as a cap on outliers, a filler for gaps or a table of categories does.
    """
    rows: list[int] = []
    for column in _columns(X):
        if column.ndim == 1 and column.dtype.isnative:  # pandas can't factorize another machine's byte order.
            rows += _first_missing_and_extremes(column)
            rows += _first_of_each_category(column)
    distinct_rows: Index = pd.unique(np.array(rows, dtype=np.intp))
    return distinct_rows


def _columns(X: Any) -> Iterator[Any]:
    """Yield the first columns of a table as arrays, or none if X isn't a dense table."""
    width = n_columns(X) or 0
    for position in range(min(width, _MOST_COLUMNS)):
        if isinstance(X, pd.DataFrame):
            yield np.asarray(X.iloc[:, position])
        elif isinstance(X, np.ndarray):
            yield np.asarray(X)[:, position]
        elif comes_from(X, "polars"):
            yield np.asarray(X.to_series(position))
        elif comes_from(X, "pyarrow"):
            yield np.asarray(X.column(position))


def _first_missing_and_extremes(column: Any) -> list[int]:
    is_missing = pd.isna(column)
    missing_rows = np.flatnonzero(is_missing)
    rows: list[int] = missing_rows[:1].tolist()

    present_rows = np.flatnonzero(~is_missing)
    has_numbers_or_dates = column.dtype.kind in "iufM"
    if len(present_rows) and has_numbers_or_dates:
        values = column[present_rows]
        rows.append(present_rows[values.argmin()])
        rows.append(present_rows[values.argmax()])
    return rows


def _first_of_each_category(column: Any) -> list[int]:
    try:
        # A column of measurements mostly has too many values in its first rows already, which is cheap to see.
        first_values = column[: 4 * _MOST_CATEGORIES]
        if len(pd.unique(first_values)) > _MOST_CATEGORIES:
            return []
        codes, _ = pd.factorize(column)
    except TypeError:  # The column holds lists or dicts.
        return []

    # Codes rise in the order of first appearance, so a new category is where the highest code so far goes up.
    highest_so_far = np.maximum.accumulate(codes)
    first_rows = np.flatnonzero(np.diff(highest_so_far, prepend=-1))
    # The rarest categories tend to appear last.
    rows: list[int] = first_rows[-_MOST_CATEGORIES:].tolist()
    return rows


def nudged(data: Data, folds: Folds, is_pairwise: bool, seed: int) -> tuple[Data, Folds]:
    """Return a copy of the rows that `folds` uses, with other last digits in X, and `folds` renumbered for that copy.

    A fit on these shows how far the model magnifies what another machine's rounding would do.
    """
    sides: list[Index] = []
    for pair in folds.splits + (folds.stops or []):
        sides += pair
    used_rows = np.unique(np.concatenate(sides))

    columns = used_rows if is_pairwise else None
    used_data = data.take(used_rows, columns)
    X = _nudged_table(used_data.X, np.random.default_rng(seed))
    renumbered_folds = _with_changed_rows(folds, lambda rows: np.searchsorted(used_rows, rows))
    return replace(used_data, X=X), renumbered_folds


def _nudged_table(X: Any, rng: np.random.Generator) -> Any:
    """Return a table with its floats nudged. A sparse matrix or a frame is changed in place."""
    if sparse.issparse(X):
        X.data = _nudged_values(X.data, rng)
    elif isinstance(X, pd.DataFrame):
        for position, dtype in enumerate(X.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind == "f":
                column = X.iloc[:, position].to_numpy()
                X.isetitem(position, _nudged_values(column, rng))
    elif isinstance(X, np.ndarray):
        X = _nudged_values(X, rng)
    return X


def _nudged_values(values: Any, rng: np.random.Generator) -> Any:
    """Move each number by up to two units in its last place. Whole numbers stay, as they may stand for categories."""
    if values.dtype.kind != "f":
        return values
    steps = rng.integers(-2, 3, values.shape).astype(values.dtype)
    with np.errstate(all="ignore"):
        moved = values + steps * np.spacing(values)
    is_whole = values == np.round(values)
    return np.where(is_whole, values, moved)
