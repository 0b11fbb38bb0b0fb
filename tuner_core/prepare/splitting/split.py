"""The one policy for the hold-out and the folds.

Groups stay whole, time runs forwards, classes are stratified, and otherwise rows are shuffled with the seed.
A user's own splitter decides for itself.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import model_selection as ms

from tuner_core.model.folds import Folds, Splits
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting import folding
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, declared_gap, observed_gap, runs_forwards
from tuner_core.prepare.splitting.hold_out import hold_out
from tuner_core.prepare.splitting.layout import Dataset, Layout
from tuner_core.prepare.splitting.own_blocks import find_blocks
from tuner_core.prepare.splitting.own_hold_out import hold_out_last, keeping_apart, rows_to_stop_by, runs_in_order
from tuner_core.prepare.splitting.own_splitters import NO_HOLD_OUT, OwnSplitter, splits_within
from tuner_core.prepare.splitting.rare_labels import Marks
from tuner_core.prepare.splitting.times import read_test_times

_LEAST_SHARE = 1 / 3  # of each side; a split that keeps less is too unlike the one that was meant
_NEEDS_EVERY_CLASS = "roc_auc|average_precision|top_k|(neg|d2)_log_loss"
_NEEDS_CLASSES = f"{_NEEDS_EVERY_CLASS}|balanced_accuracy|f1|precision|recall|jaccard|matthews"


def split(
    rows: Dataset, cv: CVOption, test_size: float | None = None, own_test: Dataset | None = None
) -> tuple[Dataset, Dataset | None, Folds]:
    """Return the rows to search on, the test rows, and the folds. The user's own test rows replace the hold-out."""
    if cv.is_custom and cv.seed is not None:
        return _split_by_own(rows, cv, test_size, own_test)

    rows = replace(rows, layout=_follow(cv, rows.layout))
    own_times = read_test_times(own_test.data.X, rows.layout.clock) if own_test else None
    gap = declared_gap(cv, rows.layout)
    held = None
    if own_test or not test_size:
        kept = _rows_before(own_times, rows.layout, cv, gap)
    elif cv.lists_rows:
        raise ValueError(f"cv lists row numbers, which holding out a test set would shift. {NO_HOLD_OUT}")
    else:
        kept, held = hold_out(rows.layout, test_size, gap, cv)

    splits = None
    if cv.lists_rows and cv.seed is not None:
        splits = _splits(cv, rows)
        if len(splits) > 1 and runs_forwards(splits, rows.layout):
            rows = replace(rows, layout=rows.layout.in_time())

    train = _searched(rows, kept)
    test = None if held is None else rows.take(held, kept)
    if own_test:
        test = _timed(own_test, own_times, train)
    return train, test, _checked_folds(splits or _splits(cv, train), cv, train.layout)


def _split_by_own(
    rows: Dataset, cv: CVOption, test_size: float | None, own_test: Dataset | None
) -> tuple[Dataset, Dataset | None, Folds]:
    """Do as `split` does, for a user's own splitter: the test rows and the folds both come from its splits of X."""
    splitter = OwnSplitter(cv, rows)
    splits = splitter.splits
    is_forward = runs_forwards(splits, rows.layout)
    layout = rows.layout.in_time() if is_forward else _follow(cv, rows.layout)
    layout = replace(layout, has_hidden_ties=_hides_ties(splits, layout))
    own_times = read_test_times(own_test.data.X, layout.clock) if own_test else None

    held = None
    if own_test or not test_size:
        gap = observed_gap(splits, layout) if layout.is_forward else Gap()
        kept = _rows_before(own_times, layout, cv, gap)
    else:
        kept, held, test_origin = hold_out_last(splits, layout, test_size, cv)
        _refuse_cuts([(kept, held)], cv, layout)
        if layout.is_forward and runs_in_order(kept, held, layout):
            kept = kept[layout.take(kept).by_time()]
        else:
            layout = replace(layout, is_forward=False)

    rows = replace(rows, layout=layout)
    folds, folds_origin = _own_folds(splitter, kept)
    train = replace(_searched(rows, kept), origin=folds_origin)
    if layout.groups is None:
        train = replace(train, rows_to_stop_by=partial(rows_to_stop_by, splitter, kept))

    test = None
    if own_test:
        test = _timed(own_test, own_times, train)
    elif held is not None:
        test = replace(rows.take(held, kept), origin=test_origin)
    if test and layout.has_hidden_ties:
        blocks = find_blocks(splitter, test if held is None else held)
        test = replace(test, layout=replace(test.layout, groups=blocks, has_hidden_ties=True))
    return train, test, _checked_folds(folds, cv, train.layout)


def _hides_ties(splits: Splits, layout: Layout) -> bool:
    """Tell whether neither the groups nor the time that Tuner knows account for what these splits keep apart."""
    if layout.groups is not None or not keeping_apart(splits, layout):
        return False
    # The last split is enough, since purged folds also go by time, and train on both sides of the others.
    goes_by_time = layout.is_forward and runs_forwards(splits[-1:], layout)
    return not goes_by_time


def _own_folds(splitter: OwnSplitter, kept: Index) -> tuple[Splits, str]:
    """Return the folds as positions among the `kept` rows, and where they are from."""
    cv = splitter.cv
    n_rows = splitter.rows.layout.n_rows
    n_splits = len(splitter.splits)
    if folds := splits_within(splitter.splits, kept, n_rows, _LEAST_SHARE):
        return folds, str(cv) if len(folds) == n_splits else f"of the {n_splits:,} from {cv}"
    if again := splitter.split_part(splitter.rows, kept):
        return splits_within(again, kept, n_rows), f"{cv}, on these rows"
    raise ValueError(
        f"cv={cv} has no split left beside the test rows, and can't split the other {len(kept):,} rows. "
        f"Any other fold might mix rows that it keeps apart. {NO_HOLD_OUT}"
    )


def _searched(rows: Dataset, kept: Index) -> Dataset:
    """Return the `kept` rows, without a copy if they are all of X."""
    return rows if len(kept) == rows.layout.n_rows else rows.take(kept, kept)


def _follow(cv: CVOption, layout: Layout) -> Layout:
    """Decide what time means under this `cv`. A time that was named always counts, and one that was found may not."""
    if isinstance(cv.splitter, ms.TimeSeriesSplit) or layout.has_named_time:
        return layout.in_time()
    if cv.is_named and cv.is_stock and layout.shares_stamps:
        return replace(layout, is_forward=False)
    if cv.is_stock or cv.lists_rows or layout.groups is not None:
        return replace(layout, times=None, is_forward=False)
    return layout


def _rows_before(test_times: Any, layout: Layout, cv: CVOption, gap: Gap) -> Index:
    """Return the rows to search on when nothing is held out: all but those too close to the user's own test rows."""
    everything = np.arange(layout.n_rows)
    if test_times is None or not layout.is_forward:
        return everything
    start, end = test_times.min(), layout.moments().max()
    if layout.has_named_time and (start < end or (start == end and cv.lists_rows)):
        raise ValueError(
            f"The rows in test= begin at {start}, but X runs until {end}, so the model would train on their future. "
            "Bring later test rows, or pass time=False."
        )
    if start < end or cv.lists_rows:
        return everything
    kept = np.sort(gap.before(start, layout.by_time(), layout))
    if len(kept) < 2:
        raise ValueError(f"The gap leaves {len(kept)} rows to search on before those in test=: shorten it.")
    return kept


def _timed(test: Dataset, times: Any, train: Dataset) -> Dataset:
    """Return the user's own test rows with their times, and of a kernel only the columns that are searched on."""
    if test.pairwise and train.index is not None:
        test = replace(test.take(np.arange(len(test.data)), train.index), index=None)
    if times is not None and train.layout.times is not None:
        return replace(test, layout=replace(test.layout, times=np.unique(times, return_inverse=True)[1]))
    return replace(test, layout=test.layout.in_time()) if train.layout.is_forward else test


def _splits(cv: CVOption, rows: Dataset) -> Splits:
    if cv.is_auto:
        return folding.automatic_splits(cv.splitter, rows.layout, cv.seed)
    if isinstance(cv.splitter, int):
        return folding.default_splits(cv.splitter, rows.layout, cv.seed)
    if cv.is_stock:
        return folding.stock_splits(cv, rows.data, rows.split_params, rows.layout)
    return cv.splits(rows.data.X, rows.data.y, rows.split_params)


def _checked_folds(splits: Splits, cv: CVOption, layout: Layout) -> Folds:
    _refuse_cuts(splits, cv, layout)
    turn = np.argsort(layout.order(np.random.default_rng(cv.seed or 0)))
    classes = None if layout.is_forward else layout.classes
    return Folds(splits, turn, classes, queries=layout.groups if layout.has_queries else None)


def _refuse_cuts(splits: Splits, cv: CVOption, layout: Layout) -> None:
    def cuts(codes: Index | None) -> bool:
        return codes is not None and any(np.isin(codes[check], codes[train]).any() for train, check in splits)

    if cuts(layout.groups):
        raise ValueError(
            f"cv={cv} puts rows of one group on both sides of a fold, which inflates scores. "
            "Use a number of folds or a group splitter such as GroupKFold, or drop groups= if rows are independent."
        )
    if layout.has_named_time and cuts(layout.times):
        raise ValueError(
            f"cv={cv} puts rows of one time stamp on both sides of a fold, which inflates scores. "
            'Use a number of folds or a name such as "time_series", "kfold" or "group", or pass time=False.'
        )


def refuse_rare_classes(train: Layout, test: Layout | None, folds: Folds, metric: str) -> None:
    """Refuse folds or test rows that lack a class which the metric needs: it would fail, or flatter a dummy."""
    if train.rare_labels is not None and re.match("roc_auc", metric):
        _refuse_rare_labels(train.rare_labels, test, folds, metric)
    if train.classes is None or train.labels is None or not re.match(_NEEDS_CLASSES, metric):
        return
    labels, counts = train.labels.tolist(), np.bincount(train.classes, minlength=len(train.labels))
    parts = {f"fold {number}": train.classes[rows] for number, (_, rows) in enumerate(folds.splits, 1)}
    if test is not None and test.classes is not None:
        parts["the test set"] = test.classes
    for part, codes in parts.items():
        absent = np.setdiff1d(np.arange(len(labels)), codes)
        # With groups or time, a fold may well lack one of several classes, and most metrics can bear that.
        bearable = len(labels) - len(absent) > 1 and not re.match(_NEEDS_EVERY_CLASS, metric)
        if len(absent) and not bearable:
            rarest = absent[counts[absent].argmin()]
            raise ValueError(
                f"The class {labels[rarest]!r} has only {counts[rarest]} rows to search on, and none in {part}, "
                f"which {metric} needs: lower cv, raise test_size, merge or drop the class, or score by accuracy."
            )


def _refuse_rare_labels(marks: Marks, test: Layout | None, folds: Folds, metric: str) -> None:
    parts = {f"fold {number}": marks[rows] for number, (_, rows) in enumerate(folds.splits, 1)}
    if test is not None and test.rare_labels is not None:
        parts["the test set"] = test.rare_labels
    for part, its_marks in parts.items():
        is_absent = ~its_marks.any(axis=0)
        if is_absent.any():
            raise ValueError(
                f"A label in y has only {marks.sum(axis=0)[is_absent].min()} rows to search on, and none in {part}, "
                f'which {metric} needs: lower cv, raise test_size, drop that column, or score by "f1_micro".'
            )
