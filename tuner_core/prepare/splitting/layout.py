"""What ties rows together: their groups, their times and their classes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import type_of_target

from tuner_core.model.rows import Data, Index
from tuner_core.prepare.spaces import estimator_types
from tuner_core.prepare.splitting.rare_labels import LabelMask, find_rare_labels
from tuner_core.prepare.splitting.times import TimeSource, read_times


@dataclass(frozen=True)
class Layout:
    """Each row's group, time and class, as codes from 0 up. Any of them may be None.

    Attributes
    ----------
    times : ndarray or None
        Rising with time, and equal for equal time stamps.
    labels : ndarray or None
        The class that each code stands for.
    rare_labels : ndarray or None
        For a target with several columns, or a survival model's events: which rows have each rare label or event.
    has_queries : bool
        Whether a model ranks the rows within groups, so that even a subsample must keep each group whole.
    time_source : TimeSource or None
        The time that each code stands for. It stays when `times` is dropped, to say what was ignored.
    is_forward : bool
        Whether the test rows and subsamples are the latest rows. If not, `times` only keeps the rows of one time stamp
        together.
    has_hidden_ties : bool
        Whether a user's own splitter may go by groups or a time that only it knows. In the test rows' layout, `groups`
        then holds the blocks of rows that the splitter keeps apart.
    """

    n_rows: int
    groups: Index | None = None
    times: Index | None = None
    classes: Index | None = None
    labels: NDArray[Any] | None = None
    time_source: TimeSource | None = None
    is_forward: bool = False
    has_hidden_ties: bool = False
    rare_labels: LabelMask | None = None
    has_queries: bool = False

    @property
    def has_named_time(self) -> bool:
        """Whether `time=` gave the times."""
        return self.time_source is not None and self.time_source.is_named

    @property
    def has_ties(self) -> bool:
        """Whether groups or time may make the rows depend on each other."""
        return self.groups is not None or self.times is not None or self.has_hidden_ties

    @property
    def shares_stamps(self) -> bool:
        """Whether some rows have the same time."""
        return self.times is not None and bool(np.bincount(self.times).max() > 1)

    def take(self, rows: Index) -> "Layout":
        """Return the layout of some rows."""
        taken = {}
        for name in ("groups", "times", "classes", "rare_labels"):
            values = getattr(self, name)
            if values is not None:
                taken[name] = values[rows]
        return replace(self, n_rows=len(rows), **taken)

    def in_time(self) -> "Layout":
        """Return the layout running forwards, with the rows' order as their time unless they have time stamps."""
        if self.times is None:
            return replace(self, times=np.arange(self.n_rows), time_source=None, is_forward=True)
        return replace(self, is_forward=True)

    def row_times(self) -> NDArray[Any]:
        """Return each row's time, or else its position."""
        if self.times is None:
            return np.arange(self.n_rows)
        if self.time_source is None:
            return self.times
        return self.time_source.stamps[self.times]

    def by_time(self) -> Index:
        """Return the rows from the earliest to the latest."""
        return np.argsort(self.row_times(), kind="stable")

    def order(self, rng: np.random.Generator) -> Index:
        """Return the rows in an order whose first n make a fair sample: the latest, or each class in its share."""
        if self.is_forward:
            return self.by_time()[::-1]
        if self.has_queries and self.groups is not None:
            group_ranks = rng.permutation(self.groups.max() + 1)
            return np.argsort(group_ranks[self.groups], kind="stable")

        shuffled = rng.permutation(self.n_rows)
        if self.classes is None:
            return shuffled
        return shuffled[_interleave(self.classes[shuffled])]


def _interleave(classes: Index) -> Index:
    """Return an order of rows in which each class is spread evenly, given each row's class."""
    # Each row is ranked within its class.
    counts = np.bincount(classes)
    by_class = np.argsort(classes, kind="stable")
    class_starts = counts.cumsum() - counts
    rank = np.empty(len(classes))
    rank[by_class] = np.arange(len(classes)) - np.repeat(class_starts, counts)

    # The rows of each class are laid at even steps from 0 to 1.
    class_sizes = counts[classes]
    position = (rank + 0.5) / class_sizes

    # Each class that can spare a row puts its first row at the front, so that even a small sample has that class.
    position[(rank == 0) & (class_sizes > 3)] = 0
    return np.argsort(position, kind="stable")


@dataclass(frozen=True)
class Dataset:
    """Data with what its splitting depends on.

    Attributes
    ----------
    split_params : mapping
        What a splitter gets besides X and y, such as the groups.
    pairwise : bool
        Whether X is a precomputed kernel, with a column for each training row.
    index : ndarray or None
        If `take` made this data set: the positions of its rows in the one that they were taken from.
    origin : str or None
        For the summary: which splits of a user's own splitter were used. For test rows, it names the splits that gave
        them, and for training rows, the splits that became the folds.
    rows_to_stop_by : callable or None
        For early stopping under a user's own splitter. Given a fold's training rows and the share to set aside, it
        yields ways to divide them into rows to fit on and rows to stop by.
    """

    data: Data
    layout: Layout
    split_params: Mapping[str, Any] = field(default_factory=dict)
    pairwise: bool = False
    index: Index | None = None
    origin: str | None = None
    rows_to_stop_by: Callable[[Index, float], Iterator[tuple[Index, Index]]] | None = None

    def take(self, index: Index, train: Index) -> "Dataset":
        """Return some rows. Of a precomputed kernel, they keep the columns of the `train` rows."""
        # `Data` knows which parameters have a value for each row, so the splitter's are sliced as fit parameters.
        as_fit_params = Data(np.arange(len(self.data)), fit_params=self.split_params)
        split_params = as_fit_params.take(index).fit_params

        columns = train if self.pairwise else None
        data = self.data.take(index, columns)
        return Dataset(data, self.layout.take(index), split_params, self.pairwise, index)


def read_layout(X: Any, n_rows: int, y: Any, groups: Any, time: Any, models: Sequence[Any], events: Any) -> Layout:
    """Find the layout of a data set, and refuse group ids, labels or times that are missing.

    `events` is None, or for a survival model, whether each row's event was seen.
    """
    time_source, times = read_times(X, time)
    layout = Layout(n_rows, times=times, time_source=time_source, is_forward=time_source is not None)
    if groups is not None:
        _, group_codes = _complete_codes("groups", groups)
        layout = replace(layout, groups=group_codes)

    if _has_class_labels(models, y):
        labels, classes = _complete_codes("y", y)
        return replace(layout, classes=classes, labels=labels)
    return replace(layout, rare_labels=find_rare_labels(y, events))


def _has_class_labels(models: Sequence[Any], y: Any) -> bool:
    """Tell whether y is one column of classes, and some model reads it as that."""
    kinds = estimator_types(models)
    if y is None or kinds.isdisjoint({"classifier", "outlier_detector"}):
        return False
    if _holds_classes(y):
        return True
    return np.ndim(y) == 1 and np.asarray(y).dtype.hasobject


def read_plain_layout(n_rows: int, y: Any, groups: Any, task: str | None) -> Layout:
    """Find the layout as scikit-learn sees it: without time, and refusing nothing. Missing ids are one group."""
    layout = Layout(n_rows)
    if groups is not None:
        _, group_codes = _codes("groups", groups)
        layout = replace(layout, groups=group_codes)

    with suppress(ValueError):  # The splitter or the model may yet know what to do with this y.
        if task == "classifier" and y is not None and _holds_classes(y):
            labels, classes = _codes("y", y)
            layout = replace(layout, classes=classes, labels=labels)
    return layout


def _holds_classes(y: Any) -> bool:
    try:
        return type_of_target(y, "y") in ("binary", "multiclass")
    except TypeError:  # The labels can't be sorted, as when text is mixed with -1.
        return True


def _complete_codes(name: str, values: Any) -> tuple[NDArray[Any], Index]:
    """Do as `_codes` does, but refuse missing values."""
    distinct, codes = _codes(name, values)
    n_missing = np.count_nonzero(codes == len(distinct))
    if n_missing:
        raise ValueError(f"{name} has missing values in {n_missing} rows: fill them in, or drop those rows.")
    return distinct, codes


def _codes(name: str, values: Any) -> tuple[NDArray[Any], Index]:
    """Return the distinct values, sorted if they can be, and each row's place among them. Missing ones come after."""
    array = _one_value_per_row(values)
    try:
        unsorted_codes, distinct = pd.factorize(array)
    except TypeError as error:
        raise ValueError(f"{name} must hold a number, a text, a date or a tuple for each row: {error}.") from None

    # `present` has the codes of the values that aren't missing, in the order that they should have.
    present = np.arange(len(distinct))
    if distinct.dtype.hasobject:
        is_complete = [not _is_incomplete_tuple(value) for value in distinct]
        present = present[is_complete]
    with suppress(TypeError):  # Mixed types stay in the order in which they appear.
        present = present[np.argsort(distinct[present])]

    # There is one more entry at the end, for the code -1 that pandas gives to a missing value.
    new_codes = np.full(len(distinct) + 1, len(present))
    new_codes[present] = np.arange(len(present))
    return distinct[present], new_codes[unsorted_codes]


def _one_value_per_row(values: Any) -> NDArray[Any]:
    """Return values as a flat array. A row of several columns becomes a tuple."""
    # NumPy would turn a list's numbers and NaNs into text, and its tuples into columns.
    dtype = object if isinstance(values, list | tuple) else None
    array = np.asarray(values, dtype=dtype)
    if array.size == len(array):
        return array.ravel()
    return np.fromiter(map(tuple, array), dtype=object)


def _is_incomplete_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and any(map(pd.isna, value))
