"""Choose the metric for scoring="auto", and refuse labels that an outlier detector would read backwards."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import get_tags

from tuner_core.adapters.adapter import Objective, adapter_of
from tuner_core.basics.own_code import is_own_or_script
from tuner_core.basics.values import is_estimator
from tuner_core.model.building import final_step, is_frozen, transforms_target
from tuner_core.model.scoring import Metric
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
    objectives = [objective for model in models for objective in _objectives(model, tuned)]
    first, *others = objectives
    if all(other == first for other in others):
        return first
    for objective in objectives:
        if objective and objective.is_required:
            raise ValueError(
                'The candidates are trained for different objectives, so scoring="auto" has no metric that is fair to '
                f"all. Pass the one that you care about, such as scoring={objective.scoring!r}."
            )
    return None


def _objectives(model: Any, tuned: Collection[str], path: str = "") -> list[Objective | None]:
    """Return the objective of the last step, or those of the models that predict for it."""
    path, last = final_step(model, path)
    has_own_score = is_own_or_script(getattr(getattr(type(last), "score", None), "__module__", None))
    if has_own_score or not is_estimator(last) or getattr(last, "scoring", None) not in (None, "loss"):
        return [None]  # the user has said how it is to be scored
    if objective := adapter_of(last).objective(last, _as_seen_from(path, tuned)):
        return [objective]
    inner = [one for name, part in _predictors(last) for one in _objectives(part, tuned, f"{path}{name}__")]
    if any(one and one.is_required for one in inner) and _reverses_target(last):
        raise ValueError(
            f"{type(last).__name__} reverses the order of y, which turns a quantile into its opposite: pass scoring=, "
            'as in {"name": "neg_mean_pinball_loss", "alpha": 0.1}.'
        )
    # A wrapper may change y, which keeps a quantile what it is, but not a count.
    return [one if one and one.is_required else None for one in inner] or [None]


def _reverses_target(wrapper: Any) -> bool:
    if not transforms_target(wrapper) or wrapper.func is None:
        return False
    with np.errstate(all="ignore"):
        low, high = np.ravel(wrapper.func(np.array([[0.25], [0.5]])))
    return bool(low > high)


def _predictors(wrapper: Any) -> list[tuple[str, Any]]:
    """Return the models whose predictions a wrapper hands on or averages, each after its name."""
    params = {} if is_frozen(wrapper) else wrapper.get_params(deep=False)
    for name in "final_estimator", "estimator", "regressor", "classifier":
        if name in params:
            return [(name, params[name])] if is_estimator(params[name]) else []
    members = params.get("estimators")
    if not isinstance(members, list):
        return []
    return [pair for pair in members if isinstance(pair, tuple) and is_estimator(pair[-1])]


def _as_seen_from(path: str, tuned: Collection[str]) -> set[str]:
    """Return the tuned names, a step's own without its prefix, and with "__" in all others."""
    own = {name.removeprefix(path) for name in tuned if name.startswith(path)}
    others = (f"{name}__" for name in tuned if not name.startswith(path))
    return own | {name for name in others if not path.startswith(name)}  # those put this very step in its place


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
