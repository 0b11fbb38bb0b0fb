"""The samples of the test rows on which a model is scored again, to see how much its score moves.

The spread comes from leaving rows out. A bootstrap's repeats would merge a ranker's queries, put rows at no distance
from each other, and bias every score that averages over small classes.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.layout import Dataset, Layout
from tuner_core.worker.job import Job

Floats = NDArray[np.float64]
Rescore = Callable[[Index, Index], float]  # of the rows of X and the rows of y; NaN if it fails

_N_TILTED = 4
_N_RARE = 2  # classes in which mistakes are tried out
_N_MISTAKES = 3  # in each of them


@dataclass(frozen=True)
class Scores:
    """A model's scores on the samples. Subtract another model's to get the paired gain.

    Attributes
    ----------
    whole : float
        On all test rows.
    jackknife : ndarray
        Without each bundle of units in turn.
    halves : ndarray
        On the two halves of each random split.
    tilted : ndarray
        On all rows, with each half of the first few splits counted twice. Only for stratified rows.
    mistaken : ndarray
        For each rare class, with a few made-up mistakes in turn.
    without_class : ndarray
        Without each rare class.
    """

    whole: float
    jackknife: Floats
    halves: Floats
    tilted: Floats
    mistaken: Floats
    without_class: Floats

    def __sub__(self, other: "Scores") -> "Scores":
        return Scores(*(getattr(self, one.name) - getattr(other, one.name) for one in fields(self)))


class Samples:
    """About `count` samples, which are the same for every model. Each keeps units whole and rows in order.

    A unit is what is independent of the others: a group, a block of time, or else a row.

    Attributes
    ----------
    shares : ndarray
        The share of the rows that is in the first half of each split.
    rare_sizes : list of int
        The number of rows, or of one-class units, in each rare class.
    lacks_classes : bool
        Whether the training rows have more classes than the test rows.
    mistakes_are_units : bool
        Whether a made-up mistake covers a whole unit, or only one row of it.
    """

    def __init__(self, job: Job, task: str | None, test: Dataset, count: int) -> None:
        rng, layout = np.random.default_rng(job.seed), test.layout
        self._units = _units(layout)
        self.n_rows, self.n_units = layout.n_rows, int(self._units.max()) + 1
        self._bundles = (rng.permutation(self.n_units) % (count // 2))[self._units]
        # Halves are stratified if the hold-out was, so that they are biased in the same way.
        strata = layout.classes if layout.groups is None and layout.times is None else None
        self._splits = [self._split(strata, rng) for _ in range(count // 4)]
        self._n_tilted = 0 if strata is None else _N_TILTED
        self.shares = np.mean(self._splits, axis=1)

        self._classes = _classes(task, test)
        n_classes = int(self._classes.max()) + 1
        self.lacks_classes = _is_labelled(task, test) and n_classes < len(pd.unique(np.ravel(job.data.y)))
        self.mistakes_are_units = len(np.unique(self._units * n_classes + self._classes)) == self.n_units
        self._cases = self._units if self.mistakes_are_units else np.arange(self.n_rows)
        sizes = np.bincount(self._classes[np.unique(self._cases, return_index=True)[1]])
        self._rare = np.argsort(sizes, kind="stable")[: _N_RARE if n_classes > 1 else 0]
        self.rare_sizes: list[int] = sizes[self._rare].tolist()
        self._mistakes = [self._mistake(rare, rng) for rare in self._rare.repeat(_N_MISTAKES).tolist()]

    def _split(self, strata: Index | None, rng: np.random.Generator) -> NDArray[np.bool_]:
        order = rng.permutation(self.n_units)
        if strata is not None:
            order = order[np.argsort(rng.permutation(strata.max() + 1)[strata[order]], kind="stable")]
        first = np.zeros(self.n_units, bool)
        first[order[::2]] = True
        return first[self._units]

    def _mistake(self, rare: int, rng: np.random.Generator) -> Index:
        """Return the rows of X, with the features of other classes in place of those of one case."""
        rows, inside = np.arange(self.n_rows), self._classes == rare
        case = self._cases == rng.choice(self._cases[inside])
        rows[case] = rng.choice(rows[~inside], case.sum())
        return rows

    def score(self, rescore: Rescore, whole: float) -> Scores:
        """Return the scores on every sample, given the score on all rows."""

        def on(counts: Iterator[NDArray[Any]]) -> tuple[Floats, Floats]:
            samples = (np.arange(self.n_rows).repeat(count) for count in counts)
            scores, shares = np.reshape([(rescore(rows, rows), len(rows) / self.n_rows) for rows in samples], (-1, 2)).T
            return scores, shares

        parts = [
            on(self._bundles != bundle for bundle in range(self._bundles.max() + 1)),
            on(half for first in self._splits for half in (first, ~first)),
            on(1 + half for first in self._splits[: self._n_tilted] for half in (first, ~first)),
            on(self._classes != rare for rare in self._rare),
        ]
        # A score that adds up over rows, as KMeans's does, is scaled to the size of the test set.
        is_sum = np.allclose(parts[1][0].reshape(-1, 2).sum(axis=1), whole, rtol=1e-4, atol=0)
        jackknife, halves, tilted, without_class = (scores / shares if is_sum else scores for scores, shares in parts)
        mistaken = np.reshape([rescore(rows, np.arange(self.n_rows)) for rows in self._mistakes], (-1, _N_MISTAKES))
        return Scores(whole, jackknife, halves.reshape(-1, 2), tilted.reshape(-1, 2), mistaken, without_class)

    def unscored(self, whole: float) -> Scores:
        """Return the scores of a model that can't be scored again."""
        return self.score(lambda X_rows, y_rows: math.nan, whole)


def _units(layout: Layout) -> Index:
    if layout.groups is not None:
        return np.unique(layout.groups, return_inverse=True)[1]
    if layout.times is None:
        return np.arange(layout.n_rows)
    stamps = np.unique(layout.times, return_inverse=True)[1]
    # Few, long blocks hold more of the correlation between neighbours.
    n_blocks = min(stamps.max() + 1, max(5, round(math.cbrt(stamps.max() + 1))))
    return stamps * n_blocks // (stamps.max() + 1)  # type: ignore[no-any-return]


def _is_labelled(task: str | None, test: Dataset) -> bool:
    return task == "classifier" and np.ndim(test.data.y) == 1


def _classes(task: str | None, test: Dataset) -> Index:
    """Return each row's class, counted from 0. Rows without labels are all of one class."""
    if test.layout.classes is not None:
        return np.unique(test.layout.classes, return_inverse=True)[1]
    if _is_labelled(task, test):
        return np.unique(test.data.y, return_inverse=True)[1]
    return np.zeros(test.layout.n_rows, np.intp)
