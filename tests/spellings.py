"""Parameters that differ between the supported releases of scikit-learn."""

from contextlib import nullcontext

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder
from sklearn.svm import SVC

HAS_ALPHA = "alpha" in LogisticRegression().get_params()


def penalty(C):
    """Return the parameter that gives a logistic regression this `C`. From 1.10 on, that is `alpha`."""
    return {"alpha": 1 / C} if HAS_ALPHA else {"C": C}


def penalties(*values, prefix=""):
    """Return a grid that gives a logistic regression each of these values of `C`."""
    if HAS_ALPHA:
        return {f"{prefix}alpha": [1 / C for C in values]}
    return {f"{prefix}C": list(values)}


def seeded_target_encoder():
    """Return an encoder with two fixed folds. From 1.9 on, its splitter takes the seed."""
    if TargetEncoder().get_params().get("random_state", "deprecated") is None:
        return TargetEncoder(cv=2, random_state=0)
    return TargetEncoder(cv=KFold(2, shuffle=True, random_state=0))


def expecting_deprecated_probability(model):
    """Expect the warning of an SVM whose `probability` is set. From 1.9 on it is deprecated, but is still shared."""
    is_set = isinstance(model.get_params(deep=False).get("probability"), bool)
    if is_set and SVC().probability == "deprecated":
        return pytest.warns(FutureWarning, match="`probability` parameter was deprecated")
    return nullcontext()
