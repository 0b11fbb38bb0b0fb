"""Put fitted models into scikit-learn's meta-estimators without fitting them again, so that the whole needs no Tuner.

Each is set up around frozen models, which are then swapped for the models themselves. So a clone of it can be fitted.
"""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Bunch

from tuner_core import adapter_of

_BY_LABEL = ("class_weight", "class_weights", "sampling_strategy")
_TINY = 1e-12  # stands for a probability of zero, which has no logarithm


def score_method(model: Any) -> str | None:
    """Return the name of the method that gives a classifier's finest predictions, unless it has only labels."""
    return next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), None)


def are_probabilities(values: Any) -> bool:
    """Tell whether values could be probabilities. With its own objective, a model may give raw scores as such."""
    return bool(np.min(values) >= 0 and np.max(values) <= 1)


def with_threshold(model: Any, threshold: float, X: Any) -> Any:
    """Return a classifier that cuts a model's scores for the second of the sorted classes. `X` is a few rows."""
    method = score_method(model)
    classes = np.sort(model.classes_)
    if method == "predict_proba" and _is_one_column(scores := model.predict_proba(copy.deepcopy(X))):
        # scikit-learn's threshold needs two columns, or decision values.
        if are_probabilities(scores) and 0 < threshold < 1:
            model = with_probabilities(model, None, X, np.resize(classes, len(scores)))
        else:
            model = with_probabilities(model, _linear(2), X, np.resize(classes, len(scores)))
            method = "decision_function"
    positive = None if _has_sorted_classes(model) else classes.tolist()[1]
    frozen = FrozenEstimator(model)
    whole = FixedThresholdClassifier(frozen, threshold=threshold, pos_label=positive, response_method=method)
    _set_up(whole, np.zeros((2, 1)), classes)
    whole.estimator = model
    whole.estimator_ = model
    return whole


def can_vote(model: Any, X: Any) -> bool:
    """Tell whether a classifier has a column of probabilities for each class, in the order that a vote assumes."""
    if score_method(model) != "predict_proba" or not _has_sorted_classes(model):
        return False
    return not _is_one_column(model.predict_proba(copy.deepcopy(X)))


def with_probabilities(model: Any, calibrator: Any, X: Any, y: Any) -> Any:
    """Return a classifier that can vote. `y` must hold every class.

    A fitted `calibrator` makes probabilities of the model's scores: those of the sorted classes, or of the second of
    two. With None, the scores are probabilities already.
    """
    from sklearn.ensemble import StackingClassifier

    method = score_method(model)
    classes = np.sort(model.classes_)
    steps = [*_sorting_steps(model), *([calibrator] if calibrator else _steps_that_keep_probabilities(len(classes)))]
    final = make_pipeline(*steps) if len(steps) > 1 else steps[0]
    template = for_class_codes(model, classes)
    if method == "predict_proba" and np.shape(model.predict_proba(copy.deepcopy(X)))[1:] == (1,):
        # A stack would drop that column. A vote hands it on as it is.
        vote = averaged({"model": model}, {"model": template}, [1.0], X, y, "classifier")
        model = template = make_pipeline(vote, _linear(2))
        method = "decision_function"
    whole = StackingClassifier([("model", FrozenEstimator(model))], FrozenEstimator(final), cv="prefit")
    _set_up(whole.set_params(stack_method=method), X, y)
    whole.cv = None
    whole.final_estimator = final
    whole.final_estimator_ = final
    return _thawed(whole, {"model": model}, {"model": template})


def averaged(
    models: Mapping[str, Any], templates: Mapping[str, Any], weights: Sequence[float], X: Any, y: Any, task: str | None
) -> Any:
    """Return the weighted average of named models. A clone of it fits the `templates`. `y` must hold every class."""
    from sklearn.ensemble import VotingClassifier, VotingRegressor

    frozen = [(name, FrozenEstimator(model)) for name, model in models.items()]
    if task == "classifier":
        whole = VotingClassifier(frozen, voting="soft", weights=list(weights))
    else:
        whole = VotingRegressor(frozen, weights=list(weights))
    _set_up(whole, X, y)
    return _thawed(whole, models, templates)


def on_own_copy(model: Any) -> Any:
    """Return a model that gets a copy of X, so that no other sees what it writes."""
    return Pipeline([("copy", FunctionTransformer(copy.deepcopy)), ("model", model)])


def for_class_codes(model: Any, classes: Any) -> Any:
    """Return a model whose class weights suit a vote or a stack, which fit their members on 0, 1, 2 and so on."""
    codes = {label: code for code, label in enumerate(classes.tolist())}
    if all(label == code for label, code in codes.items()):
        return model
    changes: dict[str, Any] = {}
    params = model.get_params()
    for name, value in params.items():
        owner = params.get(name.rpartition("__")[0], model)
        if name.endswith(_BY_LABEL) and isinstance(value, dict) and value.keys() <= codes.keys():
            if not adapter_of(owner).weighs_classes_by_code:
                changes[name] = {codes[label]: item for label, item in value.items()}
        elif name.endswith(("class_names", "classes")) and np.ndim(value) == 1 and set(value) == codes.keys():
            changes[name] = [codes[label] for label in value]
    return clone(model).set_params(**changes) if changes else model


def _is_one_column(scores: Any) -> bool:
    return np.shape(scores)[1:] in ((), (1,))


def _has_sorted_classes(model: Any) -> bool:
    return bool(np.array_equal(model.classes_, np.sort(model.classes_)))


def _sorting_steps(model: Any) -> list[Any]:
    """Return the steps that turn what a stack reads from a model into scores for the sorted classes."""
    if _has_sorted_classes(model):
        return []
    if len(model.classes_) > 2:
        return [FunctionTransformer(np.take, kw_args={"indices": np.argsort(model.classes_), "axis": 1})]
    return [FunctionTransformer(partial(np.subtract, 1) if hasattr(model, "predict_proba") else np.negative)]


def _steps_that_keep_probabilities(n_classes: int) -> list[Any]:
    """Return the steps of a classifier that gives back the probabilities it gets: the logarithm, and its inverse."""
    return [
        FunctionTransformer(np.clip, kw_args={"a_min": _TINY, "a_max": 1 - _TINY}),
        FunctionTransformer(special.logit if n_classes == 2 else np.log),
        _linear(n_classes),
    ]


def _linear(n_classes: int) -> Any:
    """Return a fitted classifier whose decision values are its columns."""
    from sklearn.linear_model import LogisticRegression

    n_columns = 1 if n_classes == 2 else n_classes
    model = LogisticRegression(max_iter=1000)
    model.classes_ = np.arange(n_classes)
    model.n_features_in_ = n_columns
    model.coef_ = np.eye(n_columns)
    model.intercept_ = np.zeros(n_columns)
    return model


def _set_up(whole: Any, X: Any, y: Any) -> None:
    with config_context(enable_metadata_routing=False):  # nothing is learnt, so there is nothing to route
        whole.fit(copy.deepcopy(X), np.ravel(y))


def _thawed(whole: Any, models: Mapping[str, Any], templates: Mapping[str, Any]) -> Any:
    whole.estimators = list(templates.items())
    whole.estimators_ = list(models.values())
    whole.named_estimators_ = Bunch(**models)
    return whole
