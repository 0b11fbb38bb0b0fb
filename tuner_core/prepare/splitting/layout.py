"""What ties rows together: their groups, their times and their classes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import get_tags
from sklearn.utils.multiclass import type_of_target

from tuner_core.model.rows import Data, Index
from tuner_core.prepare.splitting.rare_labels import Marks, find_rare_labels
from tuner_core.prepare.splitting.times import Clock, read_times


@dataclass(frozen=True)
class Layout:
    """Codes for each row.

    Attributes
    ----------
    times : ndarray or None
        Rising with time, and equal for equal time stamps.
    labels : ndarray or None
        The class that each code stands for.
    rare_labels : ndarray or None
        For a target with several columns, or with events: which rows have each rare one.
    has_queries : bool
        Whether a model ranks the rows within groups, so that even a subsample must keep those whole.
    clock : Clock or None
        The time that each code stands for. It stays when `times` is dropped, to say what was ignored.
    is_forward : bool
        Whether the test rows and subsamples are the latest rows. If not, time stamps are only kept whole.
    has_hidden_ties : bool
        Whether a user's own splitter may go by groups or a time that only it knows. The test rows' `groups` are then
        blocks that it keeps apart.
    """

    n_rows: int
    groups: Index | None = None
    times: Index | None = None
    classes: Index | None = None
    labels: NDArray[Any] | None = None
    clock: Clock | None = None
    is_forward: bool = False
    has_hidden_ties: bool = False
    rare_labels: Marks | None = None
    has_queries: bool = False

    @property
    def has_named_time(self) -> bool:
        """Whether `time=` gave the times."""
        return self.clock is not None and self.clock.is_named

    @property
    def shares_stamps(self) -> bool:
        """Whether some rows have the same time."""
        return self.times is not None and bool(np.bincount(self.times).max() > 1)

    def take(self, rows: Index) -> "Layout":
        """Return the layout of some rows."""
        codes = {name: getattr(self, name) for name in ("groups", "times", "classes", "rare_labels")}
        return replace(self, n_rows=len(rows), **{name: one[rows] for name, one in codes.items() if one is not None})

    def in_time(self) -> "Layout":
        """Return the layout running forwards, with the rows' order as their time unless they have time stamps."""
        if self.times is None:
            return replace(self, times=np.arange(self.n_rows), clock=None, is_forward=True)
        return replace(self, is_forward=True)

    def moments(self) -> NDArray[Any]:
        """Return each row's time, or else its position."""
        if self.times is None:
            return np.arange(self.n_rows)
        return self.times if self.clock is None else self.clock.stamps[self.times]

    def by_time(self) -> Index:
        """Return the rows from the earliest to the latest."""
        return np.argsort(self.moments(), kind="stable")

    def order(self, rng: np.random.Generator) -> Index:
        """Return the rows so that any first part is a fair sample: the latest, or one with every class in its share."""
        if self.is_forward:
            return self.by_time()[::-1]
        if self.has_queries and self.groups is not None:
            return np.argsort(rng.permutation(self.groups.max() + 1)[self.groups], kind="stable")
        shuffled = rng.permutation(self.n_rows)
        if self.classes is None:
            return shuffled
        codes = self.classes[shuffled]
        counts = np.bincount(codes)
        rank = np.empty(self.n_rows)
        rank[np.argsort(codes, kind="stable")] = np.arange(self.n_rows) - np.repeat(counts.cumsum() - counts, counts)
        # A small class that can spare a row comes at once, so that even a small sample has it.
        turn = np.where((rank == 0) & (counts[codes] > 3), 0, (rank + 0.5) / counts[codes])
        return shuffled[np.argsort(turn, kind="stable")]


@dataclass(frozen=True)
class Dataset:
    """Data with what its splitting depends on.

    Attributes
    ----------
    index : ndarray or None
        The rows' positions, if they were taken from others.
    origin : str or None
        Where the test rows, or the folds of the rows to search on, are from, if a user's own splitter decided that.
    rows_to_stop_by : callable or None
        Yields the ways in which such a splitter sets a share of some of these rows aside.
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
        params = Data(np.arange(len(self.data)), fit_params=self.split_params).take(index).fit_params
        data = self.data.take(index, train if self.pairwise else None)
        return Dataset(data, self.layout.take(index), params, self.pairwise, index)


def read_layout(X: Any, n_rows: int, y: Any, groups: Any, time: Any, models: Sequence[Any], events: Any) -> Layout:
    """Find the layout of a data set, and refuse ids, labels or times that are missing."""
    clock, times = read_times(X, time)
    layout = Layout(n_rows, times=times, clock=clock, is_forward=clock is not None)
    if groups is not None:
        layout = replace(layout, groups=_complete_codes("groups", groups)[1])
    kinds = {get_tags(model).estimator_type for model in models if hasattr(model, "__sklearn_tags__")}
    has_labels = kinds & {"classifier", "outlier_detector"} and y is not None
    if has_labels and (_holds_classes(y) or (np.ndim(y) == 1 and np.asarray(y).dtype.hasobject)):
        labels, classes = _complete_codes("y", y)
        return replace(layout, classes=classes, labels=labels)
    return replace(layout, rare_labels=find_rare_labels(y, events))


def read_plain_layout(n_rows: int, y: Any, groups: Any, task: str | None) -> Layout:
    """Find the layout as scikit-learn sees it: without time, and refusing nothing. Missing ids are one group."""
    layout = Layout(n_rows, groups=None if groups is None else _codes("groups", groups)[1])
    with suppress(ValueError):  # the splitter or the model may yet know what to do with this y
        if task == "classifier" and y is not None and _holds_classes(y):
            labels, classes = _codes("y", y)
            layout = replace(layout, classes=classes, labels=labels)
    return layout


def _holds_classes(y: Any) -> bool:
    try:
        return type_of_target(y, "y") in ("binary", "multiclass")
    except TypeError:  # labels that can't be sorted, such as text mixed with -1
        return True


def _complete_codes(name: str, values: Any) -> tuple[NDArray[Any], Index]:
    distinct, codes = _codes(name, values)
    if count := np.count_nonzero(codes == len(distinct)):
        raise ValueError(f"{name} has missing values in {count} rows: fill them in, or drop those rows.")
    return distinct, codes


def _codes(name: str, values: Any) -> tuple[NDArray[Any], Index]:
    """Return the distinct values, sorted if they can be, and each row's place among them. Missing ones come after."""
    # NumPy would turn a list's numbers and NaNs into text, and its tuples into columns.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    array = array.ravel() if array.size == len(array) else np.fromiter(map(tuple, array), dtype=object)
    try:
        codes, distinct = pd.factorize(array)
    except TypeError as error:
        raise ValueError(f"{name} must hold a number, a text, a date or a tuple for each row: {error}.") from None
    known = np.arange(len(distinct))
    if distinct.dtype.hasobject:
        known = known[[not (isinstance(one, tuple) and any(map(pd.isna, one))) for one in distinct]]
    with suppress(TypeError):  # mixed types stay in the order in which they appear
        known = known[np.argsort(distinct[known])]
    places = np.full(len(distinct) + 1, len(known))  # the last entry is for the code -1, which means missing
    places[known] = np.arange(len(known))
    return distinct[known], places[codes]
