"""What `SearchCV` and the drop-ins have in common as scikit-learn estimators."""

import copy
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import cloudpickle
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from tuner_core.hooks.registry import Registry
from tuner_core.model.building import configure, final_step, is_skipped
from tuner_core.model.fitting import X_and_y
from tuner_core.model.predictions import Predictions
from tuner_core.model.scoring import Metric
from tuner_core.prepare.models import is_model_list
from tuner_core.prepare.scorers import scorer_of
from tuner_core.result import Result
from tuner_core.space.reading import as_dimension

logger = logging.getLogger("tuner_core")

# A clone gets these parameters as they are. Plugins may be modules or observers, a backend may hold a connection, and
# `start_from` may hold a fitted search.
_NOT_CLONED = ("plugins", "backend", "start_from")
_TAGS_OF_MODEL = (
    "estimator_type",
    "classifier_tags",
    "regressor_tags",
    "transformer_tags",
    "target_tags",
    "input_tags",
)


def _delegate(name: str) -> Any:
    """Return a method that calls the winner's method of this name, and exists only if the winner's does."""

    def exists(search: "BaseSearch") -> bool:
        search._require_refit(name)
        is_fitted = hasattr(search, "best_estimator_")
        model = search.best_estimator_ if is_fitted else search._typical_model()
        getattr(model, name)  # If the model lacks it, its own AttributeError says why.
        return True

    def method(self: "BaseSearch", X: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        return getattr(self.best_estimator_, name)(X)

    method.__name__ = name
    method.__doc__ = f"Call `{name}` of the refitted winner."
    return available_if(exists)(method)


class BaseSearch(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A search that can be used in place of its refitted winner: it has the same methods and tags."""

    estimator: Any
    refit: Any
    best_estimator_: Any
    scorer_: Any
    _keeps_groups_whole = True  # If this search is itself tuned, `prepare.inputs` then passes it the groups.
    _default_backend: Any = None

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    decision_function = _delegate("decision_function")
    score_samples = _delegate("score_samples")
    transform = _delegate("transform")
    inverse_transform = _delegate("inverse_transform")

    @property
    def classes_(self) -> Any:
        """The winner's classes."""
        self._require_refit("classes_")
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> Any:
        """The number of features that the winner was fitted on."""
        if not hasattr(self, "best_estimator_"):
            raise AttributeError(f"{type(self).__name__} object has no n_features_in_ attribute.")
        return self.best_estimator_.n_features_in_

    def _require_refit(self, name: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"This {type(self).__name__} instance was initialized with `refit=False`. {name} is available only "
                "after refitting on the best parameters: pass refit=True, or fit a model with `best_params_`."
            )

    def _forget_last_fit(self) -> None:
        """Delete the fitted attributes, so that a fit that fails can't leave an earlier winner behind."""
        for name in list(vars(self)):
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)

    def _refit(self, result: Result, fit: Callable[[], Any]) -> None:
        """Call `fit`, and keep the model that it returns, both here and in the result."""
        start = time.perf_counter()
        model = fit()
        self.best_estimator_ = model
        result.best_estimator = model
        self.refit_time_ = time.perf_counter() - start
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_

    def _score(self, metric_name: str, X: Any, y: Any, params: Mapping[str, Any]) -> Any:
        """Score the winner by one of the search's metrics."""
        self._require_refit("score")
        check_is_fitted(self, "best_estimator_")
        scorer = self.scorer_
        if isinstance(scorer, dict):
            scorer = scorer[metric_name]

        model = self.best_estimator_
        if Metric(metric_name, scorer).reads_predictions_only:
            model = Predictions(model, X)  # As in the search, the scorer then gets the classes in sorted order.
        score = scorer(model, *X_and_y(X, y), **params)
        if isinstance(score, Mapping):  # One scoring function may return several metrics.
            return score[metric_name]
        return score

    def _routed_to_scorer(self, metric_name: str, params: Mapping[str, Any]) -> Any:
        """Return those of `params` that metadata routing sends to a metric's scorer, or else to the first scorer."""
        router = self.get_metadata_routing()
        router.validate_metadata(method="score", params=params)
        routed = router.route_params(caller="score", params=params)

        # `make_router` has named a route for each scorer. A function that returns several metrics has just one.
        scorer_keys = [key for key in routed if key.startswith("scorer_")]
        scorer_key = f"scorer_{metric_name}"
        if scorer_key not in scorer_keys:
            scorer_key = scorer_keys[0]
        return routed[scorer_key].score

    def _keep_scorers(self, metrics: Sequence[Metric], as_dict: bool) -> None:
        """Set `scorer_` to a dict of all the metrics' scorers, or to the first metric's alone."""
        estimator = self._typical_model()
        scorers = {metric.name: scorer_of(metric, estimator) for metric in metrics}
        if as_dict:
            self.scorer_ = scorers
        else:
            self.scorer_ = scorers[metrics[0].name]

    def __sklearn_clone__(self) -> Self:
        shared = {name: value for name, value in vars(self).items() if name in _NOT_CLONED}
        without_shared = copy.copy(self)
        without_shared.__dict__.update(dict.fromkeys(shared, None))
        cloned: Self = BaseEstimator.__sklearn_clone__(without_shared)
        cloned.__dict__.update(shared)
        return cloned

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        try:
            cloudpickle.dumps(state.get("backend"))
        except Exception:
            # A backend that holds a connection can't be pickled, and its library may raise anything. It can be left
            # out, since where a search ran has no bearing on its result.
            logger.debug("The backend can't be pickled, so the search is saved without it.", exc_info=True)
            state["backend"] = self._default_backend
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        model_tags = get_tags(self._typical_model())
        for name in _TAGS_OF_MODEL:
            setattr(tags, name, copy.deepcopy(getattr(model_tags, name)))
        return tags

    def _sk_visual_block_(self) -> Any:
        """Return what a notebook draws within the search: its one model, or a list of models side by side."""
        name = "best_estimator_" if hasattr(self, "best_estimator_") else "estimator"
        estimator = getattr(self, name)
        if is_model_list(estimator) and estimator:
            steps = [(f"model {number}", model) for number, model in enumerate(estimator, 1)]
            return FeatureUnion(steps)._sk_visual_block_()
        return Pipeline([(name, estimator)])._sk_visual_block_()

    def _typical_model(self) -> Any:
        """Return an unfitted model that shows which methods and tags the winner will have.

        That is usually the estimator. Of a list of models, it is the first. If a pipeline's last step is only a
        placeholder, such as "passthrough", it is the pipeline with the first model that the space has for that step.
        """
        if is_model_list(self.estimator) and self.estimator:
            return self.estimator[0]
        prefix, last_step = final_step(self.estimator)
        if not is_skipped(last_step):
            return self.estimator

        step_name = prefix.removesuffix("__")
        space = self._space()
        alternatives = space if isinstance(space, list | tuple) else [space]
        for alternative in alternatives:
            if isinstance(alternative, Mapping) and step_name in alternative:
                with Registry().using_adapters():  # Some models can be cloned only by their adapters.
                    models = as_dimension(step_name, alternative[step_name])
                    first_model = models.decode(0.0)  # Positions run from 0 to 1, and this is the first choice.
                    return configure(self.estimator, {step_name: first_model}, seed=None)
        return self.estimator

    def _space(self) -> Any:
        """Return the space as the user gave it."""
        raise NotImplementedError
