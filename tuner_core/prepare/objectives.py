"""Choose the metric for scoring="auto", and refuse labels that an outlier detector would read backwards."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin

from tuner_core.adapters.adapter import Objective, adapter_of
from tuner_core.basics.own_code import is_own_or_script
from tuner_core.basics.values import is_estimator
from tuner_core.model.building import final_step, is_frozen, transforms_target
from tuner_core.model.scoring import Metric
from tuner_core.prepare import scorers, spaces
from tuner_core.prepare.splitting.layout import Layout

_IMBALANCE = 0.9  # With this share of the rows in one class, accuracy rewards ignoring the others.
_MOST_OUTLIERS = 0.4  # If the rarer of two labels has more than this share of the rows, either may mean an outlier.


def automatic_scoring(models: Sequence[Any], tuned: Collection[str], layout: Layout) -> Any:
    """Return what scoring="auto" stands for, or None for the model's own `score` method.

    `tuned` holds the names of the space's parameters.
    """
    objective = _common_objective(models, tuned)
    if objective is not None:
        return objective.scoring

    task = spaces.task_of(models)
    if task is None or scorers.share_an_unusual_score(models):
        return None
    if task == "regressor":
        return "r2"
    return "balanced_accuracy" if _is_imbalanced(layout) else "accuracy"


def _is_imbalanced(layout: Layout) -> bool:
    if layout.classes is None:
        return False
    largest_class = np.bincount(layout.classes).max()
    return bool(largest_class >= _IMBALANCE * layout.n_rows)


def _common_objective(models: Sequence[Any], tuned: Collection[str]) -> Objective | None:
    """Return the objective that all the models are trained for, if there is one."""
    objectives = []
    for model in models:
        objectives += _objectives(model, tuned)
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
    """Return the objective of the last step, or those of the models that it wraps.

    None stands for a model that calls for no special metric. `path` is the prefix of this model's parameter names.
    """
    path, last = final_step(model, path)
    if not is_estimator(last) or _is_scored_as_user_says(last):
        return [None]
    objective = adapter_of(last).objective(last, _as_seen_from(path, tuned))
    if objective:
        return [objective]

    # A wrapper may transform y. A quantile's loss still suits the model then, but a loss for counts doesn't. So only
    # the required objectives are kept, which are those for which R² or accuracy would pick the wrong model.
    required: list[Objective | None] = []
    for name, predictor in _predictors(last):
        for inner in _objectives(predictor, tuned, f"{path}{name}__"):
            required.append(inner if inner and inner.is_required else None)
    if not required:
        return [None]

    if any(required) and _reverses_target(last):
        raise ValueError(
            f"{type(last).__name__} reverses the order of y, which turns a quantile into its opposite: pass scoring=, "
            'as in {"name": "neg_mean_pinball_loss", "alpha": 0.1}.'
        )
    return required


def _is_scored_as_user_says(model: Any) -> bool:
    """Tell whether the user wrote a model's `score` method, or set its `scoring` parameter."""
    score = getattr(type(model), "score", None)
    if is_own_or_script(getattr(score, "__module__", None)):
        return True
    return getattr(model, "scoring", None) not in (None, "loss")  # "loss" is the default of HistGradientBoosting.


def _reverses_target(wrapper: Any) -> bool:
    """Tell whether a wrapper changes y by a falling function, going by two values of y."""
    if not transforms_target(wrapper) or wrapper.func is None:
        return False
    with np.errstate(all="ignore"):
        rising = np.array([[0.25], [0.5]])
        first, second = np.ravel(wrapper.func(rising))
    return bool(first > second)


def _predictors(wrapper: Any) -> list[tuple[str, Any]]:
    """Return the models whose predictions a wrapper hands on or averages, as pairs of a name and a model."""
    if is_frozen(wrapper):
        return []
    params = wrapper.get_params(deep=False)
    for name in ("final_estimator", "estimator", "regressor", "classifier"):
        if name in params:
            model = params[name]
            return [(name, model)] if is_estimator(model) else []

    members = params.get("estimators")
    if not isinstance(members, list):
        return []
    return [pair for pair in members if isinstance(pair, tuple) and is_estimator(pair[-1])]


def _as_seen_from(path: str, tuned: Collection[str]) -> set[str]:
    """Return the tuned names as the adapter of the step at `path` gets them.

    The step's own names lose their prefix. The other names get "__" at the end, so that none can pass for the step's.
    A parameter whose value is the step itself, or a model around it, is left out.
    """
    names = set()
    for name in tuned:
        chooses_this_step = path.startswith(f"{name}__")
        if name.startswith(path):
            names.add(name.removeprefix(path))
        elif not chooses_this_step:
            names.add(f"{name}__")
    return names


def refuse_backward_labels(models: Sequence[Any], layout: Layout, metric: Metric) -> None:
    """Refuse labels by which a detector that finds the rare rows would score worse than one that finds all others."""
    if spaces.estimator_types(models) != {"outlier_detector"} or not metric.reads_predictions_only:
        return
    if layout.classes is None or layout.labels is None or len(layout.labels) != 2:
        return
    counts = np.bincount(layout.classes)
    if counts.min() > _MOST_OUTLIERS * layout.n_rows:
        return

    rarer_first = layout.labels[np.argsort(counts)]
    outlier, inlier = rarer_first.tolist()
    if _rewards_wrong_detector(metric, outlier, inlier):
        raise ValueError(
            f"An outlier detector gives -1 and low scores to outliers, but y calls the rare rows {outlier!r} and the "
            f"others {inlier!r}, so {metric.name} would pick the worst model. Pass np.where(y == {outlier!r}, -1, 1)."
        )


def _rewards_wrong_detector(metric: Metric, outlier: Any, inlier: Any) -> bool:
    """Tell whether, with these two labels, a detector that is always wrong scores as well as one that is right."""
    y = np.array([outlier, inlier, inlier, inlier])
    right_predictions = np.array([-1, 1, 1, 1])
    try:
        with warnings.catch_warnings(action="ignore"):
            right_score = metric.scorer(_Detector(), right_predictions, y)
            wrong_score = metric.scorer(_Detector(), -right_predictions, y)
            return bool(right_score <= wrong_score)
    except (ValueError, TypeError, AttributeError):  # The fits will say what the metric lacks.
        return False


class _Detector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts what it is given as X."""

    def predict(self, X: Any) -> Any:
        return X

    decision_function = score_samples = predict
