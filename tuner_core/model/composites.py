"""Put fitted models into scikit-learn's meta-estimators, without fitting them again.

Each is set up around frozen models, which are then swapped for the models themselves. So a clone of it can be fitted.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils import Bunch

from tuner_core.model.responses import response_method
from tuner_core.model.rows import Data


def with_threshold(model: Any, threshold: float) -> Any:
    """Return a classifier that cuts a model's scores at a threshold."""
    method = response_method(model)
    whole = FixedThresholdClassifier(FrozenEstimator(model), threshold=threshold, response_method=method)
    _set_up(whole, np.zeros((2, 1)), model.classes_)
    whole.estimator = whole.estimator_ = model
    return whole


def with_probabilities(model: Any, calibrator: Any, examples: Data) -> Any:
    """Return a classifier in which a fitted `calibrator` turns a model's decision values into probabilities."""
    from sklearn.ensemble import StackingClassifier

    frozen = [("model", FrozenEstimator(model))]
    whole = StackingClassifier(frozen, FrozenEstimator(calibrator), cv="prefit", stack_method="decision_function")
    _set_up(whole, examples.X, examples.y)
    whole.cv, whole.final_estimator, whole.final_estimator_ = None, calibrator, calibrator
    return _thawed(whole, {"model": model})


def averaged(models: Mapping[str, Any], weights: Sequence[float], examples: Data, task: str | None) -> Any:
    """Return the weighted average of named models. `examples` must hold a row of each class."""
    from sklearn.ensemble import VotingClassifier, VotingRegressor

    frozen = [(name, FrozenEstimator(model)) for name, model in models.items()]
    if task == "classifier":
        whole = VotingClassifier(frozen, voting="soft", weights=list(weights))
    else:
        whole = VotingRegressor(frozen, weights=list(weights))
    _set_up(whole, examples.X, examples.y)
    return _thawed(whole, models)


def _set_up(whole: Any, X: Any, y: Any) -> None:
    with config_context(enable_metadata_routing=False):  # nothing is learnt, so there is nothing to route
        whole.fit(X, np.ravel(y))


def _thawed(whole: Any, models: Mapping[str, Any]) -> Any:
    whole.estimators, whole.estimators_ = list(models.items()), list(models.values())
    whole.named_estimators_ = Bunch(**models)
    return whole
