"""Turn `scoring` into metrics, and refuse those that would mislead."""

import inspect
import logging
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from tuner_core.adapters.adapter import adapter_of
from tuner_core.basics.values import signature_of
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import final_step
from tuner_core.model.routing import is_search_cv, routing_enabled
from tuner_core.model.rows import Data, take
from tuner_core.model.scoring import Metric, name_of_own_score
from tuner_core.model.signatures import names_weights, takes_weights

logger = logging.getLogger("tuner_core")

# These match the module of a function such as `mean_squared_error`, and the `repr` of a scorer that maximises a loss.
_METRIC_MODULE = re.compile(r"sklearn\.metrics\.(?!_scorer|tests)")
_MAXIMISED_LOSS = re.compile(r"make_scorer\(\w*(_error|_loss|_deviance)(?!.*greater_is_better=False)")
_MOST_TARGETS = 100  # A scorer is tried out on at most this many distinct values of y.


def share_an_unusual_score(models: Sequence[Any]) -> bool:
    """Tell whether all models have the same `score` method, which is neither accuracy nor R²."""
    methods = {_score_method(_scoring_model(model)) for model in models}
    if len(methods) != 1 or None in methods:
        return False
    return not scores_as_usual(models[0])


def _score_method(model: Any) -> Any:
    return getattr(type(model), "score", None)


def _scoring_model(model: Any) -> Any:
    """Return the inner model whose `score` is called, if this is a pipeline or a wrapper such as RFE."""
    _, model = final_step(model)
    if _passes_score_on(model) and getattr(model, "scoring", None) is None:
        return _scoring_model(model.estimator)
    return model


def _passes_score_on(model: Any) -> bool:
    """Tell whether a model is one of scikit-learn's wrappers, or a drop-in, whose `score` asks its `estimator`."""
    score = _score_method(model)
    module = str(getattr(score, "__module__", ""))
    if not module.startswith(("sklearn.", "tuner_core.")):
        return False
    if is_search_cv(model) or not hasattr(model, "estimator"):
        return False
    # A `score` that works out a score itself names `sample_weight`. One that only passes on its arguments doesn't.
    return not names_weights(score)


def scores_as_usual(model: Any) -> bool:
    """Tell whether a model's `score` is accuracy or R²."""
    model = _scoring_model(model)
    return bool(name_of_own_score(model)) or adapter_of(model).has_usual_score(model)


def make_metrics(scoring: Any, registry: Registry) -> list[Metric]:
    """Return the metrics, the selecting one first."""
    # A mapping with a text under "name" is one scorer with its arguments. Any other holds scorers by their names.
    if isinstance(scoring, Mapping) and not isinstance(scoring.get("name"), str):
        return named_metrics(list(scoring.items()), registry)

    if isinstance(scoring, set | frozenset):
        specs = sorted(scoring, key=str)
    elif isinstance(scoring, list | tuple):
        specs = list(scoring)
    else:
        specs = [scoring]
    named = [(_name_of(spec), spec) for spec in specs]
    return named_metrics(named, registry)


def named_metrics(named: Sequence[tuple[Any, Any]], registry: Registry) -> list[Metric]:
    """Return a metric for each pair of a name and a scorer."""
    names = [name for name, _ in named]
    are_distinct = len(set(names)) == len(names)
    are_texts = all(isinstance(name, str) for name in names)
    if not names or not are_distinct or not are_texts:
        raise ValueError(f"scoring needs one or more metrics with distinct names, not {names!r}.")
    return [_metric(name, spec, registry) for name, spec in named]


def _name_of(spec: Any) -> str:
    """Return the name for a scorer that was given without one. If nothing better can be found, that is "score"."""
    if isinstance(spec, str):
        return spec
    if isinstance(spec, Mapping):
        return str(spec.get("name"))
    match = re.match(r"make_scorer\((?P<function>\w+)", repr(spec))
    name = match["function"] if match else getattr(spec, "__name__", "")
    return name if name.isidentifier() else "score"


def _without_partial(spec: Any) -> Any:
    return spec.func if isinstance(spec, partial) else spec


def _metric(name: str, spec: Any, registry: Registry) -> Metric:
    if spec is None:
        return Metric(name, None)

    function = _without_partial(spec)
    module = getattr(function, "__module__", None) or ""
    if _METRIC_MODULE.match(module):
        function_name = _name_of(function)
        raise ValueError(
            f"scoring={function_name} looks like it is a metric function rather than a scorer. Use its name, "
            f"or make_scorer({function_name}), with greater_is_better=False if it is a loss."
        )
    standard_name = spec if isinstance(spec, str) else None
    return Metric(name, registry.make("scorer", spec), standard_name)


def scorer_of(metric: Metric, estimator: Any) -> Any:
    """Return a metric as a scikit-learn scorer."""
    if metric.scorer:
        return metric.scorer
    scorer = check_scoring(estimator, allow_none=True)
    return _own_score if scorer is None else scorer


def _own_score(model: Any, *data: Any, **params: Any) -> Any:
    """Score a pipeline whose last step only the space supplies."""
    return model.score(*data, **params)


def refuse_missing_score(metrics: Sequence[Metric], models: Sequence[Any]) -> None:
    """Refuse to rely on a `score` method that isn't there."""
    if not any(metric.is_own_score for metric in metrics):
        return
    for model in models:
        if not hasattr(model, "score"):
            example = ', such as "silhouette",' if hasattr(model, "fit_predict") else ""
            raise ValueError(
                f"{type(model).__name__} has no score method: pass scoring=, a name{example} or a function."
            )


def refuse_bare_metric(metric: Metric, data: Data) -> None:
    """Refuse a function of the true and the predicted values, which can't be called as a scorer."""
    is_function = inspect.isfunction(metric.scorer) or isinstance(metric.scorer, partial)
    if data.y is None or not is_function or _takes_model_first(metric.scorer):
        return
    name = _name_of(_without_partial(metric.scorer))
    raise ValueError(
        f"The scoring function {name} must take (model, X, y). If it takes true and predicted values, pass "
        f"make_scorer({name}), with greater_is_better=False if it is a loss."
    )


def _takes_model_first(function: Any) -> bool:
    """Tell whether a function takes three arguments, of which the first isn't called `y_true`."""
    try:
        signature = signature_of(function, follow_wrapped=False)
        names = list(signature.bind_partial("model", "X", "y").arguments)
    except TypeError:
        return False
    return bool(names) and names[0] != "y_true"


def refuse_loss(metric: Metric, data: Data, task: str | None) -> None:
    """Refuse a scorer that gives zero to perfect predictions and more to wrong ones: it would pick the worst model."""
    is_chosen_by_name = bool(metric.standard)
    if is_chosen_by_name or not metric.reads_predictions_only:
        return
    perfect_score = _try_scorer(metric, data, task)
    wrong_score = _try_scorer(metric, data, task, is_wrong=True)

    if isinstance(perfect_score, float) and isinstance(wrong_score, float):
        # This holds if the wrong score is positive, and the perfect one is as good as zero beside it.
        is_loss = abs(perfect_score) < 1e-6 * wrong_score
    else:  # It can't score made-up predictions, so only its name can tell.
        is_loss = bool(_MAXIMISED_LOSS.match(repr(metric.scorer)))
    if is_loss:
        raise ValueError(
            f"scoring={metric.scorer!r} is a loss, so the search would pick the worst model. "
            "Pass greater_is_better=False to make_scorer."
        )


def accepts_weights(metric: Metric, models: Sequence[Any], data: Data, task: str | None) -> bool:
    """Tell whether a metric can be weighted."""
    if metric.is_own_score:
        return all(map(_own_score_takes_weights, models))
    if not metric.reads_predictions_only:
        return takes_weights(metric.scorer)

    # The scorer's signature shows `sample_weight` whatever its metric takes, so the metric is tried out.
    score_or_error = _try_scorer(metric, data, task, make_weights=np.ones)
    if isinstance(score_or_error, TypeError) and "sample_weight" in str(score_or_error):
        return False

    # A metric that reads its weights fails when they are nonsense. If it doesn't fail, it ignores them.
    for is_wrong in (False, True):
        score_or_error = _try_scorer(metric, data, task, is_wrong, make_weights=lambda n_rows: object())
        if isinstance(score_or_error, Exception):
            return True
    return False


def scikit_learn_weights(metric: Metric, estimator: Any) -> bool:
    """Tell whether scikit-learn's searches would weight a metric. They go by the names in a signature alone."""
    scorer = scorer_of(metric, estimator)
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return names_weights(scorer)


def _own_score_takes_weights(model: Any) -> bool:
    _, last = final_step(model)
    # Without metadata routing, the `score` of a wrapper such as GridSearchCV refuses any keyword.
    if _passes_score_on(last) and not routing_enabled():
        return False
    return takes_weights(last.score)


def _try_scorer(
    metric: Metric,
    data: Data,
    task: str | None,
    is_wrong: bool = False,
    make_weights: Callable[[int], Any] | None = None,
) -> float | Exception:
    """Score made-up predictions of a few targets, which are all right or all wrong. Return the score, or the error.

    `make_weights` makes the weights from the number of rows.
    """
    try:
        targets = np.asarray(data.y)
        _, first_rows = np.unique(targets, axis=0 if targets.ndim > 1 else None, return_index=True)
        rows = first_rows[:_MOST_TARGETS].repeat(2)
        y = take(data.y, rows)

        # Each target comes twice, so a shift by two rows gives every row another target.
        predicted_rows = np.roll(rows, 2) if is_wrong else rows
        model = _FixedPredictor(targets[predicted_rows], task)
        with warnings.catch_warnings(action="ignore"):
            params = {"sample_weight": make_weights(len(y))} if make_weights else {}
            return float(metric.scorer(model, y, y, **params))  # The model ignores X, so y can stand in for it.
    except Exception as error:  # A user's metric may raise anything here, and still work on real predictions.
        logger.debug("The metric %r failed on made-up predictions.", metric.name, exc_info=True)
        return error


class _FixedPredictor(BaseEstimator):  # type: ignore[misc]
    """Predicts the given answers with full confidence."""

    def __init__(self, answers: Any, task: str | None) -> None:
        self.answers = answers
        self.task = task
        self.classes_ = np.unique(answers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self.task
        return tags

    def predict(self, X: Any) -> Any:
        return self.answers

    def predict_proba(self, X: Any) -> Any:
        is_answer = self.answers[:, None] == self.classes_
        return is_answer.astype(float)

    def decision_function(self, X: Any) -> Any:
        margins = 100 * (2 * self.predict_proba(X) - 1)  # That is 100 for the answer, and -100 for any other class.
        return margins[:, 1] if len(self.classes_) == 2 else margins
