"""Learn probabilities for a model that has only decision values, from those that it gave out of fold."""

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
_PRICE = 2  # the log-likelihood that each further coefficient must earn, twice Akaike's


def fit_calibrator(margins: Array, codes: Array, weights: Array) -> Any:
    """Return a classifier from a table of decision values to the codes of the classes.

    With many classes, a coefficient for each pair of them would learn the rows by heart. One factor for all decision
    values then serves instead, which leaves the model's own labels as they are.
    """
    from sklearn.linear_model import LogisticRegression

    full = make_pipeline(StandardScaler(), _lightly_penalised())
    with config_context(enable_metadata_routing=False):
        full.fit(margins, codes, logisticregression__sample_weight=weights)
    n_classes, spread = len(full.classes_), margins.std() or 1.0
    if margins.shape[1] != n_classes:
        return full

    def loss(chances: Array) -> float:
        given = chances[np.arange(len(codes)), np.searchsorted(full.classes_, codes)]
        return -len(codes) * float(np.average(np.log(given.clip(min=1e-15)), weights=weights))

    best = optimize.minimize_scalar(
        lambda power: loss(special.softmax(math.exp(power) * margins / spread, axis=1)), bounds=(-3, 5)
    )
    if best.fun - loss(full.predict_proba(margins)) > _PRICE * n_classes**2:
        return full
    scaling = LogisticRegression(max_iter=1000)
    scaling.classes_, scaling.n_features_in_ = full.classes_, n_classes
    scaling.coef_, scaling.intercept_ = math.exp(best.x) / spread * np.eye(n_classes), np.zeros(n_classes)
    return scaling


def _lightly_penalised() -> Any:
    """Return a logistic regression with a small penalty, which scikit-learn calls `alpha` from 1.10 on."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=1000)
    if "alpha" in model.get_params():
        return model.set_params(alpha=_PENALTY)
    return model.set_params(C=1 / _PENALTY)
