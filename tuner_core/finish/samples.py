"""The samples of the test rows on which a model is scored again, to see how much its score moves.

The spread comes from leaving rows out. A bootstrap's repeats would merge a ranker's queries, put rows at no distance
from each other, and bias every score that averages over small classes.

Rows are left out by the *block*, which is a set of rows that is independent of the others: a group, a stretch of time,
or else a single row. `SampleScores` lists the kinds of sample, and `interval.py` makes an interval of their scores.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.layout import Dataset, Layout
from tuner_core.worker.job import Job

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rescore = Callable[[Index, Index], float]  # It scores some rows of X against some rows of y, and gives NaN if it fails.

_N_DOUBLED = 4  # This many of the halvings are also scored with one half counted twice.
_N_RARE_CLASSES = 2  # Mistakes are simulated in this many of the smallest classes.
_N_MISTAKES = 3  # Each of those classes gets this many.
_FEWEST_TIME_BLOCKS = 5


@dataclass(frozen=True)
class SampleScores:
    """A model's scores on the samples. Subtract another model's to get the paired gain.

    Attributes
    ----------
    n_samples : int
        The `count` of the `Samples`. Two models can be compared only if it is the same.
    whole : float
        On all test rows.
    jackknife : ndarray
        Without each set of blocks in turn.
    halves : ndarray of shape (n_halvings, 2)
        On the two halves of each random halving of the blocks.
    doubled : ndarray of shape (n_doubled, 2)
        On all rows, with one half counted twice and then the other, for the first few halvings. It is empty unless
        the halvings are stratified.
    with_mistake : ndarray of shape (n_rare_classes, n_mistakes)
        On all rows, with one simulated mistake in a rare class.
    without_class : ndarray
        Without each rare class in turn.
    """

    n_samples: int
    whole: float
    jackknife: Floats
    halves: Floats
    doubled: Floats
    with_mistake: Floats
    without_class: Floats

    def __sub__(self, other: "SampleScores") -> "SampleScores":
        return SampleScores(
            n_samples=self.n_samples,
            whole=self.whole - other.whole,
            jackknife=self.jackknife - other.jackknife,
            halves=self.halves - other.halves,
            doubled=self.doubled - other.doubled,
            with_mistake=self.with_mistake - other.with_mistake,
            without_class=self.without_class - other.without_class,
        )


class _RawScores(NamedTuple):
    """The scores on some samples, and the size of each sample as a share of the test rows."""

    scores: Floats
    shares: Floats

    def for_all_rows(self, is_sum: bool) -> Floats:
        """Return the scores. Those that add up over rows are scaled to the size of the test set."""
        if is_sum:
            return self.scores / self.shares
        return self.scores


class Samples:
    """About `count` samples, which are the same for every model. Each keeps blocks whole and rows in order.

    Half of them are the jackknife's, and the others are the two halves of `count // 4` halvings.

    A mistake is simulated by giving one *case* of a rare class the features of other classes. A case is a block if
    every block has only one class, and otherwise a row.

    Attributes
    ----------
    first_half_shares : ndarray
        The share of the rows that is in the first half of each halving.
    rare_class_sizes : list of int
        The number of cases in each rare class. It is empty if the rows have no classes, or only one.
    lacks_classes : bool
        Whether the training rows have more classes than the test rows.
    cases_are_blocks : bool
        Whether a simulated mistake covers a whole block, or only one row of it.
    """

    def __init__(self, job: Job, task: str | None, test: Dataset, count: int) -> None:
        rng = np.random.default_rng(job.seed)
        self._count = count
        self._n_rows = test.layout.n_rows
        self._blocks = _block_of_each_row(test.layout)
        self.n_blocks = int(self._blocks.max()) + 1

        # If there are more blocks than the jackknife has samples, each sample leaves out a random set of them.
        set_of_each_block = rng.permutation(self.n_blocks) % (count // 2)
        self._jackknife_sets = set_of_each_block[self._blocks]

        strata = _strata(test.layout)
        self._first_halves = [self._draw_half(strata, rng) for _ in range(count // 4)]
        self._n_doubled = 0 if strata is None else _N_DOUBLED
        self.first_half_shares = np.mean(self._first_halves, axis=1)

        self._classes = _class_of_each_row(task, test)
        n_classes = int(self._classes.max()) + 1
        self.lacks_classes = _is_labelled(task, test) and n_classes < _count_classes(job)
        block_class_pairs = np.unique(self._blocks * n_classes + self._classes)  # Each pair gets a number of its own.
        self.cases_are_blocks = len(block_class_pairs) == self.n_blocks
        self._cases = self._blocks if self.cases_are_blocks else np.arange(self._n_rows)

        class_sizes = self._count_cases_by_class()
        n_rare = _N_RARE_CLASSES if n_classes > 1 else 0
        self._rare_classes = np.argsort(class_sizes, kind="stable")[:n_rare]
        self.rare_class_sizes: list[int] = class_sizes[self._rare_classes].tolist()
        mistaken_classes = self._rare_classes.repeat(_N_MISTAKES).tolist()
        self._mistakes = [self._draw_mistake(rare_class, rng) for rare_class in mistaken_classes]

    def score(self, rescore: Rescore, whole: float) -> SampleScores:
        """Return the scores on every sample, given the score on all rows."""
        jackknife = self._score_rows(rescore, self._jackknife_rows())
        halves = self._score_rows(rescore, self._half_rows())
        doubled = self._score_rows(rescore, self._doubled_rows())
        without_class = self._score_rows(rescore, self._rows_without_rare_class())

        # If the halves add up to the whole, the score is a sum over rows, as KMeans's is.
        sums_of_halves = halves.scores.reshape(-1, 2).sum(axis=1)
        is_sum = np.allclose(sums_of_halves, whole, rtol=1e-4, atol=0)

        with_mistake = [rescore(X_rows, np.arange(self._n_rows)) for X_rows in self._mistakes]
        return SampleScores(
            n_samples=self._count,
            whole=whole,
            jackknife=jackknife.for_all_rows(is_sum),
            halves=halves.for_all_rows(is_sum).reshape(-1, 2),
            doubled=doubled.for_all_rows(is_sum).reshape(-1, 2),
            with_mistake=np.reshape(with_mistake, (-1, _N_MISTAKES)),
            without_class=without_class.for_all_rows(is_sum),
        )

    def unscored(self, whole: float) -> SampleScores:
        """Return the scores of a model that can't be scored again: NaN on every sample."""
        return self.score(lambda X_rows, y_rows: math.nan, whole)

    def _draw_half(self, strata: Index | None, rng: np.random.Generator) -> Mask:
        """Return which rows are in a random half of the blocks. With `strata`, each block is one row."""
        order = rng.permutation(self.n_blocks)
        if strata is not None:
            # Once the rows are sorted by class, taking every second row takes half of each class.
            class_ranks = rng.permutation(strata.max() + 1)
            by_class = np.argsort(class_ranks[strata[order]], kind="stable")
            order = order[by_class]
        is_chosen = np.zeros(self.n_blocks, bool)
        is_chosen[order[::2]] = True
        return is_chosen[self._blocks]

    def _count_cases_by_class(self) -> Index:
        _, first_row_of_each_case = np.unique(self._cases, return_index=True)
        return np.bincount(self._classes[first_row_of_each_case])

    def _draw_mistake(self, rare_class: int, rng: np.random.Generator) -> Index:
        """Return the row numbers of X, with one case of a rare class replaced by rows of other classes."""
        is_in_class = self._classes == rare_class
        case = rng.choice(self._cases[is_in_class])
        is_in_case = self._cases == case
        rows = np.arange(self._n_rows)
        rows[is_in_case] = rng.choice(rows[~is_in_class], is_in_case.sum())
        return rows

    def _jackknife_rows(self) -> Iterator[Index]:
        for left_out in range(self._jackknife_sets.max() + 1):
            yield np.flatnonzero(self._jackknife_sets != left_out)

    def _half_rows(self) -> Iterator[Index]:
        for is_in_first in self._first_halves:
            yield np.flatnonzero(is_in_first)
            yield np.flatnonzero(~is_in_first)

    def _doubled_rows(self) -> Iterator[Index]:
        rows = np.arange(self._n_rows)
        for is_in_first in self._first_halves[: self._n_doubled]:
            yield rows.repeat(np.where(is_in_first, 2, 1))
            yield rows.repeat(np.where(is_in_first, 1, 2))

    def _rows_without_rare_class(self) -> Iterator[Index]:
        for rare_class in self._rare_classes:
            yield np.flatnonzero(self._classes != rare_class)

    def _score_rows(self, rescore: Rescore, samples: Iterable[Index]) -> _RawScores:
        scores = []
        shares = []
        for rows in samples:
            scores.append(rescore(rows, rows))
            shares.append(len(rows) / self._n_rows)
        return _RawScores(np.array(scores, float), np.array(shares, float))


def _block_of_each_row(layout: Layout) -> Index:
    """Return each row's block, counted from 0."""
    if layout.groups is not None:
        return _codes(layout.groups)
    if layout.times is None:
        return np.arange(layout.n_rows)

    stamps = _codes(layout.times)
    n_stamps = stamps.max() + 1
    # Few, long blocks hold more of the correlation between neighbours, so their number grows only as the cube root.
    n_blocks = max(_FEWEST_TIME_BLOCKS, round(math.cbrt(n_stamps)))
    n_blocks = min(n_stamps, n_blocks)
    blocks: Index = stamps * n_blocks // n_stamps
    return blocks


def _strata(layout: Layout) -> Index | None:
    """Return the classes by which to stratify the halves, or None.

    The halves are stratified if the hold-out was, so that their scores are biased in the same way as the test score.
    """
    if layout.groups is None and layout.times is None:
        return layout.classes
    return None


def _is_labelled(task: str | None, test: Dataset) -> bool:
    return task == "classifier" and np.ndim(test.data.y) == 1


def _count_classes(job: Job) -> int:
    """Return the number of classes in the rows that were searched on."""
    return len(pd.unique(np.ravel(job.data.y)))


def _class_of_each_row(task: str | None, test: Dataset) -> Index:
    """Return each row's class, counted from 0. Rows without labels are all of one class."""
    if test.layout.classes is not None:
        return _codes(test.layout.classes)
    if _is_labelled(task, test):
        return _codes(test.data.y)
    return np.zeros(test.layout.n_rows, np.intp)


def _codes(values: Index) -> Index:
    """Return each value's place among the distinct values, once they are sorted."""
    _, codes = np.unique(values, return_inverse=True)
    return codes
