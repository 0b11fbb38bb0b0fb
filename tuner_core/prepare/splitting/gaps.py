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

_CHECKED_SHARE = 1 / 3  # of the groups or time stamps that are on both sides, this many stay on the scored side


class Gap(NamedTuple):
    """What must lie between the training rows and later ones: a number of rows, and more than a span of time."""

    rows: int = 0
    span: Any = None

    def before(self, start: Any, rows: Index, layout: Layout) -> Index:
        """Return those of some rows that end this gap before the time `start`. The rows are in time order."""
        rows = rows[: max(len(rows) - self.rows, 0)]
        end = start if self.span is None else start - self.span
        return rows.compress(layout.moments()[rows] < end)

    def at_least(self, other: "Gap") -> "Gap":
        """Return a gap that keeps both this one and another."""
        spans = [span for span in (self.span, other.span) if span is not None]
        return Gap(max(self.rows, other.rows), max(spans, default=None))


def declared_gap(cv: CVOption, layout: Layout) -> Gap:
    """Return the `gap` of scikit-learn's forward splitter. A user's own class may mean anything by that name."""
    if not layout.is_forward or cv.seed is None or not cv.is_stock:
        return Gap()
    return _read_gap(getattr(cv.splitter, "gap", 0), layout)


def _read_gap(gap: Any, layout: Layout) -> Gap:
    """Return the gap for a whole number of rows, or for a duration."""
    is_duration = isinstance(gap, datetime.timedelta | np.timedelta64)  # NumPy's durations count as whole numbers too
    if not is_duration and is_count(gap, 0):
        return Gap(int(gap))
    span = pd.NaT
    if is_duration or (isinstance(gap, str) and any(map(str.isalpha, gap))):
        with suppress(ValueError):
            span = pd.Timedelta(gap)
    if not span >= pd.Timedelta(0):
        raise ValueError(f"gap must be a whole number of rows, or a duration such as '7D' or '12h', not {gap!r}.")
    if layout.clock is None or layout.clock.stamps.dtype.kind not in "Mm":
        raise ValueError(
            f"gap={gap!r} is a duration, so the rows need dates: name them with time= in tune or SearchCV, "
            "or give the gap as a number of rows."
        )
    return Gap(span=span.to_timedelta64())


def runs_forwards(splits: Splits, layout: Layout) -> bool:
    """Tell whether no fold trains on a later row than it validates on."""
    moments = layout.moments()
    return all(moments[train].max() <= moments[check].min() for train, check in splits)


def observed_gap(splits: Splits, layout: Layout) -> Gap:
    """Return the gap that all the forward ones among these folds keep, as a splitter may count it in any unit."""
    moments = layout.moments()
    ordered = np.sort(moments)
    ends, starts = np.array([(moments[train].max(), moments[check].min()) for train, check in splits]).T
    is_forward = ends <= starts
    if not is_forward.any():
        return Gap()
    ends = ends[is_forward]
    starts = starts[is_forward]
    first, last = np.searchsorted(ordered, ends, "right"), np.searchsorted(ordered, starts)
    n_between = int((last - first).min())
    if n_between <= 0:
        return Gap()
    return Gap(n_between, (starts - ordered[first]).min())


def pull_apart(train: Index, check: Index, codes: Index, seed: int | None) -> tuple[Index, Index]:
    """Give each code that is on both sides to one of them, and leave out its rows on the other.

    This is for groups that run through time, where no split of all the rows keeps both groups and times whole.
    """
    shared = np.random.default_rng(seed).permutation(np.intersect1d(codes[train], codes[check]))
    to_check, to_train = np.split(shared, [math.ceil(_CHECKED_SHARE * len(shared))])
    train, check = train[~np.isin(codes[train], to_check)], check[~np.isin(codes[check], to_train)]
    if not len(train) or not len(check):
        raise ValueError(
            "There are too few groups or time stamps to keep both apart: drop groups=, or pass time=False."
        )
    return train, check
