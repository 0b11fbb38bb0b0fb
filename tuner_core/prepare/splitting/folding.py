"""Make the folds for a number, or for one of scikit-learn's splitters, so that they follow the layout.

The *layout* holds each row's group, time and class. It is *forward* if the test rows must be the latest ones, and
then a number of folds gives folds in time order.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import model_selection as ms

from tuner_core.basics.values import is_count
from tuner_core.model.folds import Splits
from tuner_core.model.rows import Data, Index, take
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, declared_gap, pull_apart
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.prepare.splitting.rare_labels import LabelMask, stratify

_FEWER_FOLDS = {8_000: 3, 10_000: 2, 12_000: 1}  # This maps a least number of rows to the folds that are kept.
_ENOUGH_TO_SCORE = 25_000  # A fold needs no more rows to score. Further rows are better spent on training.
_MOST_DIVISIONS = 20  # A split is still scored on at least a twentieth of the rows.

# In judging whether the rows are many, they count as at most 100 for each group, and 10 for each row outside the
# largest class.
_ROWS_PER_GROUP = 100
_ROWS_PER_MINORITY_ROW = 10

# With more groups than this, StratifiedGroupKFold takes seconds, and chance does nearly as well for common classes.
_MOST_STRATIFIED_GROUPS = 2000
_RARE_CLASS_ROWS = 1000  # A class with fewer rows is rare.
_MOST_RARE_CLASSES = 100


def automatic_splits(n_splits: int, layout: Layout, seed: int | None) -> Splits:
    """Return the folds for cv="auto": `n_splits` of them, or fewer if the rows are many."""
    n_rows = _effective_rows(layout)
    n_kept = n_splits
    for least_rows, n_folds in _FEWER_FOLDS.items():
        if n_rows >= least_rows:
            n_kept = min(n_kept, n_folds)
    if layout.is_forward:
        return default_splits(n_splits, layout, seed)[-n_kept:]

    # Very many rows are divided into more folds, so that those which are kept have smaller sides to score.
    n_divisions = min(n_rows // _ENOUGH_TO_SCORE, _MOST_DIVISIONS)
    if layout.classes is not None:  # Each fold needs a row of each class.
        _, class_sizes = np.unique(layout.classes, return_counts=True)
        n_divisions = min(n_divisions, class_sizes.min())
    return default_splits(max(n_splits, n_divisions), layout, seed)[:n_kept]


def _effective_rows(layout: Layout) -> int:
    """Return how many independent rows of even classes would say about as much as these."""
    n_rows = layout.n_rows
    if layout.groups is not None:
        n_groups = len(np.unique(layout.groups))
        n_rows = min(n_rows, _ROWS_PER_GROUP * n_groups)
    if layout.classes is not None:
        n_minority = layout.n_rows - np.bincount(layout.classes).max()
        n_rows = min(n_rows, _ROWS_PER_MINORITY_ROW * n_minority)
    return int(n_rows)


def default_splits(n_splits: int, layout: Layout, seed: int | None) -> Splits:
    """Return a number of folds. Without a seed they are unshuffled, as scikit-learn's are."""
    if layout.is_forward:
        return _forward_splits(n_splits, layout, seed)
    splits = _rare_label_splits(n_splits, layout, seed)
    if splits is not None:
        return splits
    if layout.groups is not None:
        return _group_splits(n_splits, layout, layout.groups, seed)

    _require(layout.n_rows, "samples", n_splits)
    if layout.classes is None:
        return _k_fold_splits(ms.KFold, n_splits, layout, seed)
    largest_class = np.bincount(layout.classes).max()
    _require(largest_class, "samples in the largest class", n_splits)
    return _k_fold_splits(ms.StratifiedKFold, n_splits, layout, seed)


def _forward_splits(n_splits: int, layout: Layout, seed: int | None) -> Splits:
    """Return folds that validate on later time stamps than they train on."""
    order = layout.by_time()
    stamps, codes = np.unique(layout.row_times()[order], return_inverse=True)
    _require(len(stamps) - 1, "later time stamps", n_splits, f"pass time=False to ignore {layout.time_source}")

    splits = []
    for train_stamps, validation_stamps in ms.TimeSeriesSplit(n_splits).split(stamps):
        train = order[np.isin(codes, train_stamps)]
        validation = order[np.isin(codes, validation_stamps)]
        splits.append((train, validation))
    return _pulled_apart(splits, layout.groups, seed)


def _rare_label_splits(n_splits: int, layout: Layout, seed: int | None) -> Splits | None:
    """Return folds over which the rare labels are spread, or None if there are none or a fold would be empty."""
    rare_labels = _labels_to_spread(layout, seed)
    if rare_labels is None:
        return None
    shares = [1 / n_splits] * n_splits
    row_folds = stratify(rare_labels, layout.groups, shares, np.random.default_rng(seed))
    if len(np.unique(row_folds)) != n_splits:
        return None

    splits = []
    for fold in range(n_splits):
        train = np.flatnonzero(row_folds != fold)
        validation = np.flatnonzero(row_folds == fold)
        splits.append((train, validation))
    return splits


def _labels_to_spread(layout: Layout, seed: int | None) -> LabelMask | None:
    """Return the layout's rare labels, or its rare classes if the groups are too many for StratifiedGroupKFold."""
    if layout.groups is None or layout.classes is None or seed is None:
        return layout.rare_labels
    if len(np.unique(layout.groups)) <= _MOST_STRATIFIED_GROUPS:
        return layout.rare_labels

    counts = np.bincount(layout.classes)
    rarest = np.argsort(counts, kind="stable")[:_MOST_RARE_CLASSES]
    rare_classes = rarest[counts[rarest] < _RARE_CLASS_ROWS]
    mask: LabelMask = layout.classes[:, None] == rare_classes
    return mask


def _group_splits(n_splits: int, layout: Layout, groups: Index, seed: int | None) -> Splits:
    """Return folds of whole groups, which are stratified if that leaves none empty."""
    _require(len(np.unique(groups)), "groups", n_splits)
    if layout.classes is not None and np.bincount(layout.classes).max() >= n_splits:
        splits = _k_fold_splits(ms.StratifiedGroupKFold, n_splits, layout, seed)
        if all(len(validation) for _, validation in splits):
            return splits
    return _k_fold_splits(ms.GroupKFold, n_splits, layout, seed)


def _k_fold_splits(splitter_class: Any, n_splits: int, layout: Layout, seed: int | None) -> Splits:
    """Return the folds of one of scikit-learn's k-fold classes, which need only the number of rows from X."""
    splitter = splitter_class(n_splits, shuffle=seed is not None, random_state=seed)
    empty_X = np.empty((layout.n_rows, 0))
    return CVOption(splitter, seed=None).splits(empty_X, layout.classes, {"groups": layout.groups})


def _require(count: int, what: str, n_splits: int, advice: str = "bring more data") -> None:
    if count < n_splits:
        raise ValueError(
            f"cv={n_splits} needs {n_splits} {what} to search on, but there are only {count} {what}: "
            f"lower cv, or {advice}."
        )


def stock_splits(cv: CVOption, data: Data, params: Mapping[str, Any], layout: Layout) -> Splits:
    """Return the folds of one of scikit-learn's splitters.

    If `cv` is a splitter's name, and not the user's own object, its folds are adjusted to the layout: a
    TimeSeriesSplit keeps each group on one side, and any other splitter keeps each time stamp on one side.
    """
    if isinstance(cv.splitter, ms.TimeSeriesSplit) and not cv.follows_scikit_learn:
        splits = _time_series_splits(cv, layout)
        return _pulled_apart(splits, layout.groups, cv.seed) if cv.is_named else splits
    if cv.is_named and layout.shares_stamps and layout.groups is None:
        return _splits_of_stamps(cv, data.y, layout)

    # scikit-learn can't sort every kind of id or label, and their codes give the same folds.
    if params.get("groups") is not None and layout.groups is not None:
        params = {**params, "groups": layout.groups}
    y = data.y if layout.classes is None else layout.classes
    splits = cv.splits(data.X, y, params)
    return _pulled_apart(splits, layout.times, cv.seed) if cv.is_named else splits


def _pulled_apart(splits: Splits, codes: Index | None, seed: int | None) -> Splits:
    """Return the splits with no code, of a group or a time stamp, on both sides."""
    if codes is None:
        return splits
    first_seed = seed or 0
    apart = []
    for number, (train, validation) in enumerate(splits):
        apart.append(pull_apart(train, validation, codes, first_seed + number))
    return apart


def _time_series_splits(cv: CVOption, layout: Layout) -> Splits:
    """Return the folds of a TimeSeriesSplit, whose gap may be a duration."""
    gap = declared_gap(cv, layout)
    order = layout.by_time()

    # The splitter can only count rows. So a gap that is a duration is cut out afterwards, and `max_train_size` last.
    splitter = copy.copy(cv.splitter)
    splitter.gap = gap.rows
    splitter.max_train_size = None
    splits = replace(cv, splitter=splitter).splits(X=order, y=None, params={})
    splits = positions_in(order, splits)
    splits = end_in_time(splits, Gap(span=gap.span), layout)

    most_rows = cv.splitter.max_train_size or layout.n_rows
    return [(train[-most_rows:], validation) for train, validation in splits]


def positions_in(rows: Index, splits: Splits) -> Splits:
    """Turn splits that hold positions in `rows` into splits that hold the row numbers at those positions."""
    return [(rows[train], rows[validation]) for train, validation in splits]


def end_in_time(splits: Splits, gap: Gap, layout: Layout) -> Splits:
    """Shorten each forward fold's training rows, so that `gap` lies between them and its first validated time."""
    times = layout.row_times()
    shortened = []
    for train, validation in splits:
        start = times[validation].min()
        shortened.append((gap.before(start, train, layout), validation))

    if not all(len(train) for train, _ in shortened):
        raise ValueError(
            "cv leaves a fold no training rows before its gap and its first time stamp: "
            "use fewer splits or a shorter gap."
        )
    return shortened


def _splits_of_stamps(cv: CVOption, y: Any, layout: Layout) -> Splits:
    """Let a splitter divide whole time stamps in place of rows."""
    stamps, codes = np.unique(layout.row_times(), return_inverse=True)
    splitter = copy.copy(cv.splitter)
    for name in ("test_size", "train_size"):
        size = getattr(splitter, name, 0)
        if is_count(size):  # A number of rows becomes the number of time stamps that have about as many.
            n_stamps = round(size * len(stamps) / layout.n_rows)
            setattr(splitter, name, max(1, n_stamps))

    rows, targets = _one_row_per_stamp(codes, y, layout)
    try:
        stamp_splits = replace(cv, splitter=splitter).splits(X=rows, y=targets, params={})
    except ValueError as error:
        raise ValueError(
            f"{error} Each of the {len(stamps)} time stamps in {layout.time_source} counts as one sample, "
            "unless you pass time=False."
        ) from error

    splits = []
    for train_stamps, validation_stamps in stamp_splits:
        train = np.flatnonzero(np.isin(codes, train_stamps))
        validation = np.flatnonzero(np.isin(codes, validation_stamps))
        splits.append((train, validation))
    return splits


def _one_row_per_stamp(codes: Index, y: Any, layout: Layout) -> tuple[Index, Any]:
    """Return the rows that stand for the time stamps, and their targets. `codes` has each row's time stamp."""
    if layout.classes is None:
        _, rows = np.unique(codes, return_index=True)
        return rows, None if y is None else take(y, rows)

    # A time stamp counts as its rarest class, so that a stratified splitter spreads that class.
    class_sizes = np.bincount(layout.classes)
    rarest_first = np.argsort(class_sizes[layout.classes], kind="stable")
    _, first_of_stamp = np.unique(codes[rarest_first], return_index=True)
    rows = rarest_first[first_of_stamp]

    # scikit-learn refuses a class with one member, so such a member joins the largest class.
    targets = layout.classes[rows]
    counts = np.bincount(targets)
    is_alone = counts[targets] < 2
    targets[is_alone] = counts.argmax()
    return rows, targets
