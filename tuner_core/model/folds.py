"""The splits of a search, and the subsamples of their training rows.

A scheduler may fit on a fraction of the training rows. The rows are put in one order for the whole search, and a
subsample takes the first of them. So a larger subsample holds every smaller one.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuner_core.model.rows import Index

Splits = list[tuple[Index, Index]]

_ROWS_PER_CLASS = 5  # A subsample takes at least this many of each class, if there are that many.


class FoldShape(NamedTuple):
    """The number of training rows in the largest fold, and whether groups or time tie rows together."""

    n_rows: int
    has_ties: bool


@dataclass(frozen=True)
class Folds:
    """The splits, and the order in which rows join a subsample.

    Attributes
    ----------
    splits : list of (ndarray, ndarray)
        Training and validation rows.
    subsample_rank : ndarray
        Each row's place in the order in which rows join a subsample. The lowest come first.
    classes : ndarray or None
        Each row's class code, if subsamples are stratified.
    stops : list of (ndarray, ndarray) or None
        For models that stop early: each split's training rows, divided into those to fit on and those to stop by.
        One more pair divides all rows.
    shape : FoldShape or None
        The facts that decide whether a model needs `stops`. None leaves early stopping and the refit to the model.
    queries : ndarray or None
        For a ranker, each row's group, which no subsample divides.
    """

    splits: Splits
    subsample_rank: Index
    classes: Index | None
    stops: Splits | None = None
    shape: FoldShape | None = None
    queries: Index | None = None

    def __len__(self) -> int:
        return len(self.splits)

    def train(self, split: int, fraction: float, stops: bool = False) -> Index:
        """Return a fraction of a split's training rows, in the order that the split has them.

        With `stops=True`, any rows that are set aside for early stopping are left out.
        """
        if stops and self.stops:
            rows, _ = self.stops[split]
        else:
            rows, _ = self.splits[split]
        if fraction == 1:
            return rows

        count = math.ceil(fraction * len(rows))
        if self.queries is not None:
            return self.whole_queries(rows, count)
        order = self._joining_order(rows)
        if self.classes is None:
            places = order[:count]
        else:
            places = _first_of_each_class(order, self.classes[rows][order], fraction)
        return rows[np.sort(places)]

    def whole_queries(self, rows: Index, count: int) -> Index:
        """Return the `count` rows that join a subsample first, and all other rows of their queries."""
        assert self.queries is not None
        order = self._joining_order(rows)
        first_rows = rows[order[:count]]
        is_kept = np.isin(self.queries[rows], self.queries[first_rows])
        return rows[is_kept]

    def _joining_order(self, rows: Index) -> Index:
        """Return the places within `rows`, in the order in which they join a subsample."""
        return np.argsort(self.subsample_rank[rows], kind="stable")


def _first_of_each_class(places: Index, classes: Index, fraction: float) -> Index:
    """Return the first `fraction` of each class's places. `classes` has the class of each place."""
    kept = []
    for code in np.unique(classes):
        stratum = places[classes == code]
        count = max(_ROWS_PER_CLASS, round(fraction * len(stratum)))
        kept.append(stratum[:count])
    return np.concatenate(kept)
