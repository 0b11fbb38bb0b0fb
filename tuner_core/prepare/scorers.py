"""Turn `scoring` into metrics, and refuse those that would mislead."""

import inspect
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from tuner_core.adapters.adapter import adapter_of
from tuner_core.basics.values import signature_of
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import final_step
from tuner_core.model.routing import routes_weights_itself, routing_enabled
from tuner_core.model.rows import Data, take
from tuner_core.model.scoring import Metric, standard_score
from tuner_core.model.signatures import names_weights, takes_weights


def share_an_unusual_score(models: Sequence[Any]) -> bool:
    """Tell whether all models have the same `score` method, which is neither accuracy nor R²."""
    methods = {getattr(type(_scoring_model(model)), "score", None) for model in models}
    return len(methods) == 1 and None not in methods and not scores_as_usual(models[0])


def _scoring_model(model: Any) -> Any:
    """Return the model whose `score` method answers for a pipeline, or for a wrapper such as RFE."""
    model = final_step(model)[1]
    if _passes_score_on(model) and getattr(model, "scoring", None) is None:
        return _scoring_model(model.estimator)
    return model


def _passes_score_on(model: Any) -> bool:
    """Tell whether a model is one of scikit-learn's wrappers, or a drop-in, whose `score` asks its `estimator`."""
    score = getattr(type(model), "score", None)
    is_ours_or_theirs = str(getattr(score, "__module__", "")).startswith(("sklearn.", "tuner_core."))
    if not is_ours_or_theirs or routes_weights_itself(model) or not hasattr(model, "estimator"):
        return False
    return not names_weights(score)


def scores_as_usual(model: Any) -> bool:
    """Tell whether a model's `score` is accuracy or R²."""
    model = _scoring_model(model)
    return bool(standard_score(model)) or adapter_of(model).has_usual_score(model)


def make_metrics(scoring: Any, registry: Registry) -> list[Metric]:
    """Return the metrics, the selecting one first."""
    if isinstance(scoring, Mapping) and not isinstance(scoring.get("name"), str):
        named = list(scoring.items())
    elif isinstance(scoring, list | tuple | set | frozenset):
        specs = sorted(scoring, key=str) if isinstance(scoring, set | frozenset) else scoring
        named = [(_name(spec), spec) for spec in specs]
    else:
        named = [(_name(scoring), scoring)]
    return named_metrics(named, registry)


def named_metrics(named: Sequence[tuple[Any, Any]], registry: Registry) -> list[Metric]:
    """Return a metric for each pair of a name and a scorer."""
    names = [name for name, _ in named]
    if not names or len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"scoring needs one or more metrics with distinct names, not {names!r}.")
    return [_metric(name, spec, registry) for name, spec in named]


def _name(spec: Any) -> str:
    if isinstance(spec, str | Mapping):
        return spec if isinstance(spec, str) else str(spec.get("name"))
    made = re.match(r"make_scorer\((\w+)", repr(spec))
    name = made[1] if made else getattr(spec, "__name__", "")
    return name if name.isidentifier() else "score"


def _without_partial(spec: Any) -> Any:
    return spec.func if isinstance(spec, partial) else spec


def _metric(name: str, spec: Any, registry: Registry) -> Metric:
    if spec is None:
        return Metric(name, None)
    function = _without_partial(spec)
    if re.match(r"sklearn\.metrics\.(?!_scorer|tests)", getattr(function, "__module__", None) or ""):
        raise ValueError(
            f"scoring={_name(function)} looks like it is a metric function rather than a scorer. Use its name, "
            f"or make_scorer({_name(function)}), with greater_is_better=False if it is a loss."
        )
    return Metric(name, registry.make("scorer", spec), spec if isinstance(spec, str) else None)


def scorer_of(metric: Metric, estimator: Any) -> Any:
    """Return a metric as a scikit-learn scorer."""
    return metric.scorer or check_scoring(estimator, allow_none=True) or _own_score


def _own_score(model: Any, *data: Any, **params: Any) -> Any:
    """Score a pipeline whose last step only the space supplies."""
    return model.score(*data, **params)


def refuse_missing_score(metrics: Sequence[Metric], models: Sequence[Any]) -> None:
    """Refuse to rely on a `score` method that isn't there."""
    if all(metric.scorer is not None for metric in metrics):
        return
    for model in models:
        if not hasattr(model, "score"):
            example = ', such as "silhouette",' if hasattr(model, "fit_predict") else ""
            raise ValueError(
                f"{type(model).__name__} has no score method: pass scoring=, a name{example} or a function."
            )


def refuse_bare_metric(metric: Metric, data: Data) -> None:
    """Refuse a function of the true and the predicted values, which can't be called as a scorer."""
    if data.y is None or not (inspect.isfunction(metric.scorer) or isinstance(metric.scorer, partial)):
        return
    try:
        given = signature_of(metric.scorer, follow_wrapped=False).bind_partial("model", "X", "y").arguments
    except TypeError:
        given = {}
    if not given or "y_true" in list(given)[:1]:
        name = _name(_without_partial(metric.scorer))
        raise ValueError(
            f"The scoring function {name} must take (model, X, y). If it takes true and predicted values, pass "
            f"make_scorer({name}), with greater_is_better=False if it is a loss."
        )


def refuse_loss(metric: Metric, data: Data, task: str | None) -> None:
    """Refuse a scorer that gives zero to perfect predictions and more to wrong ones: it would pick the worst model."""
    if metric.standard or not metric.reads_predictions_only:
        return
    perfect, wrong = (_try(metric, data, task, wrong=wrong) for wrong in (False, True))
    by_name = re.match(r"make_scorer\(\w*(_error|_loss|_deviance)(?!.*greater_is_better=False)", repr(metric.scorer))
    judged = isinstance(perfect, float) and isinstance(wrong, float)
    if (abs(perfect) < 1e-6 * wrong) if judged else by_name:
        raise ValueError(
            f"scoring={metric.scorer!r} is a loss, so the search would pick the worst model. "
            "Pass greater_is_better=False to make_scorer."
        )


def accepts_weights(metric: Metric, models: Sequence[Any], data: Data, task: str | None) -> bool:
    """Tell whether a metric can be weighted."""
    if metric.scorer is None:
        return all(_own_score_takes_weights(final_step(model)[1]) for model in models)
    if not metric.reads_predictions_only:
        return takes_weights(metric.scorer)
    # The scorer's signature shows `sample_weight` whatever its metric takes, so ask the metric.
    outcome = _try(metric, data, task, weigh=np.ones)
    if isinstance(outcome, TypeError) and "sample_weight" in str(outcome):
        return False
    # A metric that is content with nonsense for weights never reads them.
    outcomes = (_try(metric, data, task, wrong=wrong, weigh=lambda n_rows: object()) for wrong in (False, True))
    return not all(isinstance(outcome, float) for outcome in outcomes)


def scikit_learn_weights(metric: Metric, estimator: Any) -> bool:
    """Tell whether scikit-learn's searches would weight a metric. They go by its parameters' names alone."""
    scorer = scorer_of(metric, estimator)
    return bool(scorer._accept_sample_weight()) if hasattr(scorer, "_accept_sample_weight") else names_weights(scorer)


def _own_score_takes_weights(model: Any) -> bool:
    if _passes_score_on(model) and not routing_enabled():
        return False
    return takes_weights(model.score)


def _try(metric: Metric, data: Data, task: str | None, wrong: bool = False, weigh: Any = None) -> Any:
    """Score made-up predictions of a few targets. Return the score, or the exception.

    `weigh` makes the weights from the number of rows.
    """
    try:
        values = np.asarray(data.y)
        rows = np.unique(values, axis=0 if values.ndim > 1 else None, return_index=True)[1][:100].repeat(2)
        y, oracle = take(data.y, rows), _Oracle(values[np.roll(rows, 2) if wrong else rows], task)
        with warnings.catch_warnings(action="ignore"):
            return float(metric.scorer(oracle, y, y, **({"sample_weight": weigh(len(y))} if weigh else {})))
    except Exception as error:
        return error


class _Oracle(BaseEstimator):  # type: ignore[misc]
    """Predicts the given answers with full confidence."""

    def __init__(self, answers: Any, task: str | None) -> None:
        self.answers, self.task = answers, task
        self.classes_ = np.unique(answers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self.task
        return tags

    def predict(self, X: Any) -> Any:
        return self.answers

    def predict_proba(self, X: Any) -> Any:
        return (self.answers[:, None] == self.classes_).astype(float)

    def decision_function(self, X: Any) -> Any:
        margins = 100 * (2 * self.predict_proba(X) - 1)
        return margins[:, 1] if len(self.classes_) == 2 else margins
