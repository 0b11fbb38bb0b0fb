"""Tell from a splitter's folds that it goes by a column of X, so that the hold-out can go by it too."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index, n_columns
from tuner_core.prepare.splitting.layout import Layout, Rows
from tuner_core.prepare.splitting.times import column_names

_MAX_COLUMNS = 1000
_REPEATS = 20  # with this many repeated values, folds don't keep them all together by chance
_SCORED_ROWS = 10  # nor do this many come after all their training rows


def followed_layout(rows: Rows, kept: Index, splits: Splits) -> Layout | None:
    """Return the layout with the time or the groups that folds of the `kept` rows follow, if it has neither yet."""
    layout = rows.layout
    if layout.is_forward or layout.groups is not None or rows.pairwise:
        return None
    columns = list(_column_codes(rows.data.X))
    if sum(len(check) for _, check in splits) >= _SCORED_ROWS:
        # A column in the order of the rows says no more than that order does.
        unsorted = [codes for codes in columns if (np.diff(codes) < 0).any()]
        times = [codes for codes in unsorted if _rises_across(codes[kept], splits)]
        if times:  # of a year and a date, the date
            return replace(layout, times=max(times, key=np.max), clock=None, is_forward=True)
    groups = [codes for codes in columns if _stays_whole(codes[kept], splits)]
    return replace(layout, groups=min(groups, key=np.max)) if groups else None


def _rises_across(codes: Index, splits: Splits) -> bool:
    return all(codes[train].max() < codes[check].min() for train, check in splits)


def _stays_whole(codes: Index, splits: Splits) -> bool:
    if len(codes) - np.count_nonzero(np.bincount(codes)) < _REPEATS:
        return False
    return not any(np.isin(codes[check], codes[train]).any() for train, check in splits)


def _column_codes(X: Any) -> Iterator[Index]:
    """Yield, for each column and index level, each row's place among its sorted values."""
    for column in _columns(X):
        with suppress(TypeError, ValueError):  # values without an order
            yield pd.factorize(np.asarray(column), sort=True, use_na_sentinel=False)[0]


def _columns(X: Any) -> Iterator[Any]:
    if isinstance(X, pd.DataFrame | pd.Series):
        yield from (X.index.get_level_values(level) for level in range(X.index.nlevels))
    if (n_columns(X) or 0) <= _MAX_COLUMNS:
        yield from (X[name] for name in column_names(X))
        if isinstance(X, np.ndarray) and X.ndim == 2:
            yield from X.T
