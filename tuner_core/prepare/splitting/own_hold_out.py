"""Set rows aside by the last splits of a user's own splitter: the test rows, and those that boosters stop by.

Only the splitter knows what it keeps apart. So the rows set aside are rows that it validates on in its last few
splits, and the model gets only rows that all those splits train on. The splitter also divides the test rows into
blocks, which the test interval treats as groups.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tuner_core.basics.values import is_count
from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, runs_forwards
from tuner_core.prepare.splitting.hold_out import count_test_rows, hold_out
from tuner_core.prepare.splitting.layout import Dataset, Layout
from tuner_core.prepare.splitting.own_splitters import NO_HOLD_OUT, OwnSplitter, splits_within

# A model that stops early needs at least these shares of a fold's training rows.
_LEAST_TO_FIT = 1 / 3
_LEAST_TO_STOP = 0.05

_LARGEST_BLOCK = 0.3  # A block is divided again while it has more than this share of the test rows.
_MOST_DIVISIONS = 20
_MOST_BLOCKS = 8  # Short blocks of time would resemble their neighbours.


class HeldOutRows(NamedTuple):
    """The rows to search on and the test rows, as positions in X.

    Attributes
    ----------
    origin : str or None
        Where the test rows are from, for the summary. None if they were drawn as for any other `cv`.
    """

    kept: Index
    held: Index
    origin: str | None


def hold_out_last(splits: Splits, layout: Layout, test_size: float, cv: CVOption) -> HeldOutRows:
    """Hold out the validation rows of the last splits, given the splits of all rows."""
    if count_test_rows(test_size, layout.n_rows) >= layout.n_rows:
        raise ValueError(f"test_size={test_size} leaves 0 of {layout.n_rows} rows to search on.")
    splits = splits_with_unseen_rows(splits, layout)
    splits = _latest_last(splits, layout)
    if not splits:
        # The splitter keeps no rows apart, as when a clustering is scored on its own rows, so any test rows will do.
        no_gap = Gap()
        kept, held = hold_out(layout, test_size, no_gap, cv)
        return HeldOutRows(kept, held, origin=None)

    kept, held, n_taken = _take_last(splits, layout.n_rows, test_size)
    if len(kept) < 2:
        raise ValueError(
            f"The last split of cv={cv} gives the test rows, and leaves {len(kept)} rows to search on. {NO_HOLD_OUT}"
        )
    origin = f"the last split of {cv}" if n_taken == 1 else f"the last {n_taken:,} splits of {cv}"
    if layout.has_named_time and not runs_in_order(kept, held, layout):
        kept, held = _cut_in_time(kept, held, layout, test_size, cv)
        origin = f"the latest rows in {origin}"
    return HeldOutRows(kept, held, origin)


def rows_to_stop_by(
    splitter: OwnSplitter, searched: Index, train: Index, share: float
) -> Iterator[tuple[Index, Index]]:
    """Yield ways to divide a fold's training rows into those to fit on and those to stop by, the best first.

    `searched` are positions in X, `train` are positions among those, and the results are positions in `train`. About
    `share` of the rows should be set aside to stop by.
    """
    subset = searched[train]
    layout = splitter.dataset.layout
    least_kept = _LEAST_TO_FIT * len(subset)
    least_aside = _LEAST_TO_STOP * len(subset)

    # The splitter's splits of just these rows come first, as they set fewer aside than its splits of all rows would.
    splits_of_subset = splitter.split_subset(splitter.dataset, subset)
    for source in (splits_of_subset, splitter.splits):
        splits = splits_within(source, subset, layout.n_rows)
        splits = _latest_last(splits, layout.take(subset))
        for end in range(len(splits), 0, -1):
            kept, aside, _ = _take_last(splits[:end], len(subset), share)
            if len(kept) >= least_kept and len(aside) >= least_aside:
                yield kept, aside


def splits_with_unseen_rows(splits: Splits, layout: Layout) -> Splits:
    """Return the splits that don't train on every row."""
    with_unseen = []
    for train, validation in splits:
        uses_per_row = np.bincount(train, minlength=layout.n_rows)
        if not uses_per_row.all():
            with_unseen.append((train, validation))
    return with_unseen


def runs_in_order(kept: Index, held: Index, layout: Layout) -> bool:
    """Tell whether every test row is later than every row to search on."""
    times = layout.row_times()
    return bool(times[kept].max() < times[held].min())


def _latest_last(splits: Splits, layout: Layout) -> Splits:
    """Put forward splits in time order, since a splitter that walks back from the end gives its latest first."""
    if runs_forwards(splits, layout):  # This also holds if there are no splits.
        times = layout.row_times()

        def last_validated(split: tuple[Index, Index]) -> Any:
            _, validation = split
            return times[validation].max()

        return sorted(splits, key=last_validated)

    # Where only the splitter knows the time, its earliest split is one that trains on nothing that is validated.
    validated = np.concatenate([validation for _, validation in splits])
    first_train, _ = splits[0]
    last_train, _ = splits[-1]
    walks_back = np.isin(first_train, validated).any() and not np.isin(last_train, validated).any()
    return splits[::-1] if walks_back else splits


def _take_last(splits: Splits, n_rows: int, test_size: float) -> tuple[Index, Index, int]:
    """Hold out the validation rows of the last split, and of earlier ones while that comes nearer to `test_size`.

    Return the rows that are kept, the rows that are held out, and the number of splits taken.
    """
    kept = np.arange(n_rows)
    held = np.empty(0, np.intp)
    least_distance = math.inf
    n_taken = 0
    for train, validation in reversed(splits):
        more_held = np.union1d(held, validation)
        fewer_kept = np.setdiff1d(np.intersect1d(kept, train), more_held)

        # A share counts only the rows in use. A sliding window uses few, and a share of all rows could swallow it.
        n_used = len(fewer_kept) + len(more_held)
        n_wanted = test_size if is_count(test_size) else test_size * n_used
        distance = abs(len(more_held) - n_wanted)
        leaves_too_little = len(fewer_kept) < len(more_held) or n_taken >= len(splits) // 2
        if n_taken > 0 and (distance >= least_distance or leaves_too_little):
            break
        kept = fewer_kept
        held = more_held
        least_distance = distance
        n_taken += 1
    return kept, held, n_taken


def _cut_in_time(kept: Index, held: Index, layout: Layout, test_size: float, cv: CVOption) -> tuple[Index, Index]:
    """Keep the test rows that are among the latest of X, and the rows to search on that come before those."""
    times = layout.row_times()
    n_latest = count_test_rows(test_size, layout.n_rows)
    start = np.sort(times)[-n_latest]
    held = held[times[held] >= start]
    if len(held):
        kept = kept[times[kept] < times[held].min()]
    if not len(held) or len(kept) < 2:
        raise ValueError(
            f"time= needs test rows that follow the rows to search on, but the last split of cv={cv} has none. "
            "Have it end with a split that validates on the latest rows, bring your own with test=(X_test, y_test), "
            "or pass time=False."
        )
    return kept, held


def find_blocks(splitter: OwnSplitter, test: Index | Dataset) -> Index:
    """Return each test row's block. `test` is either the rows' positions in X, or the user's own test set.

    If the splitter can't divide the rows, they are all in one block.
    """
    if isinstance(test, Dataset):
        dataset = replace(test, pairwise=False)  # A kernel's columns stand for the rows of X.
        tested = np.arange(dataset.layout.n_rows)
        blocks = [tested]
    else:
        dataset = splitter.dataset
        tested = test
        blocks = _divide_block(tested, splitter.splits)

    for _ in range(_MOST_DIVISIONS):
        largest = int(np.argmax([len(block) for block in blocks]))
        if len(blocks[largest]) <= _LARGEST_BLOCK * len(tested):
            break
        splits = splitter.split_subset(dataset, blocks[largest])
        pieces = _divide_block(blocks[largest], splits)
        if len(pieces) == 1:
            break
        blocks[largest : largest + 1] = pieces

    codes = np.zeros(dataset.layout.n_rows, np.intp)
    # With half of the rows in one block, the others say next to nothing about the spread, so all codes stay 0.
    if max(len(block) for block in blocks) < len(tested) / 2:
        for block, code in zip(blocks, _join_neighbours(blocks), strict=True):
            codes[block] = code
    return codes[tested]


def _divide_block(block: Index, splits: Splits) -> list[Index]:
    """Divide rows by the first split that validates on them. The remaining rows come first, as they would in time."""
    pieces = []
    rest = block
    for _, validation in splits:
        is_validated = np.isin(rest, validation)
        pieces.append(rest[is_validated])
        rest = rest[~is_validated]
    return [piece for piece in (rest, *pieces) if len(piece)]


def _join_neighbours(blocks: list[Index]) -> Index:
    """Return a code for each block. If there are too many, neighbours share one, with about as many rows for each."""
    if len(blocks) <= _MOST_BLOCKS:
        return np.arange(len(blocks))
    sizes = np.array([len(block) for block in blocks])
    middles = sizes.cumsum() - sizes / 2
    codes: Index = (_MOST_BLOCKS * middles / sizes.sum()).astype(np.intp)
    return codes
