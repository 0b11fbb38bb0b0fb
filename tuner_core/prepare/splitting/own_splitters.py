"""Ask a user's own splitter for its splits of all rows, or of some, with the rows in the order that it expects.

Some splitters can split any rows. Others were made for X as it was passed, as when they hold a group for each row or
fixed row numbers, and would split other rows wrongly. Nothing says which kind a splitter is, so it is tried out.
"""

import warnings
from functools import cached_property

import numpy as np

from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index, n_rows
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.folding import end_in_time, positions_in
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

    def __init__(self, cv: CVOption, dataset: Dataset) -> None:
        self.cv = cv
        self.dataset = dataset
        self.splits = self._split_all()

    def split_subset(self, dataset: Dataset, subset: Index) -> Splits:
        """Return the splitter's splits of some rows of `dataset`, as positions in it, or none if it can split only X.

        `dataset` is X, or the user's own test rows.
        """
        if self._holds_value_per_row():
            return []
        by_time = dataset.layout.by_time()
        shown = by_time[np.isin(by_time, subset)]
        try:
            with warnings.catch_warnings(action="ignore"):  # The user never asked for these rows to be split.
                splits = self._ask(dataset, shown)
            if _has_fixed_positions(splits, self._splits_by_time):
                return []
            return _with_whole_stamps(splits, shown, dataset.layout)
        except _MADE_FOR_OTHER_ROWS:
            return []

    def _split_all(self) -> Splits:
        """Split the rows in time order, unless the splitter was made for X as passed."""
        layout = self.dataset.layout
        as_passed = np.arange(layout.n_rows)
        by_time = layout.by_time()
        is_sorted = np.array_equal(by_time, as_passed)
        if is_sorted or self._splits_any_rows(by_time):
            return _with_whole_stamps(self._splits_by_time, by_time, layout)

        splits = self._ask(self.dataset, as_passed)
        row_order_as_time = Layout(layout.n_rows)
        follows_row_order = runs_forwards(splits, row_order_as_time)
        if follows_row_order and not runs_forwards(splits, layout):
            raise ValueError(
                f"cv={self.cv} counts rows, but they are not in the order of {layout.time_source}, so it would "
                "train on the future. Sort the rows by time, or pass time=False."
            )
        return _with_whole_stamps(splits, as_passed, layout)

    def _splits_any_rows(self, by_time: Index) -> bool:
        """Tell whether the splitter still works with every fifth row left out, and so wasn't made for X as passed."""
        fewer_rows = np.delete(by_time, np.s_[::5])
        return bool(self.split_subset(self.dataset, fewer_rows))

    @cached_property
    def _splits_by_time(self) -> Splits:
        return self._ask(self.dataset, self.dataset.layout.by_time())

    def _ask(self, dataset: Dataset, shown: Index) -> Splits:
        """Return the splitter's splits of the `shown` rows, as positions in `shown`."""
        if not np.array_equal(shown, np.arange(dataset.layout.n_rows)):
            dataset = dataset.take(shown, train=shown)
        return self.cv.splits(dataset.data.X, dataset.data.y, dataset.split_params)

    def _holds_value_per_row(self) -> bool:
        """Tell whether the splitter has an attribute as long as X, which would no longer match if rows were moved."""
        attributes = getattr(self.cv.splitter, "__dict__", {})
        return any(n_rows(value) == self.dataset.layout.n_rows for value in attributes.values())


def splits_within(splits: Splits, subset: Index, n_rows: int, least_share: float = 0.0) -> Splits:
    """Return what is left of the splits in a subset of the rows, as positions in that subset.

    They keep apart all that the whole splits did, whatever the splitter goes by. A split is dropped if less than
    `least_share` of either side is left.
    """
    positions = np.full(n_rows, -1)
    positions[subset] = np.arange(len(subset))
    is_inside = positions >= 0

    left = []
    for train, validation in splits:
        train_left = train[is_inside[train]]
        validation_left = validation[is_inside[validation]]
        train_share = len(train_left) / len(train)
        validation_share = len(validation_left) / len(validation)
        share = min(train_share, validation_share)
        if share > 0 and share >= least_share:
            left.append((positions[train_left], positions[validation_left]))
    return left


def _has_fixed_positions(on_subset: Splits, on_all: Splits) -> bool:
    """Tell whether a splitter validated on the same row numbers in a subset as in all rows, as if it held a list."""
    if len(on_subset) != len(on_all):
        return False
    for (_, validation_on_subset), (_, validation_on_all) in zip(on_subset, on_all, strict=True):
        if not np.isin(validation_on_subset, validation_on_all).all():
            return False
    return True


def _with_whole_stamps(splits: Splits, shown: Index, layout: Layout) -> Splits:
    """Turn splits that count among the `shown` rows into splits that count among all the layout's rows.

    If they run forwards in time, each also loses the training rows that share a time stamp with its validation rows.
    """
    splits = positions_in(shown, splits)
    if layout.shares_stamps and runs_forwards(splits, layout):
        return end_in_time(splits, Gap(), layout)
    return splits
