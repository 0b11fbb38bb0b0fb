"""Leave rows out between the two sides of a split, so that no time or group is on both."""

import datetime
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tuner_core.basics.values import is_count
from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.layout import Layout

_SCORED_SHARE = 1 / 3  # Of the groups or time stamps that are on both sides, this share stays on the scored side.


class Gap(NamedTuple):
    """What must lie between the training rows and later ones: a number of rows, and more than a span of time."""

    rows: int = 0
    span: Any = None

    def before(self, start: Any, rows: Index, layout: Layout) -> Index:
        """Return `rows`, which are in time order, without those that lie within this gap of the time `start`."""
        n_left = max(len(rows) - self.rows, 0)
        rows = rows[:n_left]
        end = start if self.span is None else start - self.span
        return rows.compress(layout.row_times()[rows] < end)

    def at_least(self, other: "Gap") -> "Gap":
        """Return a gap that keeps both this one and another."""
        spans = [span for span in (self.span, other.span) if span is not None]
        return Gap(max(self.rows, other.rows), max(spans, default=None))


def declared_gap(cv: CVOption, layout: Layout) -> Gap:
    """Return the `gap` of scikit-learn's forward splitter. A user's own class may mean anything by that name."""
    if not layout.is_forward or cv.follows_scikit_learn or not cv.is_stock:
        return Gap()
    return _read_gap(getattr(cv.splitter, "gap", 0), layout)


def _read_gap(gap: Any, layout: Layout) -> Gap:
    """Return the gap for a whole number of rows, or for a duration."""
    is_duration = isinstance(gap, datetime.timedelta | np.timedelta64)
    if not is_duration and is_count(gap, 0):  # NumPy's durations count as whole numbers too.
        return Gap(int(gap))

    span = pd.NaT
    names_a_unit = isinstance(gap, str) and any(map(str.isalpha, gap))  # pandas would read "7" as nanoseconds.
    if is_duration or names_a_unit:
        with suppress(ValueError):
            span = pd.Timedelta(gap)
    if span is pd.NaT or span < pd.Timedelta(0):
        raise ValueError(f"gap must be a whole number of rows, or a duration such as '7D' or '12h', not {gap!r}.")

    if layout.time_source is None or layout.time_source.stamps.dtype.kind not in "Mm":  # Those are dates and durations.
        raise ValueError(
            f"gap={gap!r} is a duration, so the rows need dates: name them with time= in tune or SearchCV, "
            "or give the gap as a number of rows."
        )
    return Gap(span=span.to_timedelta64())


def runs_forwards(splits: Splits, layout: Layout) -> bool:
    """Tell whether no fold trains on a later row than it validates on."""
    times = layout.row_times()
    return all(times[train].max() <= times[validation].min() for train, validation in splits)


def observed_gap(splits: Splits, layout: Layout) -> Gap:
    """Return the gap that is kept by all those folds that train only on earlier rows than they validate on.

    A splitter may count its gap in any unit, so this has both the fewest rows and the shortest time that it leaves out.
    """
    times = layout.row_times()
    train_ends = np.array([times[train].max() for train, _ in splits])
    validation_starts = np.array([times[validation].min() for _, validation in splits])
    is_forward = train_ends <= validation_starts
    if not is_forward.any():
        return Gap()
    train_ends = train_ends[is_forward]
    validation_starts = validation_starts[is_forward]

    ordered = np.sort(times)
    first_left_out = np.searchsorted(ordered, train_ends, side="right")
    first_validated = np.searchsorted(ordered, validation_starts)
    n_between = int((first_validated - first_left_out).min())
    if n_between <= 0:
        return Gap()
    # The span is measured from the first row that is left out, because `Gap.before` keeps only earlier times than that.
    spans = validation_starts - ordered[first_left_out]
    return Gap(n_between, spans.min())


def pull_apart(train: Index, validation: Index, codes: Index, seed: int | None) -> tuple[Index, Index]:
    """Give each group or time stamp that is on both sides to one of them, and leave out its rows on the other.

    `codes` has each row's group or time stamp. This is for groups that run through time, where no split of all the
    rows keeps both groups and times whole.
    """
    shared = np.intersect1d(codes[train], codes[validation])
    shared = np.random.default_rng(seed).permutation(shared)
    n_scored = math.ceil(_SCORED_SHARE * len(shared))
    to_validation = shared[:n_scored]
    to_train = shared[n_scored:]

    train = train[~np.isin(codes[train], to_validation)]
    validation = validation[~np.isin(codes[validation], to_train)]
    if not len(train) or not len(validation):
        raise ValueError(
            "There are too few groups or time stamps to keep both apart: drop groups=, or pass time=False."
        )
    return train, validation
