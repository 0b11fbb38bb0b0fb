"""A search as a scikit-learn estimator."""

import copy
import importlib
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Self

from sklearn import config_context
from sklearn.utils.validation import check_is_fitted

from tuner_core.adapters.cloning import clone
from tuner_core.api.base_search import BaseSearch
from tuner_core.api.run import run_search
from tuner_core.basics.pickling import public
from tuner_core.features.runner import FeatureRunner
from tuner_core.finish.winner import choose_winner
from tuner_core.hooks.registry import Registry
from tuner_core.model.routing import request_weights, routing_enabled, weight_request
from tuner_core.model.rows import n_rows
from tuner_core.options.config import resolve
from tuner_core.options.definitions import UNSET, CommonOptions, Options
from tuner_core.options.keywords import with_arguments_of
from tuner_core.prepare.inputs import make_router
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare
from tuner_core.prepare.scorers import make_metrics
from tuner_core.process.generators import kept_generators
from tuner_core.process.guard import guarded
from tuner_core.result import Result
from tuner_core.views.tables import cv_results, metric_names, status_columns


@dataclass(eq=False, repr=False)
class SearchCVArguments(CommonOptions):
    """The arguments of `SearchCV`, which can't be a dataclass itself: dask would take it apart and lose its fit."""

    estimator: Any
    space: Any = None


@public
class SearchCV(BaseSearch):
    """Search and refit as a scikit-learn estimator, for nesting and pipelines. It holds out no test set.

    Parameters
    ----------
    estimator : estimator or list of estimators
        Any scikit-learn-compatible model or pipeline, or several to choose among.
    space : dict, list, "auto" or None
        As in `tune`.
    **options
        The keywords of `tune`, but for `test`, `test_size` and those that `fit` takes. An option left "unset" comes
        from `config`, or has its default. `time` names a column or an index level of X, and can't be an array.

    Attributes
    ----------
    best_params_ : dict
        The winner's parameters.
    best_score_ : float
        Its mean score over the folds.
    best_estimator_ : estimator
        The winner, refitted. It may be within an ensemble or behind a threshold.
    best_index_ : int
        Its row in `cv_results_`.
    cv_results_ : dict
        As in scikit-learn, with a `status` column. Complete trials rank first.
    result_ : Result
        The trials, findings, summary and plots.
    """

    space: Any
    plugins: Any

    _routes_weights = True  # `model.routing` looks for this, where the model that is tuned is itself a search.
    _default_backend = UNSET  # A pickle gets this in place of a backend that can't be pickled.

    @with_arguments_of(SearchCVArguments)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        arguments = SearchCVArguments(*args, **kwargs)
        for name, value in vars(arguments).items():
            setattr(self, name, value)

    @guarded()
    @kept_generators()
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then refit the winner.

        Parameters
        ----------
        X, y : array-like
            The data.
        **params
            `groups`, `sample_weight`, and parameters for the estimator's `fit`.

        Returns
        -------
        self
        """
        self._forget_last_fit()
        options = self._options(fit_params=params, test_size=None, test=None)
        # A tuple has a length too, but it may name a column of a MultiIndex.
        is_time_an_array = n_rows(options.time) is not None and not isinstance(options.time, tuple)
        if is_time_an_array:
            raise ValueError(
                "In SearchCV, time must name a column or an index level, as an array can't follow the rows that fit "
                "is given. Put the times in the index of X, or use tune."
            )
        problem, _ = prepare(self.estimator, X, y, Policy(options))
        features = FeatureRunner(problem)
        problem = features.prepare()

        with run_search(problem, features, after_fits=self._keep_trials) as result:
            choose_winner(problem, result)
            self.best_index_ = result.best_index
            self.best_params_ = result.best_params
            self.best_score_ = result.cv_score
            metrics = problem.job.metrics
            self._keep_scorers(metrics, as_dict=len(metrics) > 1)

            final_model = features.final_model(result, X)
            if options.refit:
                self._refit(result, final_model.fit)
            features.report(result)
        return self

    def _keep_trials(self, result: Result) -> None:
        """Set the attributes that need no winner, so that they are there even if the search fails."""
        self.result_ = result
        self.n_splits_ = result.n_splits

        trials = result.trials
        candidates = [trial.params for trial in trials]
        has_several_metrics = len(metric_names(trials)) > 1
        self.cv_results_ = cv_results(trials, candidates, has_several_metrics)
        self.cv_results_ |= status_columns(trials, self.cv_results_)

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Score the winner by the selecting metric.

        Parameters
        ----------
        X, y : array-like
            The data.
        **params
            For the scorer, such as `sample_weight`.

        Returns
        -------
        float
        """
        check_is_fitted(self, "result_")
        weights = params.pop("sample_weight", None)  # They reach the scorer with or without metadata routing.
        if routing_enabled():
            params = self._routed_to_scorer(self.result_.metric, params)
        if weights is not None:
            params.setdefault("sample_weight", weights)
        return self._score(self.result_.metric, X, y, params)

    def get_metadata_routing(self) -> Any:
        """Return where metadata goes. Weights go to the model and the scorers unless they have asked otherwise."""
        options = self._options()
        registry = Registry(options.plugins)
        scoring = None if options.scoring == "auto" else options.scoring

        # The requests are set on copies, so that the user's estimator and scorers stay as they are.
        with registry.using_adapters():
            estimator = clone(self._typical_model())
        metrics = [replace(metric, scorer=copy.deepcopy(metric.scorer)) for metric in make_metrics(scoring, registry)]
        with config_context(enable_metadata_routing=True):
            request_weights(estimator)
            for metric in metrics:
                if weight_request(metric.scorer, "score") is None:
                    metric.scorer.set_score_request(sample_weight=True)
        return make_router(self, estimator, metrics, options.cv)

    def _options(self, **overrides: Any) -> Options:
        arguments = self.get_params(deep=False)
        del arguments["estimator"]
        return resolve(arguments | overrides)

    def _space(self) -> Any:
        return self.space

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(self.plugins, list | tuple):
            state["plugins"] = [_picklable(plugin) for plugin in self.plugins]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A search that an earlier release pickled lacks the newer options.
        defaults = vars(SearchCVArguments(estimator=None))
        super().__setstate__(defaults | state)


def _picklable(plugin: Any) -> Any:
    if isinstance(plugin, ModuleType):
        return _ModuleByName(plugin.__name__)
    return plugin


class _ModuleByName:
    """Stands in for a module, which can't be pickled. Unpickling it imports the module."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self._name,)
