"""Make the folds for a number, or for one of scikit-learn's splitters, so that they follow the layout."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import model_selection as ms

from tuner_core.basics.values import is_count
from tuner_core.model.folds import Splits
from tuner_core.model.rows import Data, take
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, declared_gap, pull_apart
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.prepare.splitting.rare_labels import deal

_ROWS_FOR_ONE_SPLIT = 12_000
_FEWER_FOLDS = {8_000: 3, 10_000: 2, _ROWS_FOR_ONE_SPLIT: 1}  # from so many rows
_ENOUGH_TO_SCORE = 25_000  # more rows in a split than this are better spent on training
_MOST_PARTS = 20
_MOST_STRATIFIED_GROUPS = 2000  # scikit-learn's way takes seconds for more, and chance then does nearly as well
_RARE_CLASS_ROWS = 1000


def automatic_splits(n_splits: int, layout: Layout, seed: int | None) -> Splits:
    """Return a number of folds, or only some of them if that many rows say enough."""
    n_telling = _telling_rows(layout)
    n_kept = min([n_splits, *(count for least, count in _FEWER_FOLDS.items() if n_telling >= least)])
    if layout.is_forward:
        return default_splits(n_splits, layout, seed)[-n_kept:]
    n_parts = min(n_telling // _ENOUGH_TO_SCORE, _MOST_PARTS)
    if layout.classes is not None:  # each part needs a row of each class
        n_parts = min(n_parts, np.unique(layout.classes, return_counts=True)[1].min())
    return default_splits(max(n_splits, n_parts), layout, seed)[:n_kept]


def _telling_rows(layout: Layout) -> int:
    """Return how many independent rows of even classes would say about as much as these."""
    counts = [layout.n_rows]
    if layout.groups is not None:
        counts.append(100 * len(np.unique(layout.groups)))
    if layout.classes is not None:
        counts.append(10 * (layout.n_rows - np.bincount(layout.classes).max()))
    return int(min(counts))


def default_splits(n_splits: int, layout: Layout, seed: int | None) -> Splits:
    """Return a number of folds. Without a seed they are unshuffled, as scikit-learn's are."""
    if layout.is_forward:
        order = layout.by_time()
        stamps, codes = np.unique(layout.moments()[order], return_inverse=True)
        _require(len(stamps) - 1, "later time stamps", n_splits, f"pass time=False to ignore {layout.clock}")
        pairs = ms.TimeSeriesSplit(n_splits).split(stamps)
        splits = [(order[np.isin(codes, train)], order[np.isin(codes, check)]) for train, check in pairs]
        return _apart(splits, layout.groups, seed)

    marks = layout.rare_labels
    has_many_groups = layout.groups is not None and len(np.unique(layout.groups)) > _MOST_STRATIFIED_GROUPS
    if has_many_groups and layout.classes is not None and seed is not None:
        counts = np.bincount(layout.classes)
        rarest = np.argsort(counts, kind="stable")[:100]
        marks = layout.classes[:, None] == rarest[counts[rarest] < _RARE_CLASS_ROWS]
    if marks is not None:
        parts = deal(marks, layout.groups, [1 / n_splits] * n_splits, np.random.default_rng(seed))
        if len(np.unique(parts)) == n_splits:
            return [(np.flatnonzero(parts != part), np.flatnonzero(parts == part)) for part in range(n_splits)]

    def draw(kind: Any, groups: Any = None) -> Splits:
        splitter = kind(n_splits, shuffle=seed is not None, random_state=seed)
        return CVOption(splitter, None).splits(np.empty((layout.n_rows, 0)), layout.classes, {"groups": groups})

    if layout.groups is not None:
        _require(len(np.unique(layout.groups)), "groups", n_splits)
        if layout.classes is not None and np.bincount(layout.classes).max() >= n_splits:
            splits = draw(ms.StratifiedGroupKFold, layout.groups)
            if all(len(check) for _, check in splits):
                return splits
        return draw(ms.GroupKFold, layout.groups)
    _require(layout.n_rows, "samples", n_splits)
    if layout.classes is None:
        return draw(ms.KFold)
    _require(np.bincount(layout.classes).max(), "samples in the largest class", n_splits)
    return draw(ms.StratifiedKFold)


def _require(count: int, what: str, n_splits: int, way_out: str = "bring more data") -> None:
    if count < n_splits:
        raise ValueError(
            f"cv={n_splits} needs {n_splits} {what} to search on, but there are only {count} {what}: "
            f"lower cv, or {way_out}."
        )


def stock_splits(cv: CVOption, data: Data, params: Mapping[str, Any], layout: Layout) -> Splits:
    """Return the folds of one of scikit-learn's splitters."""
    if isinstance(cv.splitter, ms.TimeSeriesSplit) and cv.seed is not None:
        splits = _time_series_splits(cv, layout)
        return _apart(splits, layout.groups, cv.seed) if cv.is_named else splits
    if cv.is_named and layout.shares_stamps and layout.groups is None:
        return _splits_of_stamps(cv, data.y, layout)
    # scikit-learn can't sort every kind of id or label, and their codes give the same folds.
    if params.get("groups") is not None and layout.groups is not None:
        params = {**params, "groups": layout.groups}
    splits = cv.splits(data.X, data.y if layout.classes is None else layout.classes, params)
    return _apart(splits, layout.times, cv.seed) if cv.is_named else splits


def _apart(splits: Splits, codes: Any, seed: int | None) -> Splits:
    if codes is None:
        return splits
    return [pull_apart(train, check, codes, (seed or 0) + number) for number, (train, check) in enumerate(splits)]


def _time_series_splits(cv: CVOption, layout: Layout) -> Splits:
    """Return the folds of a TimeSeriesSplit, whose gap may be a duration."""
    gap, order, bare = declared_gap(cv, layout), layout.by_time(), copy.copy(cv.splitter)
    bare.gap, bare.max_train_size = gap.rows, None
    splits = [(order[train], order[check]) for train, check in replace(cv, splitter=bare).splits(order, None, {})]
    most = cv.splitter.max_train_size or layout.n_rows
    return [(train[-most:], check) for train, check in end_in_time(splits, Gap(span=gap.span), layout)]


def end_in_time(splits: Splits, gap: Gap, layout: Layout) -> Splits:
    """End the training rows of forward folds a gap before the first time stamp that is validated."""
    moments = layout.moments()
    splits = [(gap.before(moments[check].min(), train, layout), check) for train, check in splits]
    if not all(len(train) for train, _ in splits):
        raise ValueError(
            "cv leaves a fold no training rows before its gap and its first time stamp: "
            "use fewer splits or a shorter gap."
        )
    return splits


def _splits_of_stamps(cv: CVOption, y: Any, layout: Layout) -> Splits:
    """Let a splitter deal out whole time stamps in place of rows."""
    stamps, codes = np.unique(layout.moments(), return_inverse=True)
    splitter = copy.copy(cv.splitter)
    for name in ("test_size", "train_size"):
        if is_count(size := getattr(splitter, name, 0)):
            setattr(splitter, name, max(1, round(size * len(stamps) / layout.n_rows)))

    # A stamp counts as its rarest class, so that a stratified splitter spreads that class.
    rows = np.arange(layout.n_rows)
    if layout.classes is not None:
        rows = np.argsort(np.bincount(layout.classes)[layout.classes], kind="stable")
    rows = rows[np.unique(codes[rows], return_index=True)[1]]
    if layout.classes is None:
        targets = None if y is None else take(y, rows)
    else:
        targets = layout.classes[rows]
        counts = np.bincount(targets)
        targets[counts[targets] < 2] = counts.argmax()  # scikit-learn refuses a class of one

    try:
        pairs = replace(cv, splitter=splitter).splits(rows, targets, {})
    except ValueError as error:
        raise ValueError(
            f"{error} Each of the {len(stamps)} time stamps in {layout.clock} counts as one sample, "
            "unless you pass time=False."
        ) from error
    return [(np.flatnonzero(np.isin(codes, train)), np.flatnonzero(np.isin(codes, check))) for train, check in pairs]
