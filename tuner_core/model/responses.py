"""A model's response: its finest predictions, which ensembles average and thresholds cut."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

RESPONSE = "response"  # This stands for whichever method `response_method` picks.
METHODS = ("predict_proba", "decision_function", "predict")  # The finest comes first.


def response_method(model: Any) -> str:
    """Return the name of the method that gives a model's finest predictions."""
    for method in METHODS:
        if hasattr(model, method):
            return method
    return "predict"


def ranking_scores(model: Any, X: Any) -> Any:
    """Return the values by which scikit-learn's ROC AUC ranks the rows, for a model of two classes."""
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    return model.predict_proba(X)[:, 1]
