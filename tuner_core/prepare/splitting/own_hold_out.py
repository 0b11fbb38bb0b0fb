"""Set rows aside by the last splits of a user's own splitter: the test rows, and those that boosters stop by.

Only the splitter knows what it keeps apart. So the rows set aside are rows that it validates on, and the model gets
only rows that it trains on against all of them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tuner_core.basics.values import is_count
from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, runs_forwards
from tuner_core.prepare.splitting.hold_out import count_test_rows, hold_out
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.prepare.splitting.own_splitters import NO_HOLD_OUT, OwnSplitter, splits_within

_LEAST_TO_FIT = 1 / 3  # of a fold's training rows
_LEAST_TO_STOP = 0.05


class HoldOut(NamedTuple):
    """The rows to search on and the test rows, as positions in X.

    Attributes
    ----------
    origin : str or None
        Where the test rows are from, for the summary. None if they were drawn as for any other `cv`.
    """

    kept: Index
    held: Index
    origin: str | None


def hold_out_last(splits: Splits, layout: Layout, test_size: float, cv: CVOption) -> HoldOut:
    """Hold out the validation rows of the last splits, given the splits of all rows."""
    if count_test_rows(test_size, layout.n_rows) >= layout.n_rows:
        raise ValueError(f"test_size={test_size} leaves 0 of {layout.n_rows} rows to search on.")
    splits = _latest_last(keeping_apart(splits, layout), layout)
    if not splits:
        # It keeps no rows apart, as when a clustering is scored on its own rows, so any test rows will do.
        kept, held = hold_out(layout, test_size, Gap(), cv)
        return HoldOut(kept, held, None)

    kept, held, n_taken = _take_last(splits, layout.n_rows, test_size)
    if len(kept) < 2:
        raise ValueError(
            f"The last split of cv={cv} gives the test rows, and leaves {len(kept)} rows to search on. {NO_HOLD_OUT}"
        )
    origin = f"the last split of {cv}" if n_taken == 1 else f"the last {n_taken:,} splits of {cv}"
    if layout.has_named_time and not runs_in_order(kept, held, layout):
        kept, held = _cut_in_time(kept, held, layout, test_size, cv)
        origin = f"the latest rows in {origin}"
    return HoldOut(kept, held, origin)


def rows_to_stop_by(
    splitter: OwnSplitter, searched: Index, train: Index, share: float
) -> Iterator[tuple[Index, Index]]:
    """Yield ways to divide a fold's training rows into those to fit on and those to stop by, the best first.

    `searched` are positions in X, `train` are positions among those, and the results are positions in `train`.
    """
    part = searched[train]
    layout = splitter.rows.layout
    # Its split of these rows sets fewer aside than another of its folds would.
    for source in (splitter.split_part(splitter.rows, part), splitter.splits):
        splits = splits_within(source, part, layout.n_rows)
        splits = _latest_last(splits, layout.take(part))
        for end in range(len(splits), 0, -1):
            kept, aside, _ = _take_last(splits[:end], len(part), share)
            if len(kept) >= _LEAST_TO_FIT * len(part) and len(aside) >= _LEAST_TO_STOP * len(part):
                yield kept, aside


def keeping_apart(splits: Splits, layout: Layout) -> Splits:
    """Return the splits that don't train on every row."""
    return [(train, check) for train, check in splits if not np.bincount(train, minlength=layout.n_rows).all()]


def runs_in_order(kept: Index, held: Index, layout: Layout) -> bool:
    """Tell whether every test row is later than every row to search on."""
    moments = layout.moments()
    return bool(moments[kept].max() < moments[held].min())


def _latest_last(splits: Splits, layout: Layout) -> Splits:
    """Put forward splits in time order, since a splitter that walks back from the end gives its latest first."""
    if runs_forwards(splits, layout):
        moments = layout.moments()
        return sorted(splits, key=lambda split: moments[split[1]].max())
    # Where only the splitter knows the time, its earliest split is one that trains on nothing that is validated.
    validated = np.concatenate([check for _, check in splits])
    first_train, _ = splits[0]
    last_train, _ = splits[-1]
    walks_back = np.isin(first_train, validated).any() and not np.isin(last_train, validated).any()
    return splits[::-1] if walks_back else splits


def _take_last(splits: Splits, n_rows: int, test_size: float) -> tuple[Index, Index, int]:
    """Take splits from the end while each comes nearer to `test_size`. Return both sides, and the number taken."""
    kept = np.arange(n_rows)
    held = np.empty(0, np.intp)
    best_miss = math.inf
    n_taken = 0
    for train, check in reversed(splits):
        more_held = np.union1d(held, check)
        fewer_kept = np.setdiff1d(np.intersect1d(kept, train), more_held)

        # A share is of the rows in use, or the test rows would eat up a sliding window.
        n_used = len(fewer_kept) + len(more_held)
        n_wanted = test_size if is_count(test_size) else test_size * n_used
        miss = abs(len(more_held) - n_wanted)
        starves_search = len(fewer_kept) < len(more_held) or n_taken >= len(splits) // 2
        if n_taken and (miss >= best_miss or starves_search):
            break
        kept = fewer_kept
        held = more_held
        best_miss = miss
        n_taken += 1
    return kept, held, n_taken


def _cut_in_time(kept: Index, held: Index, layout: Layout, test_size: float, cv: CVOption) -> tuple[Index, Index]:
    """Keep the test rows that are among the latest of X, and the rows to search on that come before those."""
    moments = layout.moments()
    n_latest = count_test_rows(test_size, layout.n_rows)
    start = np.sort(moments)[-n_latest]
    held = held[moments[held] >= start]
    if len(held):
        kept = kept[moments[kept] < moments[held].min()]
    if not len(held) or len(kept) < 2:
        raise ValueError(
            f"time= needs test rows that follow the rows to search on, but the last split of cv={cv} has none. "
            "Have it end with a split that validates on the latest rows, bring your own with test=(X_test, y_test), "
            "or pass time=False."
        )
    return kept, held
