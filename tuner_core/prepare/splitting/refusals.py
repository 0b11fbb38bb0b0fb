"""Refuse folds and test rows whose scores would mislead."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core.model.folds import Folds, Splits
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.prepare.splitting.rare_labels import LabelMask

# These match the start of a metric's name.
_NEEDS_EVERY_CLASS = "roc_auc|average_precision|top_k|(neg|d2)_log_loss"
_NEEDS_CLASSES = f"{_NEEDS_EVERY_CLASS}|balanced_accuracy|f1|precision|recall|jaccard|matthews"


def refuse_leaks(splits: Splits, cv: CVOption, layout: Layout) -> None:
    """Refuse splits that have a group on both sides. If the user gave `time=`, the same holds for a time stamp."""
    if _is_on_both_sides(layout.groups, splits):
        raise ValueError(
            f"cv={cv} puts rows of one group on both sides of a fold, which inflates scores. "
            "Use a number of folds or a group splitter such as GroupKFold, or drop groups= if rows are independent."
        )
    if layout.has_named_time and _is_on_both_sides(layout.times, splits):
        raise ValueError(
            f"cv={cv} puts rows of one time stamp on both sides of a fold, which inflates scores. "
            'Use a number of folds or a name such as "time_series", "kfold" or "group", or pass time=False.'
        )


def _is_on_both_sides(codes: Index | None, splits: Splits) -> bool:
    if codes is None:
        return False
    return any(np.isin(codes[validation], codes[train]).any() for train, validation in splits)


def refuse_rare_classes(train: Layout, test: Layout | None, folds: Folds, metric: str) -> None:
    """Refuse folds or test rows that lack a class which the metric needs: it would fail, or flatter a dummy."""
    # `rare_labels` is for a target with several columns, or with events. It tells which rows have each rare label.
    if train.rare_labels is not None and metric.startswith("roc_auc"):
        test_labels = None if test is None else test.rare_labels
        _refuse_rare_labels(train.rare_labels, test_labels, folds, metric)
    if train.classes is None or train.labels is None or not re.match(_NEEDS_CLASSES, metric):
        return

    # `classes` has a code for each row, and `labels` has the class that each code stands for.
    labels = train.labels.tolist()
    counts = np.bincount(train.classes, minlength=len(labels))
    test_classes = None if test is None else test.classes
    for side, classes in _by_scored_side(train.classes, test_classes, folds).items():
        absent = np.setdiff1d(np.arange(len(labels)), classes)
        if not len(absent):
            continue
        # With groups or time, a fold may well lack one of several classes, and most metrics can bear that.
        n_present = len(labels) - len(absent)
        if n_present > 1 and not re.match(_NEEDS_EVERY_CLASS, metric):
            continue

        rarest = absent[counts[absent].argmin()]
        raise ValueError(
            f"The class {labels[rarest]!r} has only {counts[rarest]} rows to search on, and none in {side}, "
            f"which {metric} needs: lower cv, raise test_size, merge or drop the class, or score by accuracy."
        )


def _refuse_rare_labels(train_labels: LabelMask, test_labels: LabelMask | None, folds: Folds, metric: str) -> None:
    for side, mask in _by_scored_side(train_labels, test_labels, folds).items():
        is_absent = ~mask.any(axis=0)
        if is_absent.any():
            counts = train_labels.sum(axis=0)
            raise ValueError(
                f"A label in y has only {counts[is_absent].min()} rows to search on, and none in {side}, "
                f'which {metric} needs: lower cv, raise test_size, drop that column, or score by "f1_micro".'
            )


def _by_scored_side(
    train_values: NDArray[Any], test_values: NDArray[Any] | None, folds: Folds
) -> dict[str, NDArray[Any]]:
    """Return the values of each fold's validation rows, and of the test rows, by their names in a message."""
    sides = {}
    for number, (_, validation) in enumerate(folds.splits, start=1):
        sides[f"fold {number}"] = train_values[validation]
    if test_values is not None:
        sides["the test set"] = test_values
    return sides
