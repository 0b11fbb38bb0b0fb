"""scikit-learn's other models whose `score` isn't what they are trained for."""

from collections.abc import Collection
from typing import Any

from tuner_core import ModelAdapter, Objective
from tuner_plugins.models import common

_K_MEANS = "_BaseKMeans"
_UNSUPERVISED = (_K_MEANS, "BaseMixture", "KernelDensity")
_REGRESSORS = ("QuantileRegressor", "GradientBoostingRegressor", "DecisionTreeRegressor", "ForestRegressor")


class ScikitLearn(ModelAdapter):
    """Models of a quantile or a median, of clusters and of densities."""

    def applies(self, model: Any) -> bool:
        """Tell whether it is one of those."""
        return common.comes_from(model, "sklearn", *_UNSUPERVISED, *_REGRESSORS)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Follow the loss. Inertia falls with every further cluster, so it can't choose their number."""
        if common.comes_from(model, "sklearn", *_UNSUPERVISED) and any("__" in name for name in tuned):
            raise ValueError(
                f'scoring="auto" can\'t compare {type(model).__name__} in columns that a tuned step changes: inertia, '
                "likelihood and the silhouette all favour the step that drops most. Pass labels with a scorer such as "
                '"adjusted_rand_score", or scoring= with a function that measures in fixed columns.'
            )
        if common.comes_from(model, "sklearn", _K_MEANS) and "n_clusters" in tuned:
            return Objective("calinski_harabasz", is_required=True)
        given = model.get_params(deep=False)
        if "quantile" in given:
            return common.quantile(given["quantile"])
        loss = common.first_value(given, ["loss", "criterion"])
        if loss == "quantile":
            return common.quantile(given["alpha"])
        return common.ABSOLUTE_ERROR if loss == "absolute_error" else None
