"""What `SearchCV` and the drop-ins have in common as scikit-learn estimators."""

import copy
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
from tuner_core.model.fitting import arguments
from tuner_core.model.predictions import Predictions
from tuner_core.model.scoring import Metric
from tuner_core.prepare.models import is_list
from tuner_core.prepare.scorers import scorer_of
from tuner_core.result import Result
from tuner_core.space.reading import as_dimension


def _delegate(name: str) -> Any:
    """Return a method that calls the winner's, and exists only if that does."""

    def exists(search: "BaseSearch") -> bool:
        search._require_refit(name)
        getattr(search.best_estimator_ if hasattr(search, "best_estimator_") else search._typical_model(), name)
        return True

    def method(self: "BaseSearch", X: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"Call `{name}` of the refitted winner."
    return available_if(exists)(method)


class BaseSearch(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """What all searches do as estimators: they pass for their winner."""

    estimator: Any
    refit: Any
    best_estimator_: Any
    scorer_: Any
    _keeps_groups_whole = True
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

    def _forget(self) -> None:
        """Drop the last fit, so that a failed one can't leave its winner behind."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)

    def _refit(self, result: Result, fit: Callable[[], Any]) -> None:
        start = time.perf_counter()
        self.best_estimator_ = result.best_estimator = fit()
        self.refit_time_ = time.perf_counter() - start
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_

    def _score(self, name: str, X: Any, y: Any, params: Mapping[str, Any]) -> Any:
        """Score the winner by the metric called `name`."""
        self._require_refit("score")
        check_is_fitted(self, "best_estimator_")
        scorer = self.scorer_[name] if isinstance(self.scorer_, dict) else self.scorer_
        model = self.best_estimator_
        if Metric(name, scorer).reads_predictions_only:  # as in the search, it gets the classes in order
            model = Predictions(model, X)
        score = scorer(model, *arguments(X, y), **params)
        return score[name] if isinstance(score, Mapping) else score

    def _routed_to_scorer(self, name: str, params: Mapping[str, Any]) -> Any:
        router = self.get_metadata_routing()
        router.validate_metadata(method="score", params=params)
        routed = router.route_params(caller="score", params=params)
        scorers = [key for key in routed if key.startswith("scorer_")]
        return routed[f"scorer_{name}" if f"scorer_{name}" in scorers else scorers[0]].score

    def _keep_scorers(self, metrics: Sequence[Metric], several: bool) -> None:
        estimator = self._typical_model()
        scorers = {metric.name: scorer_of(metric, estimator) for metric in metrics}
        self.scorer_ = scorers if several else scorers[metrics[0].name]

    def __sklearn_clone__(self) -> Self:
        # Plugins may be modules or observers, a backend may hold a connection, and a start may be a fitted search.
        kept = {name: value for name, value in vars(self).items() if name in ("plugins", "backend", "start_from")}
        bare = copy.copy(self)
        bare.__dict__.update(dict.fromkeys(kept))
        twin: Self = BaseEstimator.__sklearn_clone__(bare)
        twin.__dict__.update(kept)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        try:
            cloudpickle.dumps(state.get("backend"))
        except Exception:  # it holds a connection. Where a search ran has no bearing on its result.
            state["backend"] = self._default_backend
        return state

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._typical_model())
        for name in ("estimator_type", "classifier_tags", "regressor_tags", "transformer_tags", "target_tags"):
            setattr(tags, name, copy.deepcopy(getattr(inner, name)))
        tags.input_tags = copy.deepcopy(inner.input_tags)
        return tags

    def _sk_visual_block_(self) -> Any:
        name = "best_estimator_" if hasattr(self, "best_estimator_") else "estimator"
        model = getattr(self, name)
        steps = [(f"model {number}", one) for number, one in enumerate(model, 1)] if is_list(model) else []
        return (FeatureUnion(steps) if steps else Pipeline([(name, model)]))._sk_visual_block_()

    def _typical_model(self) -> Any:
        """Return the estimator, with a placeholder last step filled from the space. Of several, return the first."""
        if is_list(self.estimator) and self.estimator:
            return self.estimator[0]
        path, model = final_step(self.estimator)
        space, name = self._space(), path[:-2]
        alternatives = space if isinstance(space, list | tuple) else [space]
        for alternative in alternatives:
            if is_skipped(model) and isinstance(alternative, Mapping) and name in alternative:
                with Registry().using_adapters():
                    return configure(self.estimator, {name: as_dimension(name, alternative[name]).decode(0)}, None)
        return self.estimator

    def _space(self) -> Any:
        raise NotImplementedError
