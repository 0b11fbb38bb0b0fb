"""Ask a user's own splitter for its splits, with the rows in the order that it expects."""

import numpy as np

from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index, n_rows
from tuner_core.prepare.splitting.cv import CV
from tuner_core.prepare.splitting.folding import end_in_time
from tuner_core.prepare.splitting.gaps import Gap, runs_forwards
from tuner_core.prepare.splitting.layout import Layout, Rows

NO_HOLD_OUT = "Pass test_size=None, or bring your own rows with test=(X_test, y_test)."

# A splitter fails in these ways when it gets too few rows, or others than it was made for.
_MADE_FOR_OTHER_ROWS = (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError)


def splits_of_all(cv: CV, rows: Rows) -> Splits:
    """Return the splitter's splits of all rows. It gets them in time order, unless it was made for X as passed."""
    layout = rows.layout
    as_passed = np.arange(layout.n_rows)
    by_time = layout.by_time()
    is_sorted = np.array_equal(by_time, as_passed)
    if is_sorted or _can_be_sorted_for(cv, rows):
        return _with_whole_stamps(_splits_of(cv, rows, by_time), by_time, layout)

    splits = _splits_of(cv, rows, as_passed)
    if runs_forwards(splits, Layout(layout.n_rows)) and not runs_forwards(splits, layout):
        raise ValueError(
            f"cv={cv} counts rows, but they are not in the order of {layout.clock}, so it would train on the "
            "future. Sort the rows by time, or pass time=False."
        )
    return _with_whole_stamps(splits, as_passed, layout)


def splits_of_part(cv: CV, rows: Rows, part: Index) -> Splits | None:
    """Return the splitter's splits of some rows, as positions in X, or None if it has only those of all rows."""
    by_time = rows.layout.by_time()
    shown = by_time[np.isin(by_time, part)]
    try:
        on_all = _splits_of(cv, rows, by_time)
        on_part = _splits_of(cv, rows, shown)
        if _repeats_numbers(on_part, on_all):
            return None
        return _with_whole_stamps(on_part, shown, rows.layout)
    except _MADE_FOR_OTHER_ROWS:
        return None


def holds_value_per_row(cv: CV, rows: Rows) -> bool:
    """Tell whether the splitter has an attribute as long as X, which moving rows would put out of step."""
    attributes = getattr(cv.splitter, "__dict__", {})
    return any(n_rows(value) == rows.layout.n_rows for value in attributes.values())


def _can_be_sorted_for(cv: CV, rows: Rows) -> bool:
    """Tell whether the splitter works on any rows, by trying it without every fifth."""
    if holds_value_per_row(cv, rows):
        return False
    fewer = np.delete(rows.layout.by_time(), np.s_[::5])
    return splits_of_part(cv, rows, fewer) is not None


def _splits_of(cv: CV, rows: Rows, shown: Index) -> Splits:
    """Return the splitter's splits of the `shown` rows, as positions among those."""
    if not np.array_equal(shown, np.arange(rows.layout.n_rows)):
        rows = rows.take(shown, shown)
    return cv.splits(rows.data.X, rows.data.y, rows.split_params)


def _repeats_numbers(on_part: Splits, on_all: Splits) -> bool:
    """Tell whether a splitter validated on the same positions, though other rows were there."""
    if len(on_part) != len(on_all):
        return False
    for (_, check), (_, earlier_check) in zip(on_part, on_all, strict=True):
        if not np.isin(check, earlier_check).all():
            return False
    return True


def _with_whole_stamps(splits: Splits, shown: Index, layout: Layout) -> Splits:
    """Return splits of the `shown` rows as positions in X. Forward ones don't train on a time stamp they validate."""
    splits = [(shown[train], shown[check]) for train, check in splits]
    if layout.shares_stamps and runs_forwards(splits, layout):
        return end_in_time(splits, Gap(), layout)
    return splits
