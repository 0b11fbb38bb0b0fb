"""The one policy for the hold-out and the folds.

Groups stay whole, time runs forwards, classes are stratified, and otherwise rows are shuffled with the seed.
"""

import copy
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn import model_selection as ms

from tuner_core.model.building import seed_unset
from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data, Index
from tuner_core.prepare.layout import Layout
from tuner_core.registry import Registry
from tuner_core.values import is_count

Splits = list[tuple[Index, Index]]

_NEEDS_EVERY_CLASS = "roc_auc|average_precision|top_k|(neg|d2)_log_loss"
_NEEDS_CLASSES = f"{_NEEDS_EVERY_CLASS}|balanced_accuracy|f1|precision|recall|jaccard|matthews"


@dataclass(frozen=True)
class Rows:
    """Data with what its splitting depends on.

    Attributes
    ----------
    index : ndarray or None
        The rows' positions, if they were taken from others.
    """

    data: Data
    layout: Layout
    split_params: Mapping[str, Any] = field(default_factory=dict)
    pairwise: bool = False
    index: Index | None = None

    def take(self, index: Index, train: Index) -> "Rows":
        """Return some rows. Of a precomputed kernel, they keep the columns of the `train` rows."""
        params = Data(np.arange(len(self.data)), fit_params=self.split_params).take(index).fit_params
        data = self.data.take(index, train if self.pairwise else None)
        return Rows(data, self.layout.take(index), params, self.pairwise, index)


def split(rows: Rows, splitter: Any, test_size: float | None, seed: int) -> tuple[Rows, Rows | None, Folds]:
    """Return the rows to search on, the test rows, and the folds."""
    train, test = rows, None
    if test_size:
        kept, held = _hold_out(rows.layout, splitter, test_size, seed)
        train, test = rows.take(kept, kept), rows.take(held, kept)
    folds = make_folds(splitter, train, seed)
    if rows.layout.times is None and len(folds) > 1 and all(fit.max() < check.min() for fit, check in folds.splits):
        # The user's own splitter treats the rows' order as time, so the hold-out and subsamples must too.
        return split(replace(rows, layout=rows.layout.in_time()), splitter, test_size, seed)
    return train, test, folds


def make_splitter(cv: Any, registry: Registry, seed: int | None) -> Any:
    """Return a number of folds, a seeded splitter, or a list of splits."""
    if cv is None or is_count(cv, 2):
        return int(cv or 5)
    if isinstance(cv, str | Mapping) or hasattr(cv, "split"):
        splitter = registry.make("splitter", cv)
        if seed is not None:
            splitter = copy.copy(splitter)
            seed_unset(splitter, seed)
        return splitter
    if not isinstance(cv, Iterable):
        raise ValueError(f"cv must be a number of folds from 2 up, a name, a splitter or a list of splits, not {cv!r}.")
    return list(cv)


def follow(splitter: Any, layout: Layout) -> Layout:
    """Return the layout that agrees with the user's splitter."""
    if isinstance(splitter, ms.TimeSeriesSplit):
        return layout.in_time()
    ignores_time = isinstance(splitter, list) or type(splitter).__module__.startswith("sklearn.")
    if ignores_time or layout.groups is not None:
        return replace(layout, times=None)
    return layout


def _hold_out(layout: Layout, splitter: Any, test_size: float, seed: int) -> tuple[Index, Index]:
    """Return the training rows and the test rows."""
    if isinstance(splitter, list | ms.PredefinedSplit):
        raise ValueError(
            "cv lists row numbers, which holding out a test set would shift. "
            "Pass test_size=None, or bring your own rows with test=(X_test, y_test)."
        )
    n_test = int(test_size) if is_count(test_size) else math.ceil(round(test_size * layout.n_rows, 9))
    rng = np.random.default_rng(seed)
    is_test = np.zeros(layout.n_rows, bool)
    if layout.groups is not None and layout.times is None:
        is_test = _test_groups(layout, n_test, rng)
    else:
        is_test[layout.order(rng)[:n_test]] = True
        for codes in (layout.times, layout.groups):
            if codes is not None:
                is_test = np.isin(codes, codes[is_test])
    train = np.flatnonzero(~is_test)
    if layout.times is not None:
        train = train[np.argsort(layout.times[train], kind="stable")]
        train = train[: max(len(train) - getattr(splitter, "gap", 0), 0)]
    if len(train) < 2:
        whole = " with groups and time stamps kept whole" * (is_test.sum() > n_test)
        raise ValueError(f"test_size={test_size} leaves {len(train)} of {layout.n_rows} rows to search on{whole}.")
    return train, np.flatnonzero(is_test)


def _test_groups(layout: Layout, n_test: int, rng: np.random.Generator) -> Any:
    """Draw whole groups several times, and keep the draw that is nearest to its share of each class."""
    assert layout.groups is not None
    classes = np.zeros(layout.n_rows, np.intp) if layout.classes is None else layout.classes
    counts = np.zeros((layout.groups.max() + 1, classes.max() + 1))
    np.add.at(counts, (layout.groups, classes), 1)
    share = n_test / layout.n_rows
    draws = [rng.permutation(len(counts))[: max(1, round(share * len(counts)))] for _ in range(30)]
    misses = [np.abs(counts[draw].sum(axis=0) / counts.sum(axis=0) - share).sum() for draw in draws]
    return np.isin(layout.groups, draws[int(np.argmin(misses))])


def make_folds(splitter: Any, rows: Rows, seed: int | None) -> Folds:
    """Split once, for all trials. Without a seed, default folds are unshuffled, as scikit-learn's are."""
    layout = rows.layout
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored|The least populated class")
        default = isinstance(splitter, int)
        splits = _default_splits(splitter, layout, seed) if default else _given_splits(splitter, rows)
    groups = layout.groups
    if groups is not None and any(np.isin(groups[test], groups[train]).any() for train, test in splits):
        raise ValueError(
            f"cv={_name(splitter)} puts rows of one group on both sides of a fold, which inflates scores. "
            "Use a number of folds or a group splitter such as GroupKFold, or drop groups= if rows are independent."
        )
    turn = np.argsort(layout.order(np.random.default_rng(seed or 0)))
    return Folds(splits, turn, layout.classes if layout.times is None else None)


def _default_splits(n_splits: int, layout: Layout, seed: int | None) -> Splits:
    rows = np.empty((layout.n_rows, 0))
    shuffle = {"shuffle": seed is not None, "random_state": seed}
    if layout.groups is not None:
        _require(len(np.unique(layout.groups)), "groups", n_splits)
        if layout.classes is None or np.bincount(layout.classes).max() < n_splits:
            return list(ms.GroupKFold(n_splits, **shuffle).split(rows, groups=layout.groups))
        splits = list(ms.StratifiedGroupKFold(n_splits, **shuffle).split(rows, layout.classes, layout.groups))
        if all(len(test) for _, test in splits):
            return splits
        return _default_splits(n_splits, replace(layout, classes=None), seed)
    if layout.times is not None:
        order = np.argsort(layout.times, kind="stable")
        stamps, codes = np.unique(layout.times[order], return_inverse=True)
        _require(len(stamps) - 1, "later time stamps", n_splits)
        pairs = ms.TimeSeriesSplit(n_splits).split(stamps)
        return [(order[np.isin(codes, train)], order[np.isin(codes, test)]) for train, test in pairs]
    _require(layout.n_rows, "samples", n_splits)
    if layout.classes is None:
        return list(ms.KFold(n_splits, **shuffle).split(rows))
    _require(np.bincount(layout.classes).max(), "samples in the largest class", n_splits)
    return list(ms.StratifiedKFold(n_splits, **shuffle).split(rows, layout.classes))


def _require(count: int, what: str, n_splits: int) -> None:
    if count < n_splits:
        raise ValueError(
            f"cv={n_splits} needs {n_splits} {what} to search on, but there are only {count} {what}: "
            "lower cv, or bring more data."
        )


def _given_splits(splitter: Any, rows: Rows) -> Splits:
    order, times = np.arange(rows.layout.n_rows), rows.layout.times
    if times is not None and (np.diff(times) < 0).any():
        order = np.argsort(times, kind="stable")
        rows = rows.take(order, order)
    X, y, params = rows.data.X, rows.data.y, rows.split_params
    try:
        pairs = splitter if isinstance(splitter, list) else list(splitter.split(X, y, **params))
    except ValueError as error:
        raise ValueError(
            f"cv={_name(splitter)} can't split this data, so mend that or choose another: {error}"
        ) from error
    if hasattr(splitter, "get_n_splits") and (expected := splitter.get_n_splits(X, y, **params)) != len(pairs):
        raise ValueError(
            f"cv.split and cv.get_n_splits return inconsistent results. Expected {expected} splits, got {len(pairs)}"
        )
    if not pairs:
        raise ValueError(
            "No fits were performed. Was the CV iterator empty? Were there no candidates? "  # as callers may match it
            "cv gave no splits, as a generator does once it has been used: pass a list."
        )
    try:
        return [(order[np.asarray(train)], order[np.asarray(test)]) for train, test in pairs]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv must give non-empty (train, test) pairs of rows below {len(order)}: {error}") from None


def refuse_rare_classes(train: Layout, test: Layout | None, folds: Folds, metric: str) -> None:
    """Refuse folds or test rows that lack a class which the metric needs: it would fail, or flatter a dummy."""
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


def describe(splitter: Any, train: Rows, test: Rows | None, n_splits: int, shuffled: bool = True) -> str:
    """Say in one line what was done."""
    layout = train.layout
    if layout.groups is not None:
        way = "whole groups"
    elif layout.times is not None:
        way = "in time order"
    else:
        way = "stratified, " * (layout.classes is not None) + ("shuffled" if shuffled else "unshuffled")
    weighted = " weighted" * (train.data.weights is not None)
    text = f"{layout.n_rows:,}{weighted} rows in {n_splits} fold{'s' * (n_splits > 1)}"
    text += f" ({way if isinstance(splitter, int) else _name(splitter)})"
    if test is None:
        return text
    if test.index is None:
        unweighted = ", unweighted" if weighted and test.data.weights is None else ""
        return f"{text}; {len(test.data):,} test rows given{unweighted}"
    return f"{text}; {len(test.data):,} held out ({'the latest' if layout.times is not None else way})"


def _name(splitter: Any) -> str:
    return "a list of splits" if isinstance(splitter, list) else type(splitter).__name__
