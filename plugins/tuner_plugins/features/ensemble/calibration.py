"""Learn probabilities for a model that has none, from its out-of-fold decision values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Array = NDArray[Any]

_PENALTY = 0.01
# Each further coefficient must add this much to the log-likelihood, which is twice what Akaike's criterion asks.
_PRICE_PER_COEFFICIENT = 2
_LOG_FACTOR_BOUNDS = (-3, 5)  # The logarithm of the one factor is looked for within these.
_LEAST_PROBABILITY = 1e-15  # This stands for zero, which has no logarithm.


def fit_calibrator(decision_values: Array, codes: Array, weights: Array) -> Any:
    """Return a classifier that turns a table of decision values into probabilities.

    For two classes, that is a logistic regression. With more, a regression has a coefficient for each class and each
    column, and may overfit. So unless it fits clearly better, a softmax with one factor for all decision values serves
    instead, as in temperature scaling. The softmax never changes which class ranks first in a row.

    Parameters
    ----------
    decision_values : ndarray
        A row for each scored row of the folds, with one column, or with one for each class.
    codes : ndarray
        Each row's true class, as its index among the sorted classes.
    weights : ndarray
        Each row's weight.
    """
    regression = make_pipeline(StandardScaler(), _lightly_penalised())
    with config_context(enable_metadata_routing=False):
        regression.fit(decision_values, codes, logisticregression__sample_weight=weights)
    classes = regression.classes_
    if decision_values.shape[1] != len(classes):  # A softmax needs a column for each class.
        return regression

    spread = decision_values.std()
    if spread == 0:
        spread = 1.0
    rows = np.arange(len(codes))
    true_columns = np.searchsorted(classes, codes)

    def negative_log_likelihood(probabilities: Array) -> float:
        of_true_class = probabilities[rows, true_columns].clip(min=_LEAST_PROBABILITY)
        return -len(codes) * float(np.average(np.log(of_true_class), weights=weights))

    def loss_with_factor(log_factor: float) -> float:
        scaled = math.exp(log_factor) * decision_values / spread
        return negative_log_likelihood(special.softmax(scaled, axis=1))

    best = optimize.minimize_scalar(loss_with_factor, bounds=_LOG_FACTOR_BOUNDS)
    regression_loss = negative_log_likelihood(regression.predict_proba(decision_values))
    n_coefficients = len(classes) ** 2
    if best.fun - regression_loss > _PRICE_PER_COEFFICIENT * n_coefficients:
        return regression
    return _softmax_classifier(classes, factor=math.exp(best.x) / spread)


def _softmax_classifier(classes: Array, factor: float) -> Any:
    """Return a fitted classifier whose probabilities are the softmax of its columns times a factor."""
    from sklearn.linear_model import LogisticRegression

    n_classes = len(classes)
    model = LogisticRegression(max_iter=1000)
    model.classes_ = classes
    model.n_features_in_ = n_classes
    model.coef_ = factor * np.eye(n_classes)
    model.intercept_ = np.zeros(n_classes)
    return model


def _lightly_penalised() -> Any:
    """Return a logistic regression with a small penalty, which scikit-learn calls `alpha` from 1.10 on."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=1000)
    if "alpha" in model.get_params():
        return model.set_params(alpha=_PENALTY)
    return model.set_params(C=1 / _PENALTY)
