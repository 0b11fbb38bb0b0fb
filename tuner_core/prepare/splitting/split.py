"""The one policy for the hold-out and the folds, and the summary's line on what it did.

Groups stay whole, time runs forwards, classes are stratified, and otherwise rows are shuffled with the seed.
A user's own splitter decides for itself.

The *layout* holds each row's group, time and class. It is *forward* if the test rows must be the latest ones.
It has *hidden ties* if a user's own splitter may go by groups or a time that only it knows.
A *stock* splitter is one of scikit-learn's own classes, and a `cv` that *follows scikit-learn* is that of a drop-in.
Where X is a precomputed kernel, rows that are taken from it keep only the columns of the `train` rows.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import model_selection as ms

from tuner_core.basics.values import counted
from tuner_core.model.folds import Folds, Splits
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting import folding
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, declared_gap, observed_gap, runs_forwards
from tuner_core.prepare.splitting.hold_out import hold_out
from tuner_core.prepare.splitting.layout import Dataset, Layout
from tuner_core.prepare.splitting.own_hold_out import (
    find_blocks,
    hold_out_last,
    rows_to_stop_by,
    runs_in_order,
    splits_with_unseen_rows,
)
from tuner_core.prepare.splitting.own_splitters import NO_HOLD_OUT, OwnSplitter, splits_within
from tuner_core.prepare.splitting.refusals import refuse_leaks
from tuner_core.prepare.splitting.times import read_test_times

_LEAST_SHARE = 1 / 3  # A split that keeps less than this of either side is too unlike the one that was meant.


def split(
    dataset: Dataset, cv: CVOption, test_size: float | None = None, own_test: Dataset | None = None
) -> tuple[Dataset, Dataset | None, Folds]:
    """Return the rows to search on, the test rows, and the folds. The user's own test rows replace the hold-out."""
    if cv.is_custom and not cv.follows_scikit_learn:
        return _split_by_own(dataset, cv, test_size, own_test)

    layout = _with_time_settled(dataset.layout, cv)
    test_times = read_test_times(own_test.data.X, layout.time_source) if own_test else None
    gap = declared_gap(cv, layout)

    held = None
    if own_test or not test_size:
        kept = _rows_before(test_times, layout, cv, gap)
    elif cv.lists_rows:
        raise ValueError(f"cv lists row numbers, which holding out a test set would shift. {NO_HOLD_OUT}")
    else:
        kept, held = hold_out(layout, test_size, gap, cv)

    # Listed splits are read first, since they may show that the rows are in time order.
    splits = None
    dataset = replace(dataset, layout=layout)
    if cv.lists_rows and not cv.follows_scikit_learn:
        splits = _splits(cv, dataset)
        if len(splits) > 1 and runs_forwards(splits, layout):
            dataset = replace(dataset, layout=layout.in_time())

    train = _searched(dataset, kept)
    test = None
    if own_test:
        test = _matched_to(train, own_test, test_times)
    elif held is not None:
        test = dataset.take(held, train=kept)

    if splits is None:
        splits = _splits(cv, train)
    return train, test, _checked_folds(splits, cv, train.layout)


def _split_by_own(
    dataset: Dataset, cv: CVOption, test_size: float | None, own_test: Dataset | None
) -> tuple[Dataset, Dataset | None, Folds]:
    """Do as `split` does, for a user's own splitter: the test rows and the folds both come from its splits of X."""
    splitter = OwnSplitter(cv, dataset)
    layout = _layout_shown_by(splitter)
    test_times = read_test_times(own_test.data.X, layout.time_source) if own_test else None

    held = None
    if own_test or not test_size:
        gap = observed_gap(splitter.splits, layout) if layout.is_forward else Gap()
        kept = _rows_before(test_times, layout, cv, gap)
    else:
        kept, held, test_origin = hold_out_last(splitter.splits, layout, test_size, cv)
        refuse_leaks([(kept, held)], cv, layout)
        if layout.is_forward and runs_in_order(kept, held, layout):
            kept = kept[layout.take(kept).by_time()]
        else:
            layout = replace(layout, is_forward=False)
    dataset = replace(dataset, layout=layout)

    splits, folds_origin = _own_folds(splitter, kept)
    train = replace(_searched(dataset, kept), origin=folds_origin)
    if layout.groups is None:
        train = replace(train, rows_to_stop_by=partial(rows_to_stop_by, splitter, kept))

    test = None
    if own_test:
        test = _matched_to(train, own_test, test_times)
    elif held is not None:
        test = replace(dataset.take(held, train=kept), origin=test_origin)
    if test and layout.has_hidden_ties:
        # The test rows are divided into blocks that the splitter keeps apart, and those serve as their groups.
        rows_or_positions = test if held is None else held
        blocks = find_blocks(splitter, rows_or_positions)
        test_layout = replace(test.layout, groups=blocks, has_hidden_ties=True)
        test = replace(test, layout=test_layout)
    return train, test, _checked_folds(splits, cv, train.layout)


def _layout_shown_by(splitter: OwnSplitter) -> Layout:
    """Return the layout with what the splits of a user's own splitter show: a time order, or ties of its own."""
    layout = splitter.dataset.layout
    is_forward = runs_forwards(splitter.splits, layout)
    layout = layout.in_time() if is_forward else _with_time_settled(layout, splitter.cv)
    return replace(layout, has_hidden_ties=_hides_ties(splitter.splits, layout))


def _hides_ties(splits: Splits, layout: Layout) -> bool:
    """Tell whether neither the groups nor the time that Tuner knows account for what these splits keep apart."""
    if layout.groups is not None or not splits_with_unseen_rows(splits, layout):
        return False
    # Purged folds go by time too, yet all but their last split also train on later rows. So only the last is checked.
    goes_by_time = layout.is_forward and runs_forwards(splits[-1:], layout)
    return not goes_by_time


def _own_folds(splitter: OwnSplitter, kept: Index) -> tuple[Splits, str]:
    """Return the folds as positions among the `kept` rows, and where they are from."""
    cv = splitter.cv
    n_rows = splitter.dataset.layout.n_rows
    n_splits = len(splitter.splits)

    remaining = splits_within(splitter.splits, kept, n_rows, _LEAST_SHARE)
    if remaining:
        origin = str(cv) if len(remaining) == n_splits else f"of the {n_splits:,} from {cv}"
        return remaining, origin

    splits_of_kept = splitter.split_subset(splitter.dataset, kept)
    if splits_of_kept:
        return splits_within(splits_of_kept, kept, n_rows), f"{cv}, on these rows"
    raise ValueError(
        f"cv={cv} has no split left beside the test rows, and can't split the other {len(kept):,} rows. "
        f"Any other fold might mix rows that it keeps apart. {NO_HOLD_OUT}"
    )


def _searched(dataset: Dataset, kept: Index) -> Dataset:
    """Return the `kept` rows, without a copy if they are all of X."""
    if len(kept) == dataset.layout.n_rows:
        return dataset
    return dataset.take(kept, train=kept)


def _with_time_settled(layout: Layout, cv: CVOption) -> Layout:
    """Decide what time means under this `cv`. A time from `time=` always counts, and one found in X may not."""
    if isinstance(cv.splitter, ms.TimeSeriesSplit) or layout.has_named_time:
        return layout.in_time()
    if cv.is_named and cv.is_stock and layout.shares_stamps:
        # The splitter was given by its name. Rows with the same time stamp stay together, but in no order of time.
        return replace(layout, is_forward=False)
    if cv.is_stock or cv.lists_rows or layout.groups is not None:  # Time is ignored.
        return replace(layout, times=None, is_forward=False)
    return layout


def _rows_before(test_times: Any, layout: Layout, cv: CVOption, gap: Gap) -> Index:
    """Return the rows to search on when nothing is held out: all but those too close to the user's own test rows."""
    all_rows = np.arange(layout.n_rows)
    if test_times is None or not layout.is_forward:
        return all_rows

    start = test_times.min()
    end = layout.row_times().max()
    # Rows at the test's first time stamp are dropped below, but that would shift listed row numbers.
    overlaps = start < end or (start == end and cv.lists_rows)
    if layout.has_named_time and overlaps:
        raise ValueError(
            f"The rows in test= begin at {start}, but X runs until {end}, so the model would train on their future. "
            "Bring later test rows, or pass time=False."
        )
    if overlaps or cv.lists_rows:
        return all_rows

    kept = np.sort(gap.before(start, layout.by_time(), layout))
    if len(kept) < 2:
        raise ValueError(f"The gap leaves {len(kept)} rows to search on before those in test=: shorten it.")
    return kept


def _matched_to(train: Dataset, test: Dataset, test_times: Any) -> Dataset:
    """Return the user's own test rows with their times. A kernel keeps only the columns of the rows searched on."""
    if test.pairwise and train.index is not None:
        all_rows = np.arange(len(test.data))
        test = replace(test.take(all_rows, train=train.index), index=None)

    if test_times is not None and train.layout.times is not None:
        _, codes = np.unique(test_times, return_inverse=True)
        return replace(test, layout=replace(test.layout, times=codes))
    if train.layout.is_forward:
        return replace(test, layout=test.layout.in_time())
    return test


def _splits(cv: CVOption, dataset: Dataset) -> Splits:
    if cv.is_auto:
        return folding.automatic_splits(cv.splitter, dataset.layout, cv.seed)
    if isinstance(cv.splitter, int):
        return folding.default_splits(cv.splitter, dataset.layout, cv.seed)
    if cv.is_stock:
        return folding.stock_splits(cv, dataset.data, dataset.split_params, dataset.layout)
    return cv.splits(dataset.data.X, dataset.data.y, dataset.split_params)


def _checked_folds(splits: Splits, cv: CVOption, layout: Layout) -> Folds:
    """Check the splits, and add the order in which rows join a subsample."""
    refuse_leaks(splits, cv, layout)
    rng = np.random.default_rng(cv.seed or 0)
    subsample_rank = np.argsort(layout.order(rng))
    classes = None if layout.is_forward else layout.classes
    queries = layout.groups if layout.has_queries else None
    return Folds(splits, subsample_rank, classes, queries=queries)


def describe_split(cv: CVOption, train: Dataset, test: Dataset | None, splits: Splits, n_given: int) -> str:
    """Return the summary's Split line. `n_given` is the number of rows in X."""
    layout = train.layout
    method = _describe_method(layout, is_shuffled=cv.seed is not None)
    clauses = [_describe_folds(cv, train, splits, method)]
    if test is not None:
        clauses.append(_describe_test(train, test, method))

    n_unused = n_given - layout.n_rows
    if test is not None and _is_held_out(test):
        n_unused -= len(test.data)
    if n_unused:
        # A user's own splitter may also leave out rows that lie elsewhere, such as those before a sliding window.
        is_between = test is None or test.origin is None
        clauses.append(f"{n_unused:,} left out between them" if is_between else f"{n_unused:,} left out")

    if layout.times is not None:
        source = layout.time_source or "the order of the rows"
        clauses.append(f"time from {source}")
    elif layout.time_source is not None:
        clauses.append(f"the time in {layout.time_source} is not used")
    return "; ".join(clauses)


def _is_held_out(test: Dataset) -> bool:
    """Tell whether the test rows were taken from X, and not given by the user."""
    return test.index is not None


def _describe_folds(cv: CVOption, train: Dataset, splits: Splits, method: str) -> str:
    rows = "rows" if train.data.weights is None else "weighted rows"
    folds = counted(len(splits), "fold")
    if cv.is_auto and len(splits) < cv.splitter:  # Under "auto", `splitter` is the usual number of folds.
        _, validation = splits[0]
        folds += f" of {len(validation):,} rows to score"

    origin = train.origin
    if origin is None:
        origin = method if isinstance(cv.splitter, int) else str(cv)
    return f"{train.layout.n_rows:,} {rows} in {folds} ({origin})"


def _describe_test(train: Dataset, test: Dataset, method: str) -> str:
    n_rows = len(test.data)
    if _is_held_out(test):
        origin = test.origin
        if origin is None:
            origin = "the latest" if train.layout.is_forward else method
        return f"{n_rows:,} held out ({origin})"
    if train.data.weights is not None and test.data.weights is None:
        return f"{n_rows:,} test rows given, unweighted"
    return f"{n_rows:,} test rows given"


def _describe_method(layout: Layout, is_shuffled: bool) -> str:
    """Say how Tuner's own policy divides rows with this layout."""
    if layout.is_forward:
        return "in time order" if layout.groups is None else "in time order, groups apart"
    if layout.groups is not None:
        return "whole groups" if layout.times is None else "groups and time stamps apart"
    if layout.times is not None:
        return "whole time stamps"
    order = "shuffled" if is_shuffled else "unshuffled"
    return order if layout.classes is None else f"stratified, {order}"
