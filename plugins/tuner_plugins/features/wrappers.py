"""Put fitted models into scikit-learn's meta-estimators without fitting them again, so that the whole needs no Tuner.

A meta-estimator's `fit` would clone the models within it and fit them anew. So each is made around a `FrozenEstimator`
of each model, whose `fit` does nothing, and is fitted on a few rows to get its own attributes. The frozen models are
then swapped for the models themselves, so that a clone of the whole can really be fitted. What such a clone fits in
place of a model is that model's template.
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

# These parameters may be a dict with the classes as its keys, or a list of the classes.
_DICTS_BY_CLASS = ("class_weight", "class_weights", "sampling_strategy")
_LISTS_OF_CLASSES = ("class_names", "classes")
_LEAST_PROBABILITY = 1e-12  # This stands for a probability of zero, which has no logarithm.


def score_method(model: Any) -> str | None:
    """Return the name of the method that gives a classifier's scores, or None if it predicts only labels."""
    for name in "predict_proba", "decision_function":
        if hasattr(model, name):
            return name
    return None


def are_probabilities(values: Any) -> bool:
    """Tell whether values could be probabilities. With a custom objective, `predict_proba` may give raw scores."""
    return bool(np.min(values) >= 0 and np.max(values) <= 1)


def with_threshold(model: Any, threshold: float, X: Any) -> Any:
    """Return a classifier that predicts the second of the sorted classes where a model's score reaches a threshold.

    `X` is a few rows on which the model may be tried.
    """
    method = score_method(model)
    classes = np.sort(model.classes_)
    if method == "predict_proba":
        scores = model.predict_proba(copy.deepcopy(X))
        # scikit-learn's threshold needs two columns of probabilities, or else decision values.
        if _is_one_column(scores):
            made_up_y = np.resize(classes, len(scores))
            # `with_probabilities` clips probabilities, so they never come out as exactly 0 or 1.
            if are_probabilities(scores) and 0 < threshold < 1:
                model = with_probabilities(model, calibrator=None, X=X, y=made_up_y)
            else:  # The scores are passed on unchanged, as decision values.
                model = with_probabilities(model, calibrator=_identity_classifier(n_classes=2), X=X, y=made_up_y)
                method = "decision_function"

    # By default, the second of the model's own `classes_` would be the positive one.
    positive_class = None if _has_sorted_classes(model) else classes.tolist()[1]
    frozen = FrozenEstimator(model)
    wrapper = FixedThresholdClassifier(frozen, threshold=threshold, pos_label=positive_class, response_method=method)
    _set_up(wrapper, X=np.zeros((2, 1)), y=classes)  # This fit asks for no predictions, so any rows will do.
    wrapper.estimator = model
    wrapper.estimator_ = model
    return wrapper


def can_vote(model: Any, X: Any) -> bool:
    """Tell whether a classifier has a column of probabilities for each class, in the order that a vote assumes."""
    if score_method(model) != "predict_proba" or not _has_sorted_classes(model):
        return False
    probabilities = model.predict_proba(copy.deepcopy(X))
    return not _is_one_column(probabilities)


def with_probabilities(model: Any, calibrator: Any, X: Any, y: Any) -> Any:
    """Return a classifier that can vote: a stack of one model, whose final estimator gives the probabilities.

    Parameters
    ----------
    model : estimator
        A fitted classifier.
    calibrator : estimator or None
        A fitted classifier that turns the model's scores into probabilities. It gets a column for each of the sorted
        classes or, if there are two, only the second's column. With None, the scores are probabilities already.
    X, y : array-like
        A few rows, which must hold every class.
    """
    from sklearn.ensemble import StackingClassifier

    method = score_method(model)
    classes = np.sort(model.classes_)
    final_estimator = _final_estimator(model, calibrator, len(classes))
    template = for_class_codes(model, classes)

    if method == "predict_proba":
        probabilities = model.predict_proba(copy.deepcopy(X))
        if np.shape(probabilities)[1:] == (1,):
            # With two classes, a stack drops the first column of probabilities, which here is the only one. So the
            # column is passed on as a decision value. A vote of one model serves as the transformer that gives it.
            vote = averaged({"model": model}, {"model": template}, weights=[1.0], X=X, y=y, task="classifier")
            model = make_pipeline(vote, _identity_classifier(n_classes=2))
            template = model
            method = "decision_function"

    frozen_models = [("model", FrozenEstimator(model))]
    stack = StackingClassifier(frozen_models, FrozenEstimator(final_estimator), cv="prefit", stack_method=method)
    _set_up(stack, X, y)
    stack.cv = None  # With "prefit", a clone would not fit its model.
    stack.final_estimator = final_estimator
    stack.final_estimator_ = final_estimator
    _unfreeze(stack, models={"model": model}, templates={"model": template})
    return stack


def averaged(
    models: Mapping[str, Any], templates: Mapping[str, Any], weights: Sequence[float], X: Any, y: Any, task: str | None
) -> Any:
    """Return the weighted average of named models. A clone of it fits the `templates`. `y` must hold every class."""
    from sklearn.ensemble import VotingClassifier, VotingRegressor

    frozen_models = [(name, FrozenEstimator(model)) for name, model in models.items()]
    if task == "classifier":
        vote = VotingClassifier(frozen_models, voting="soft", weights=list(weights))
    else:
        vote = VotingRegressor(frozen_models, weights=list(weights))
    _set_up(vote, X, y)
    _unfreeze(vote, models, templates)
    return vote


def on_own_copy(model: Any) -> Any:
    """Return a model that gets a copy of X, so that no other model sees what it writes to X."""
    return Pipeline([("copy", FunctionTransformer(copy.deepcopy)), ("model", model)])


def for_class_codes(model: Any, classes: Any) -> Any:
    """Return a model's template for a vote or a stack, which fit their members on the codes 0, 1, 2 and so on.

    Parameters that name classes are translated: `class_weight={"ill": 5, "well": 1}` becomes `{0: 5, 1: 1}`. If there
    are none, the template is the model itself.
    """
    codes = {label: code for code, label in enumerate(classes.tolist())}
    if all(label == code for label, code in codes.items()):
        return model

    changes: dict[str, Any] = {}
    params = model.get_params()
    for name, value in params.items():
        if name.endswith(_DICTS_BY_CLASS) and _is_dict_by_class(value, codes):
            owner_path, _, _ = name.rpartition("__")
            owner = params.get(owner_path, model)
            if not adapter_of(owner).weighs_classes_by_code:
                changes[name] = {codes[label]: item for label, item in value.items()}
        elif name.endswith(_LISTS_OF_CLASSES) and _is_list_of_classes(value, codes):
            changes[name] = [codes[label] for label in value]

    if not changes:
        return model
    return clone(model).set_params(**changes)


def _is_dict_by_class(value: Any, codes: Mapping[Any, int]) -> bool:
    return isinstance(value, dict) and value.keys() <= codes.keys()


def _is_list_of_classes(value: Any, codes: Mapping[Any, int]) -> bool:
    return np.ndim(value) == 1 and set(value) == codes.keys()


def _is_one_column(scores: Any) -> bool:
    """Tell whether there is one score for each row, in a flat array or in a table."""
    row_shape = np.shape(scores)[1:]
    return row_shape in ((), (1,))


def _has_sorted_classes(model: Any) -> bool:
    return bool(np.array_equal(model.classes_, np.sort(model.classes_)))


def _final_estimator(model: Any, calibrator: Any, n_classes: int) -> Any:
    """Return the classifier that turns what a stack reads from a model into probabilities of the sorted classes."""
    steps = []
    if not _has_sorted_classes(model):
        steps.append(_sorting_step(model))
    if calibrator:
        steps.append(calibrator)
    else:
        steps += _steps_that_keep_probabilities(n_classes)

    if len(steps) == 1:
        return steps[0]
    return make_pipeline(*steps)


def _sorting_step(model: Any) -> Any:
    """Return the step that turns the scores of a model with unsorted classes into those for the sorted classes."""
    if len(model.classes_) > 2:
        return FunctionTransformer(np.take, kw_args={"indices": np.argsort(model.classes_), "axis": 1})
    # For two classes a stack reads one column, which is then that of the wrong class.
    if hasattr(model, "predict_proba"):
        one_minus = partial(np.subtract, 1)
        return FunctionTransformer(one_minus)
    return FunctionTransformer(np.negative)


def _steps_that_keep_probabilities(n_classes: int) -> list[Any]:
    """Return the steps of a classifier that gives back the probabilities it gets.

    They take the log-odds or the logarithm, which the last step's logistic function or softmax undoes.
    """
    bounds = {"a_min": _LEAST_PROBABILITY, "a_max": 1 - _LEAST_PROBABILITY}
    clip = FunctionTransformer(np.clip, kw_args=bounds)
    logarithm = FunctionTransformer(special.logit if n_classes == 2 else np.log)
    return [clip, logarithm, _identity_classifier(n_classes)]


def _identity_classifier(n_classes: int) -> Any:
    """Return a fitted classifier whose decision values are the columns that it is given."""
    from sklearn.linear_model import LogisticRegression

    n_columns = 1 if n_classes == 2 else n_classes
    model = LogisticRegression(max_iter=1000)
    model.classes_ = np.arange(n_classes)
    model.n_features_in_ = n_columns
    model.coef_ = np.eye(n_columns)
    model.intercept_ = np.zeros(n_columns)
    return model


def _set_up(meta_estimator: Any, X: Any, y: Any) -> None:
    """Fit a meta-estimator around frozen models, which gives it its own fitted attributes."""
    with config_context(enable_metadata_routing=False):  # Nothing is learnt, so there is nothing to route.
        meta_estimator.fit(copy.deepcopy(X), np.ravel(y))


def _unfreeze(vote_or_stack: Any, models: Mapping[str, Any], templates: Mapping[str, Any]) -> None:
    """Replace the frozen models: with the fitted ones for predicting, and with their templates for a clone to fit."""
    vote_or_stack.estimators = list(templates.items())
    vote_or_stack.estimators_ = list(models.values())
    vote_or_stack.named_estimators_ = Bunch(**models)
