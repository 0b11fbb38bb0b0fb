"""A search as a scikit-learn estimator."""

import copy
import importlib
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, Literal, Self

from sklearn import config_context
from sklearn.utils.validation import check_is_fitted

from tuner_core.base_search import BaseSearch
from tuner_core.cloning import clone
from tuner_core.config import UNSET, Named, Options, explaining_unknown_options, resolve
from tuner_core.engine.backend import Backend
from tuner_core.features.calling import Features
from tuner_core.finish.winner import choose_winner
from tuner_core.model.routing import request_weights, routing_enabled, weight_request
from tuner_core.model.rows import n_rows
from tuner_core.pickling import public
from tuner_core.prepare.inputs import make_router
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare
from tuner_core.prepare.scorers import make_metrics
from tuner_core.process.generators import kept_generators
from tuner_core.process.guard import guarded
from tuner_core.protocols import Plan, Sampler, Scheduler
from tuner_core.records import Stage
from tuner_core.registry import Registry
from tuner_core.result import Result
from tuner_core.run import run_search
from tuner_core.trials import Trial
from tuner_core.views.tables import cv_results, metric_names, status_columns


@public
class SearchCV(BaseSearch):
    """Search and refit as a scikit-learn estimator, for nesting and pipelines. It holds out no test set.

    Parameters
    ----------
    estimator : estimator or list of estimators
        Any scikit-learn-compatible model or pipeline, or several to choose among.
    space : dict, list, "auto" or None
        As in `tune`.
    plan, sampler, scheduler, n_trials, stages, cv, scoring, select, refit, threshold, return_train_score, error_score
        As in `tune`. An option left "unset" comes from `config`, or has its default.
    patience, start_from, where, limits, backend, share, store, time_budget, fit_timeout, random_state,
        Likewise.
    progress, config, plugins
        Likewise.
    time : str, False or None
        The column or index level of X that holds each row's time. False ignores time, and None looks for it.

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

    _routes_weights = True
    _default_backend = UNSET

    @explaining_unknown_options
    def __init__(
        self,
        estimator: Any,
        space: Any = None,
        *,
        plan: Named | Plan = UNSET,
        sampler: Named | Sampler = UNSET,
        scheduler: Named | Scheduler = UNSET,
        n_trials: float | None = UNSET,
        patience: int | None = UNSET,
        stages: Sequence[Stage] | None = UNSET,
        start_from: Any = UNSET,
        where: Callable[[dict[str, Any]], Any] | None = UNSET,
        cv: Any = UNSET,
        time: Any = UNSET,
        scoring: Any = UNSET,
        limits: Mapping[str, Mapping[str, float]] | None = UNSET,
        select: Named | Callable[[Sequence[Trial]], Trial] = UNSET,
        refit: bool | Literal["ensemble", "best-fold"] = UNSET,
        threshold: bool | Literal["auto"] = UNSET,
        return_train_score: bool = UNSET,
        error_score: float | Literal["raise"] = UNSET,
        backend: Named | Backend = UNSET,
        share: bool = UNSET,
        store: str | os.PathLike[str] | None = UNSET,
        time_budget: float | None = UNSET,
        fit_timeout: float | None = UNSET,
        random_state: int | None = UNSET,
        progress: bool | Literal["auto"] = UNSET,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        plugins: Sequence[Any] = UNSET,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.plan = plan
        self.sampler = sampler
        self.scheduler = scheduler
        self.n_trials = n_trials
        self.patience = patience
        self.stages = stages
        self.start_from = start_from
        self.where = where
        self.cv = cv
        self.time = time
        self.scoring = scoring
        self.limits = limits
        self.select = select
        self.refit = refit
        self.threshold = threshold
        self.return_train_score = return_train_score
        self.error_score = error_score
        self.backend = backend
        self.share = share
        self.store = store
        self.time_budget = time_budget
        self.fit_timeout = fit_timeout
        self.random_state = random_state
        self.progress = progress
        self.config = config
        self.plugins = plugins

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
        self._forget()
        options = self._options(fit_params=params, test_size=None, test=None)
        if n_rows(options.time) is not None and not isinstance(options.time, tuple):
            raise ValueError(
                "In SearchCV, time must name a column or an index level, as an array can't follow the rows that fit "
                "is given. Put the times in the index of X, or use tune."
            )
        problem, _ = prepare(self.estimator, X, y, Policy(options))
        features = Features(problem)
        problem = features.prepare()
        with run_search(problem, features, self._keep_trials) as result:
            choose_winner(problem, result)
            self.best_index_, self.best_params_ = result.best_index, result.best_params
            self.best_score_ = result.cv_score
            self._keep_scorers(problem.job.metrics, several=len(problem.job.metrics) > 1)
            final_model = features.final_model(result, X)
            if options.refit:
                self._refit(result, final_model.fit)
            features.report(result)
        return self

    def _keep_trials(self, result: Result) -> None:
        self.result_, self.n_splits_ = result, result.n_splits
        trials = result.trials
        self.cv_results_ = cv_results(trials, [trial.params for trial in trials], len(metric_names(trials)) > 1)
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
        weights = params.pop("sample_weight", None)
        if routing_enabled():
            params = self._routed_to_scorer(self.result_.metric, params)
        if weights is not None:
            params.setdefault("sample_weight", weights)
        return self._score(self.result_.metric, X, y, params)

    def get_metadata_routing(self) -> Any:
        """Return where metadata goes. Weights go to the model and the scorers unless they have asked otherwise."""
        options = self._options()
        registry = Registry(options.plugins)
        with registry.using_adapters():
            estimator = clone(self._typical_model())
        metrics = make_metrics(None if options.scoring == "auto" else options.scoring, registry)
        metrics = [replace(metric, scorer=copy.deepcopy(metric.scorer)) for metric in metrics]
        with config_context(enable_metadata_routing=True):
            request_weights(estimator)
            for metric in metrics:
                if weight_request(metric.scorer, "score") is None:
                    metric.scorer.set_score_request(sample_weight=True)
        return make_router(self, estimator, metrics, options.cv)

    def _options(self, **extra: Any) -> Options:
        given = self.get_params(deep=False)
        del given["estimator"]
        return resolve(given | extra)

    def _space(self) -> Any:
        return self.space

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(self.plugins, list | tuple):
            state["plugins"] = [_Import(one.__name__) if isinstance(one, ModuleType) else one for one in self.plugins]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An earlier release had fewer options.
        super().__setstate__(dict.fromkeys(inspect.signature(SearchCV).parameters, UNSET) | state)


class _Import:
    """Unpickles as the module that it names."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self._name,)
