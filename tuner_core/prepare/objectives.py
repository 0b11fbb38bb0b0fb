"""Choose the metric for scoring="auto", and refuse labels that an outlier detector would read backwards."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import get_tags

from tuner_core.adapters import Objective, adapter_of
from tuner_core.model.building import final_step
from tuner_core.model.scoring import Metric
from tuner_core.own_code import is_own_or_script
from tuner_core.prepare import scorers, spaces
from tuner_core.prepare.splitting.layout import Layout

_IMBALANCE = 0.9  # with one class this common, accuracy rewards ignoring the others
_MOST_OUTLIERS = 0.4  # of the rows; of two labels that are more even, either may mean an outlier


def automatic(models: Sequence[Any], tuned: Collection[str], layout: Layout) -> Any:
    """Return what scoring="auto" stands for, or None for the model's own `score` method."""
    if objective := _common_objective(models, tuned):
        return objective.scoring
    task = spaces.task_of(models)
    if task is None or scorers.share_an_unusual_score(models):
        return None
    if task == "regressor":
        return "r2"
    is_imbalanced = layout.classes is not None and np.bincount(layout.classes).max() >= _IMBALANCE * layout.n_rows
    return "balanced_accuracy" if is_imbalanced else "accuracy"


def _common_objective(models: Sequence[Any], tuned: Collection[str]) -> Objective | None:
    first, *others = objectives = [_objective(model, tuned) for model in models]
    if all(other == first for other in others):
        return first
    for objective in objectives:
        if objective and objective.is_required:
            raise ValueError(
                'The candidates are trained for different objectives, so scoring="auto" has no metric that is fair to '
                f"all. Pass the one that you care about, such as scoring={objective.scoring!r}."
            )
    return None


def _objective(model: Any, tuned: Collection[str]) -> Objective | None:
    """Return the objective of the last step, or of the model within that."""
    last = final_step(model)[1]
    if is_own_or_script(getattr(getattr(type(last), "score", None), "__module__", None)):
        return None  # the user has said how it is to be scored
    if getattr(last, "scoring", None) not in (None, "loss"):  # and so they have for a search within this one
        return None
    for path, part in spaces.wrapped_models(model):
        objective = adapter_of(part).objective(part, {name.removeprefix(path) for name in tuned})
        # A wrapper may change y, which keeps a quantile what it is, but not a count.
        if objective and (part is last or objective.is_required):
            return objective
    return None


def refuse_backward_labels(models: Sequence[Any], layout: Layout, metric: Metric) -> None:
    """Refuse labels by which a detector that finds the rare rows would score worse than one that finds all others."""
    kinds = {get_tags(model).estimator_type for model in models if hasattr(model, "__sklearn_tags__")}
    if kinds != {"outlier_detector"} or not metric.reads_predictions_only:
        return
    if layout.classes is None or layout.labels is None or len(layout.labels) != 2:
        return
    counts = np.bincount(layout.classes)
    if counts.min() > _MOST_OUTLIERS * layout.n_rows:
        return
    outlier, inlier = layout.labels[np.argsort(counts)].tolist()
    y = np.array([outlier, inlier, inlier, inlier])
    right = np.array([-1, 1, 1, 1])
    try:
        with warnings.catch_warnings(action="ignore"):
            is_backward = metric.scorer(_Detector(), right, y) <= metric.scorer(_Detector(), -right, y)
    except (ValueError, TypeError, AttributeError):  # the fits will say what the metric lacks
        return
    if is_backward:
        raise ValueError(
            f"An outlier detector gives -1 and low scores to outliers, but y calls the rare rows {outlier!r} and the "
            f"others {inlier!r}, so {metric.name} would pick the worst model. Pass np.where(y == {outlier!r}, -1, 1)."
        )


class _Detector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts what it is given as X."""

    def predict(self, X: Any) -> Any:
        return X

    decision_function = score_samples = predict
