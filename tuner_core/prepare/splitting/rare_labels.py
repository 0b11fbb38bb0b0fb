"""Spread the rare labels of a target with several columns, or rare events, over the test rows and the folds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from tuner_core.model.rows import Index

Marks = NDArray[np.bool_]  # a row for each row, and a column for each rare label

_RARE_ROWS = 50  # with more rows than this, shuffling all but surely brings a label to each of five folds
_RARE_SHARE = 0.2
_MOST_LABELS = 200  # which bounds the memory
_MOST_VALUES = 10  # a column with more holds measurements


def find_rare_labels(y: Any, events: Any = None) -> Marks | None:
    """Return which rows have each rare label or event, or None if there is none."""
    labels = []
    for column in _columns(y) if events is None else [events]:
        codes, values = pd.factorize(column)
        if len(values) > _MOST_VALUES:
            continue
        counts = np.bincount(codes[codes >= 0])
        is_rare = counts <= min(_RARE_ROWS, _RARE_SHARE * len(column))
        labels += [np.flatnonzero(codes == code) for code in np.flatnonzero(is_rare & (counts > 1))]
    if not labels:
        return None
    rarest = sorted(labels, key=len)[:_MOST_LABELS]
    marks = np.zeros((len(codes), len(rarest)), dtype=bool)
    for place, rows in enumerate(rarest):
        marks[rows, place] = True
    return marks


def _columns(y: Any) -> Iterator[Any]:
    """Yield the columns of a table, or the fields of a record array, as survival libraries have them."""
    if sparse.issparse(y):
        by_column = sparse.csc_array(y)
        yield from (by_column[:, [place]].toarray().ravel() for place in range(y.shape[1]))
    elif getattr(getattr(y, "dtype", None), "names", None):
        yield from (np.array(y[name]) for name in y.dtype.names if y[name].ndim == 1)
    elif len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1:
        yield from np.asarray(y).T


def deal(marks: Marks, groups: Index | None, shares: Sequence[float], rng: np.random.Generator) -> Index:
    """Return each row's part, with groups whole, so that every part has about its share of each label and of the rows.

    This is Sechidis's iterative stratification: the rarest label goes first, to the parts that lack it most.
    """
    units = np.arange(len(marks)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(units)
    counts = np.zeros((len(sizes), marks.shape[1]), dtype=np.int32)
    np.add.at(counts, units, marks)
    portions = np.asarray(shares, dtype=float)
    held = np.zeros((len(portions), marks.shape[1]))
    filled = np.zeros(len(portions))
    parts = np.full(len(sizes), -1)
    order = rng.permutation(len(sizes))

    for label in np.argsort(counts.sum(axis=0), kind="stable"):
        for unit in order[(counts[order, label] > 0) & (parts[order] < 0)]:
            # Of the parts with room, the one that lacks the label most, and then the larger, which is for training.
            is_full = filled + sizes[unit] / 2 > portions * len(marks)
            part = np.lexsort((filled / portions, -portions, held[:, label] / portions, is_full))[0]
            parts[unit] = part
            held[part] += counts[unit]
            filled[part] += sizes[unit]

    # The other units fill the room that is left, in their shuffled order.
    rest = order[parts[order] < 0]
    room = (portions * len(marks) - filled).clip(min=0)
    middles = np.cumsum(sizes[rest]) - sizes[rest] / 2
    ends = np.cumsum(room) * sizes[rest].sum() / (room.sum() or 1)
    parts[rest] = np.searchsorted(ends, middles).clip(max=len(portions) - 1)
    return parts[units]
