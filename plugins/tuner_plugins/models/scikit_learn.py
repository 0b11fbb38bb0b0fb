"""scikit-learn's other models whose `score` isn't what they are trained for."""

from collections.abc import Collection
from typing import Any

from tuner_core import ModelAdapter, Objective
from tuner_plugins.models import common

_K_MEANS = "_BaseKMeans"
_CLASSES = (_K_MEANS, "QuantileRegressor", "GradientBoostingRegressor", "DecisionTreeRegressor", "ForestRegressor")


class ScikitLearn(ModelAdapter):
    """Models of a quantile or a median, and k-means."""

    def applies(self, model: Any) -> bool:
        """Tell whether it is one of those."""
        return common.comes_from(model, "sklearn", *_CLASSES)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Follow the loss. Inertia falls with every further cluster, and with any step that shrinks the columns."""
        given = model.get_params(deep=False)
        if common.comes_from(model, "sklearn", _K_MEANS):
            is_comparable = set(tuned) <= given.keys() - {"n_clusters"}
            return None if is_comparable else Objective("calinski_harabasz", is_required=True)
        if "quantile" in given:
            return common.quantile(given["quantile"])
        loss = common.first_value(given, ["loss", "criterion"])
        if loss == "quantile":
            return common.quantile(given["alpha"])
        return common.ABSOLUTE_ERROR if loss == "absolute_error" else None
