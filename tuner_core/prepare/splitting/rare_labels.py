"""Spread the rare labels of a target with several columns, or rare events, over the test rows and the folds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from tuner_core.model.rows import Index

LabelMask = NDArray[np.bool_]  # It has a row for each row of y, and a column for each rare label.

_RARE_ROWS = 50  # With more rows than this, shuffling all but surely brings a label to each of five folds.
_RARE_SHARE = 0.2
_MOST_LABELS = 200  # This bounds the memory.
_MOST_VALUES = 10  # A column with more distinct values holds measurements, not labels.
_UNPLACED = -1


def find_rare_labels(y: Any, events: Any = None) -> LabelMask | None:
    """Return which rows have each rare label or event, or None if there is none.

    `events` is given for a survival model, and says whether each row's event was seen. It is then used in place of y.
    """
    columns = _columns(y) if events is None else [events]
    rows_by_label = []
    for column in columns:
        n_rows = len(column)
        rows_by_label += _rows_of_rare_values(column)
    if not rows_by_label:
        return None

    rarest = sorted(rows_by_label, key=len)[:_MOST_LABELS]
    mask = np.zeros((n_rows, len(rarest)), dtype=bool)
    for label, rows in enumerate(rarest):
        mask[rows, label] = True
    return mask


def _rows_of_rare_values(column: Any) -> list[Index]:
    """Return the rows of each rare value in a column. A value with only one row can't be spread, and is left out."""
    codes, values = pd.factorize(column)
    if len(values) > _MOST_VALUES:
        return []
    counts = np.bincount(codes[codes >= 0])  # A missing value has the code -1.
    most_rows = min(_RARE_ROWS, _RARE_SHARE * len(column))
    is_rare = (counts > 1) & (counts <= most_rows)
    return [np.flatnonzero(codes == code) for code in np.flatnonzero(is_rare)]


def _columns(y: Any) -> Iterator[Any]:
    """Yield the columns of a table, or the fields of a record array, as survival libraries have them."""
    dtype = getattr(y, "dtype", None)
    field_names = getattr(dtype, "names", None)
    shape = getattr(y, "shape", ())

    if sparse.issparse(y):
        by_column = sparse.csc_array(y)
        for index in range(y.shape[1]):
            yield by_column[:, [index]].toarray().ravel()
    elif field_names:
        for name in field_names:
            if y[name].ndim == 1:
                yield np.array(y[name])
    elif len(shape) == 2 and y.shape[1] > 1:
        yield from np.asarray(y).T


def stratify(mask: LabelMask, groups: Index | None, shares: Sequence[float], rng: np.random.Generator) -> Index:
    """Divide rows into subsets with the given shares of each label and of the rows. Return each row's subset.

    This is Sechidis's iterative stratification: the rarest label goes first, to the subsets that lack it most.
    What is placed is a cluster, which is a whole group, or a single row if there are no groups.
    """
    if groups is None:
        clusters = np.arange(len(mask))
    else:
        _, clusters = np.unique(groups, return_inverse=True)
    cluster_sizes = np.bincount(clusters)
    cluster_labels = np.zeros((len(cluster_sizes), mask.shape[1]), dtype=np.int32)
    np.add.at(cluster_labels, clusters, mask)

    wanted_shares = np.asarray(shares, dtype=float)
    wanted_sizes = wanted_shares * len(mask)
    order = rng.permutation(len(cluster_sizes))
    subsets, subset_sizes = _place_labelled(order, cluster_sizes, cluster_labels, wanted_shares, wanted_sizes)

    unplaced = order[subsets[order] == _UNPLACED]
    room = (wanted_sizes - subset_sizes).clip(min=0)
    subsets[unplaced] = _fill_room(cluster_sizes[unplaced], room)
    return subsets[clusters]


def _place_labelled(
    order: Index, cluster_sizes: Index, cluster_labels: NDArray[Any], shares: NDArray[Any], wanted_sizes: NDArray[Any]
) -> tuple[Index, NDArray[Any]]:
    """Place the clusters that have a rare label. Return each cluster's subset, and the rows that each subset has got.

    `cluster_labels` counts the rows of each label in each cluster.
    """
    subsets = np.full(len(cluster_sizes), _UNPLACED)
    subset_sizes = np.zeros(len(shares))
    subset_labels = np.zeros((len(shares), cluster_labels.shape[1]))

    rarest_first = np.argsort(cluster_labels.sum(axis=0), kind="stable")
    for label in rarest_first:
        has_label = cluster_labels[order, label] > 0
        is_unplaced = subsets[order] == _UNPLACED
        for cluster in order[has_label & is_unplaced]:
            is_full = subset_sizes + cluster_sizes[cluster] / 2 > wanted_sizes
            label_fill = subset_labels[:, label] / shares
            row_fill = subset_sizes / shares
            # The last key counts most. Of the subsets with room, this takes the one that lacks the label most. A tie
            # goes to the larger share, such as the training side of a hold-out, and then to the emptier subset.
            subset = np.lexsort((row_fill, -shares, label_fill, is_full))[0]

            subsets[cluster] = subset
            subset_labels[subset] += cluster_labels[cluster]
            subset_sizes[subset] += cluster_sizes[cluster]
    return subsets, subset_sizes


def _fill_room(cluster_sizes: Index, room: NDArray[Any]) -> Index:
    """Return a subset for each of some clusters, in proportion to the room that the subsets have left.

    The clusters are laid end to end, and that line is cut into a stretch for each subset. A cluster goes to the one in
    which its middle lies.
    """
    middles = np.cumsum(cluster_sizes) - cluster_sizes / 2
    total_room = room.sum() or 1
    stretch_ends = np.cumsum(room) * cluster_sizes.sum() / total_room
    subsets: Index = np.searchsorted(stretch_ends, middles).clip(max=len(room) - 1)
    return subsets
