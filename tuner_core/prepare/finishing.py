"""Decide whether the threshold is tuned, and refuse a threshold or an ensemble that couldn't be had in the end."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tuner_core.config import Options
from tuner_core.model.folds import Folds
from tuner_core.model.responses import KnownChances, KnownLabels, KnownValues, response_method
from tuner_core.model.scoring import GroundTruth, Metric, Predictions
from tuner_core.prepare import scorers, spaces
from tuner_core.prepare.splitting.layout import Rows

ThresholdUse = Literal["tune", "advise", None]

_EXAMPLES = 10  # rows of each class on which a metric is tried


class Finishing(NamedTuple):
    """The use of a threshold, and the predictions that cells must return, as in `Job.keeps`."""

    threshold: ThresholdUse
    keeps: Sequence[str] | None


def threshold_use(
    options: Options, rows: Rows, folds: Folds, models: Sequence[Any], metric: Metric, is_own_choice: bool
) -> ThresholdUse:
    """Return whether the threshold is tuned, or a finding may say what that would gain, or neither."""
    if not options.threshold:
        return None
    if options.threshold != "auto":
        if obstacle := _against_threshold(rows, folds, models, metric):
            raise ValueError(f"threshold=True {obstacle}.")
        return "tune"
    # Accuracy gains nothing from it, and a function isn't tried out unasked, as it may do anything.
    if (
        metric.standard == "accuracy"
        or not metric.reads_predictions_only
        or _against_threshold(rows, folds, models, metric)
    ):
        return None
    return "advise" if is_own_choice else "tune"


def _against_threshold(rows: Rows, folds: Folds, models: Sequence[Any], metric: Metric) -> str | None:
    labels = rows.layout.labels
    if spaces.task_of(models) != "classifier" or labels is None or len(labels) != 2:
        return "needs a classifier and two classes: leave it out"
    if lacking := _without_scores(models):
        return lacking
    if any(np.ptp(np.asarray(rows.layout.classes)[side]) == 0 for split in folds.splits for side in split):
        return "needs both classes on both sides of every fold: use fewer or stratified folds"
    examples = _examples(rows)
    y = np.ravel(examples.data.y)
    some = np.arange(len(y)) % 2 == 0
    variants = [y, *(np.where(some & (y == one), other, y) for one, other in (labels, labels[::-1]))]
    perfect, *flawed = (_try(metric, models, examples, KnownLabels(answers, labels)) for answers in variants)
    if math.isnan(perfect):
        return (
            f'needs a metric of predicted labels, which {metric.name!r} is not: score by "f1", "balanced_accuracy" '
            "or a cost of your own"
        )
    if not all(score < perfect for score in flawed):
        return (
            f"needs a metric that counts both kinds of mistake. By {metric.name!r} the best threshold is an extreme: "
            'score by "f1", "balanced_accuracy" or a cost of your own'
        )
    return None


def check_ensemble(rows: Rows, models: Sequence[Any], metric: Metric) -> None:
    """Refuse models whose predictions can't be averaged, or a metric that can't judge an average."""
    task, labels = spaces.task_of(models), rows.layout.labels
    if task is None or np.ndim(rows.data.y) != 1 or (task == "classifier" and labels is None):
        raise ValueError(
            'refit="ensemble" needs a classifier or a regressor, and a y with one dimension: pass refit=True, '
            "or flatten y if it is a single column."
        )
    if task == "classifier" and (lacking := _without_scores(models)):
        raise ValueError(f'refit="ensemble" {lacking}.')
    examples = _examples(rows)
    y = np.asarray(examples.data.y)
    known = KnownValues(y.astype(float)) if task == "regressor" else KnownChances((y[:, None] == labels) * 1.0, labels)
    # A scorer from `make_scorer` says what it reads, and might fail on these few rows for other reasons.
    is_sure = metric.reads_predictions_only and not scorers.needs(metric, "decision_function")
    if not is_sure and _try(metric, models, examples, known, failure=-math.inf) == -math.inf:
        raise ValueError(
            f'refit="ensemble" picks its members by their predictions, and the metric {metric.name!r} needs more of '
            "a model than `predict` or `predict_proba`: pass scoring= with one that doesn't, or refit=True."
        )


def _without_scores(models: Sequence[Any]) -> str | None:
    for model in models:
        if response_method(model) == "predict":
            return f"needs predict_proba or decision_function, which {type(model).__name__} lacks: leave it out"
    return None


def _examples(rows: Rows) -> Rows:
    classes = np.zeros(len(rows.data), int) if rows.layout.classes is None else rows.layout.classes
    some = np.concatenate([np.flatnonzero(classes == code)[:_EXAMPLES] for code in np.unique(classes)])
    return rows.take(some, some)


def _try(metric: Metric, models: Sequence[Any], examples: Rows, known: Any, failure: float = math.nan) -> float:
    """Return the score of known predictions, or `failure` if the metric needs more than those."""
    if metric.scorer is None and not all(map(scorers.scores_as_usual, models)):
        return failure
    try:
        with warnings.catch_warnings(action="ignore"):
            return GroundTruth(examples.data).selecting_score(metric, Predictions(known, examples.data.X))
    except Exception:
        return failure
