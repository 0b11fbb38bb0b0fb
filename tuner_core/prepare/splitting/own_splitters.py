"""Ask a user's own splitter for its splits of all rows, or of some, with the rows in the order that it expects."""

import warnings
from functools import cached_property

import numpy as np

from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index, n_rows
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.folding import end_in_time
from tuner_core.prepare.splitting.gaps import Gap, runs_forwards
from tuner_core.prepare.splitting.layout import Dataset, Layout

NO_HOLD_OUT = "Pass test_size=None, or bring your own rows with test=(X_test, y_test)."

# A splitter fails in these ways when it gets too few rows, or others than it was made for.
_MADE_FOR_OTHER_ROWS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


class OwnSplitter:
    """A user's own splitter, and the rows of X.

    Attributes
    ----------
    splits : list of (ndarray, ndarray)
        Its splits of all rows.
    """

    def __init__(self, cv: CVOption, rows: Dataset) -> None:
        self.cv = cv
        self.rows = rows
        self.splits = self._split_all()

    def split_part(self, rows: Dataset, part: Index) -> Splits:
        """Return its splits of a part of `rows`, as positions in `rows`. There are none if it only fits all of X."""
        if self._holds_value_per_row():
            return []
        by_time = rows.layout.by_time()
        shown = by_time[np.isin(by_time, part)]
        try:
            with warnings.catch_warnings(action="ignore"):  # The user never asked for these rows to be split.
                splits = self._ask(rows, shown)
            if _repeats_numbers(splits, self._splits_by_time):
                return []
            return _with_whole_stamps(splits, shown, rows.layout)
        except _MADE_FOR_OTHER_ROWS:
            return []

    def _split_all(self) -> Splits:
        """Split the rows in time order, unless the splitter was made for X as passed."""
        layout = self.rows.layout
        as_passed = np.arange(layout.n_rows)
        by_time = layout.by_time()
        is_sorted = np.array_equal(by_time, as_passed)
        # A splitter that can do without every fifth row works on any rows.
        if is_sorted or self.split_part(self.rows, np.delete(by_time, np.s_[::5])):
            return _with_whole_stamps(self._splits_by_time, by_time, layout)

        splits = self._ask(self.rows, as_passed)
        if runs_forwards(splits, Layout(layout.n_rows)) and not runs_forwards(splits, layout):
            raise ValueError(
                f"cv={self.cv} counts rows, but they are not in the order of {layout.clock}, so it would train on the "
                "future. Sort the rows by time, or pass time=False."
            )
        return _with_whole_stamps(splits, as_passed, layout)

    @cached_property
    def _splits_by_time(self) -> Splits:
        return self._ask(self.rows, self.rows.layout.by_time())

    def _ask(self, rows: Dataset, shown: Index) -> Splits:
        """Return its splits of the `shown` rows, as positions among those."""
        if not np.array_equal(shown, np.arange(rows.layout.n_rows)):
            rows = rows.take(shown, shown)
        return self.cv.splits(rows.data.X, rows.data.y, rows.split_params)

    def _holds_value_per_row(self) -> bool:
        """Tell whether it has an attribute as long as X, which moving rows would put out of step."""
        attributes = getattr(self.cv.splitter, "__dict__", {})
        return any(n_rows(value) == self.rows.layout.n_rows for value in attributes.values())


def splits_within(splits: Splits, part: Index, n_rows: int, least_share: float = 0.0) -> Splits:
    """Return what is left of the splits in a part of the rows, as positions in that part.

    It keeps apart all that the whole did, whatever the splitter goes by.
    """
    places = np.full(n_rows, -1)
    places[part] = np.arange(len(part))
    is_inside = places >= 0
    left = []
    for train, check in splits:
        train_left = train[is_inside[train]]
        check_left = check[is_inside[check]]
        share = min(len(train_left) / len(train), len(check_left) / len(check))
        if share > 0 and share >= least_share:
            left.append((places[train_left], places[check_left]))
    return left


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
