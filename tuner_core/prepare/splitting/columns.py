"""Tell from a splitter's folds that it goes by a column of X, so that the hold-out can go by it too."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index, n_columns
from tuner_core.prepare.splitting.cv import CV
from tuner_core.prepare.splitting.layout import Layout, Rows
from tuner_core.prepare.splitting.own_splitters import splits_of
from tuner_core.prepare.splitting.times import column_names

_MAX_COLUMNS = 1000
_REPEATS = 20  # this many scored rows with a repeated value don't all take their repeats along by chance
_FEW_REPEATS = 6  # enough where most rows have a repeated value, as the folds are checked twice
_SCORED_ROWS = 10  # this many don't come after all their training rows by chance


def followed_layout(cv: CV, rows: Rows, kept: Index, splits: Splits) -> Layout | None:
    """Return the layout with the time or the groups that folds of the `kept` rows follow, if it has neither yet."""
    layout = rows.layout
    if layout.is_forward or layout.groups is not None or rows.pairwise:
        return None
    columns = list(_column_codes(rows.data.X))
    times = [codes for codes in columns if _rises_across(codes[kept], splits)]
    groups = [codes for codes in columns if _stays_whole(codes[kept], splits)]
    if not times and not groups:
        return None
    # A splitter that goes by position follows any sorted column, but not once the rows are shuffled.
    shuffled = np.random.default_rng(cv.seed).permutation(kept)
    try:
        again = splits_of(cv, rows, shuffled)
    except Exception:  # it needs sorted rows, and to follow a column needlessly is the safer mistake
        shuffled, again = kept, splits
    if times := [codes for codes in times if _rises_across(codes[shuffled], again)]:
        return replace(layout, times=max(times, key=np.max), clock=None, is_forward=True)  # the date, not the year
    groups = [codes for codes in groups if _stays_whole(codes[shuffled], again)]
    return replace(layout, groups=min(groups, key=np.max)) if groups else None


def _rises_across(codes: Index, splits: Splits) -> bool:
    if sum(len(check) for _, check in splits) < _SCORED_ROWS:
        return False
    return all(codes[train].max() < codes[check].min() for train, check in splits)


def _stays_whole(codes: Index, splits: Splits) -> bool:
    is_repeated = np.bincount(codes)[codes] > 1
    needed = _REPEATS if is_repeated.mean() < 0.5 else _FEW_REPEATS
    if sum(is_repeated[check].sum() for _, check in splits) < needed:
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
