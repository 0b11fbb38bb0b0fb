"""Give a user's own splitter the rows that it meant, though the search holds some out and sorts the rest by time.

Most splitters work on any rows. Some hold row numbers or arrays that were made for the whole of X, and the way to
tell is to show them fewer rows.
"""

from dataclasses import replace

import numpy as np

from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index, n_rows
from tuner_core.prepare.splitting.cv import CV
from tuner_core.prepare.splitting.folding import end_in_time
from tuner_core.prepare.splitting.gaps import Gap, runs_forwards
from tuner_core.prepare.splitting.layout import Layout, Rows

NO_HOLD_OUT = "Pass test_size=None, or bring your own rows with test=(X_test, y_test)."


def custom_splits(cv: CV, rows: Rows, kept: Index) -> Splits:
    """Return the folds of the `kept` rows, as positions among those."""
    layout = rows.layout.take(kept)
    order = layout.by_time()
    shown = kept[order]
    is_moved = not np.array_equal(shown, np.arange(len(shown)))
    if is_moved and _holds_column(cv, rows) and len(kept) < rows.layout.n_rows:
        raise ValueError(f"cv={cv} holds a value for each row of X, which a hold-out would shift. {NO_HOLD_OUT}")
    if is_moved and (_holds_column(cv, rows) or _holds_numbers(cv, rows, shown)):
        return _as_in_whole(cv, rows, kept)
    splits = [(order[train], order[check]) for train, check in splits_of(cv, rows, shown)]
    return end_in_time(splits, Gap(), layout) if layout.shares_stamps and runs_forwards(splits, layout) else splits


def takes_order_as_time(cv: CV, rows: Rows, kept: Index, splits: Splits) -> bool:
    """Tell whether a splitter that gave these folds of the `kept` rows always validates on later rows."""
    if not runs_forwards(splits, Layout(len(kept))):
        return False
    if len(splits) > 1:
        return True
    # One split may run forwards by chance, or because it names a fixed block of rows.
    if splits[0][1].max() < len(kept) - 1 and _holds_numbers(cv, rows, kept):
        return False
    try:
        return runs_forwards(splits_of(replace(cv, seed=(cv.seed or 0) ^ 1), rows, kept[1:]), Layout(len(kept)))
    except ValueError:
        return True


def splits_of(cv: CV, rows: Rows, shown: Index) -> Splits:
    """Return the splitter's folds of the `shown` rows, as positions among those."""
    if np.array_equal(shown, np.arange(rows.layout.n_rows)):
        return cv.splits(rows.data.X, rows.data.y, rows.split_params)
    part = rows.take(shown, shown)
    try:
        return cv.splits(part.data.X, part.data.y, part.split_params)
    except Exception as error:
        if len(shown) == rows.layout.n_rows:
            raise
        raise ValueError(
            f"cv={cv} can't split the {len(shown)} rows that the hold-out leaves ({type(error).__name__}: {error}). "
            f"Was it made for all of X? {NO_HOLD_OUT}"
        ) from error


def _holds_column(cv: CV, rows: Rows) -> bool:
    """Tell whether the splitter has an attribute with a value for each row of X."""
    return any(n_rows(value) == rows.layout.n_rows for value in getattr(cv.splitter, "__dict__", {}).values())


def _holds_numbers(cv: CV, rows: Rows, shown: Index) -> bool:
    """Tell whether the splitter keeps to the same row numbers, or fails, when it is shown fewer rows."""
    fewer = np.delete(shown, np.s_[::5])

    def validated(index: Index) -> list[set[int]]:
        part = rows.take(index, index)
        checks = [check for _, check in cv.ask(part.data.X, part.data.y, part.split_params)]
        checks = [np.flatnonzero(check) if check.dtype == bool else check for check in checks]
        return [set(check[check < len(fewer)].tolist()) for check in checks]

    try:
        on_fewer, on_all = validated(fewer), validated(shown)
    except Exception:
        if len(shown) < rows.layout.n_rows:
            splits_of(cv, rows, shown)  # it may keep groups or dates of its own, which the hold-out would cut through
        return True
    return len(on_fewer) == len(on_all) and all(map(set.issubset, on_fewer, on_all))


def _as_in_whole(cv: CV, rows: Rows, kept: Index) -> Splits:
    """Split X as it was given, and keep the `kept` rows of each fold."""
    whole = splits_of(cv, rows, np.arange(rows.layout.n_rows))
    if runs_forwards(whole, Layout(rows.layout.n_rows)) and not runs_forwards(whole, rows.layout):
        raise ValueError(
            f"cv={cv} counts rows, but they are not in the order of {rows.layout.clock}, so it would train on the "
            "future. Sort the rows by time, or pass time=False."
        )
    places = np.full(rows.layout.n_rows, -1)
    places[kept] = np.arange(len(kept))
    splits = [(places[train[places[train] >= 0]], places[check[places[check] >= 0]]) for train, check in whole]
    if not all(len(train) and len(check) for train, check in splits):
        raise ValueError(f"cv={cv} holds row numbers, and the hold-out takes all of a fold's. {NO_HOLD_OUT}")
    return splits
