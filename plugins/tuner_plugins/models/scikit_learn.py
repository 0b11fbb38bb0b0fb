"""Choose the metric for scikit-learn's models whose `score` doesn't measure what they are trained for."""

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
        """Tell whether it is such a model, or a regressor that can be set to be one."""
        return common.comes_from(model, "sklearn", *_UNSUPERVISED, *_REGRESSORS)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Return the metric that matches the model's loss, or one that can compare numbers of clusters."""
        tunes_another_step = any("__" in name for name in tuned)  # The model's own names come without a prefix.
        if tunes_another_step and common.comes_from(model, "sklearn", *_UNSUPERVISED):
            raise ValueError(
                f'scoring="auto" can\'t compare {type(model).__name__} in columns that a tuned step changes: inertia, '
                "likelihood and the silhouette all favour the step that drops most. Pass labels with a scorer such as "
                '"adjusted_rand_score", or scoring= with a function that measures in fixed columns.'
            )
        if common.comes_from(model, "sklearn", _K_MEANS) and "n_clusters" in tuned:
            # Inertia falls with every further cluster, so it can't choose their number.
            return Objective("calinski_harabasz", is_required=True)

        settings = model.get_params(deep=False)
        if "quantile" in settings:
            return common.quantile(settings["quantile"])
        loss = common.first_value(settings, ["loss", "criterion"])
        if loss == "quantile":
            return common.quantile(settings["alpha"])
        return common.ABSOLUTE_ERROR if loss == "absolute_error" else None
