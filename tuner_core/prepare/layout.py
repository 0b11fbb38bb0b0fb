"""What ties rows together: their groups, their times and their classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import type_of_target

from tuner_core.model.rows import Index


@dataclass(frozen=True)
class Layout:
    """Codes for each row. Groups outrank times, which outrank classes.

    Attributes
    ----------
    times : ndarray or None
        Rising with time, and equal for equal time stamps.
    labels : ndarray or None
        The class that each code stands for.
    """

    n_rows: int
    groups: Index | None = None
    times: Index | None = None
    classes: Index | None = None
    labels: NDArray[Any] | None = None

    def take(self, rows: Index) -> "Layout":
        """Return the layout of some rows."""
        codes = {name: getattr(self, name) for name in ("groups", "times", "classes")}
        return replace(self, n_rows=len(rows), **{name: one[rows] for name, one in codes.items() if one is not None})

    def in_time(self) -> "Layout":
        """Return the layout with the rows' order as their time, unless they have time stamps."""
        return self if self.times is not None else replace(self, times=np.arange(self.n_rows))

    def order(self, rng: np.random.Generator) -> Index:
        """Return the rows so that any first part is a fair sample: the latest, or one with every class in its share."""
        if self.times is not None:
            return np.argsort(self.times, kind="stable")[::-1]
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


def read_layout(X: Any, n_rows: int, y: Any, groups: Any, task: str | None) -> Layout:
    """Find the layout of a data set."""
    layout = Layout(n_rows, times=time_codes(X))
    if groups is not None:
        layout = replace(layout, groups=_codes("groups", groups)[1])
    if task == "classifier" and y is not None and type_of_target(y, "y") in ("binary", "multiclass"):
        labels, classes = _codes("y", y)
        layout = replace(layout, classes=classes, labels=labels)
    return layout


def time_codes(X: Any) -> Index | None:
    """Return each row's place in time, if X has a pandas index of dates or periods."""
    index: Any = getattr(X, "index", None)
    if type(index).__name__ not in ("DatetimeIndex", "PeriodIndex"):
        return None
    if index.hasnans:
        raise ValueError("The time index of X has missing values: drop those rows, or reset the index.")
    return _codes("The time index", index.asi8)[1]


def _codes(name: str, values: Any) -> tuple[NDArray[Any], Index]:
    array = np.asarray(values)
    if array.size != len(array):
        raise ValueError(f"{name} must hold one value per row, not the shape {array.shape}.")
    try:
        return np.unique(array.ravel(), return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} has missing values or mixes types: fill them in, or drop those rows.") from None
