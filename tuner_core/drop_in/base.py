"""Run a search as scikit-learn would, whatever its candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

from joblib.parallel import get_active_backend
from sklearn.metrics import check_scoring
from sklearn.utils.validation import check_is_fitted

from tuner_core.api.base_search import BaseSearch
from tuner_core.api.run import run_search
from tuner_core.basics.values import is_count
from tuner_core.drop_in.output import Log, make_cv_results, report_failures
from tuner_core.drop_in.policy import Listed, ScikitLearnPolicy
from tuner_core.engine.final_fit import fit_final
from tuner_core.features.runner import FeatureRunner
from tuner_core.finish.retraining import Recipe
from tuner_core.hooks.registry import Registry
from tuner_core.model.routing import routing_enabled
from tuner_core.model.scoring import Metric
from tuner_core.options.config import from_environment
from tuner_core.options.definitions import Options
from tuner_core.prepare import inputs, scorers, spaces
from tuner_core.prepare.problem import Problem, prepare
from tuner_core.process.guard import guarded
from tuner_core.result import Result
from tuner_core.space.space import Params
from tuner_core.trials.trial import Trial
from tuner_core.views.tables import metric_names

_DEFAULT_N_SPLITS = 5  # This is what scikit-learn takes `cv=None` to mean.


class DropIn(BaseSearch):
    """What `GridSearchCV` and `RandomizedSearchCV` have in common: everything but where their candidates come from."""

    scheduler: Any = None  # A search that was pickled without a scheduler falls back on this.

    def __init__(
        self,
        estimator: Any,
        scoring: Any,
        n_jobs: int | None,
        refit: Any,
        cv: Any,
        verbose: int,
        pre_dispatch: Any,
        error_score: Any,
        return_train_score: bool,
        backend: Any,
        store: Any,
        fit_timeout: float | None,
        scheduler: Any,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.backend = backend
        self.store = store
        self.fit_timeout = fit_timeout
        self.scheduler = scheduler

    def _candidates(self, n_splits: int) -> list[Params]:
        """Return the candidates that scikit-learn would try, in order. `n_splits` helps to refuse a huge search."""
        raise NotImplementedError

    @guarded()
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then refit the winner.

        Parameters
        ----------
        X, y : array-like
            The data.
        **params
            For the estimator's `fit`, the scorer and the splitter, as in scikit-learn.

        Returns
        -------
        self
        """
        self._forget_last_fit()
        if hasattr(self, "_run_search"):  # A subclass of scikit-learn's searches proposes candidates in this method.
            raise TypeError(
                f"{type(self).__name__} defines _run_search, which Tuner would never call. "
                "Derive it from scikit-learn's class, or write a sampler for SearchCV."
            )
        candidates = self._candidates(self._least_n_splits())
        problem = self._prepare(candidates, X, y, params)
        metrics = self._metrics(problem.registry)
        self.n_splits_ = len(problem.job.folds)
        if self.verbose:
            n_fits = self.n_splits_ * len(candidates)
            print(f"Fitting {self.n_splits_} folds for each of {len(candidates)} candidates, totalling {n_fits} fits")

        row_trials: list[Trial] = []  # The trial behind each row of `cv_results_`.

        def keep_results(result: Result) -> None:
            """Set `cv_results_` and fill `row_trials`. This is called when the fits end, even if by an error."""
            trials, tried_candidates = _match_trials(candidates, problem, result)
            row_trials.extend(trials)
            self._keep_results(result, row_trials, tried_candidates, metrics)

        with run_search(problem, after_fits=keep_results) as result:
            self._keep_scorers(metrics, as_dict=self._lists_metrics())
            report_failures(row_trials, self.cv_results_, result, self.refit, self.error_score)

            # With several metrics, only `refit` can say which candidate wins.
            if self.refit or not self.multimetric_:
                self._choose_winner()
                winner = row_trials[self.best_index_]
                result.best_index = result.trials.index(winner)
                if self.refit:
                    self._refit(result, partial(_fit_on_all_rows, problem, winner))
                    learnt_by_stopping: dict[str, float] = {}  # A drop-in's folds set no rows aside to stop early by.
                    only_member = (result.best_estimator, learnt_by_stopping)  # An ensemble would have several.
                    result.recipe = Recipe.of(problem.job, [only_member])
            FeatureRunner(problem).report(result)
        return self

    def _least_n_splits(self) -> int:
        """Return the number of folds if `cv` says it outright, or else 1."""
        if self.cv is None:
            return _DEFAULT_N_SPLITS
        if is_count(self.cv):
            n_splits: int = self.cv
            return n_splits
        return 1

    def _prepare(self, candidates: list[Params], X: Any, y: Any, fit_params: Mapping[str, Any]) -> Problem:
        """Check the call, and return it as a search that the engine can run."""
        spaces.check_estimator(self.estimator)
        if self.scoring is None:
            check_scoring(self.estimator)  # This raises scikit-learn's own error if the estimator has no `score`.
        options = self._options(Listed(candidates), fit_params)
        policy = ScikitLearnPolicy(options, self._metrics, self.refit)
        problem, _ = prepare(self.estimator, X, y, policy)
        return problem

    def _options(self, sampler: Listed, fit_params: Mapping[str, Any]) -> Options:
        """Translate scikit-learn's parameters into Tuner's options."""
        environment = from_environment()
        error_score = self.error_score
        if isinstance(error_score, bool):  # scikit-learn takes a bool for a number, which Tuner's options don't.
            error_score = int(error_score)
        return Options(
            space=sampler.space(),
            sampler=sampler,
            scheduler=self._scheduler(),
            cv=self.cv,
            test_size=None,
            fit_params=fit_params,
            plugins=[Log()] if self.verbose > 1 else [],
            refit=bool(self.refit),
            return_train_score=self.return_train_score,
            error_score=error_score,
            backend=self._backend(environment),
            store=self.store,
            fit_timeout=self.fit_timeout,
            progress=environment.get("progress", False),
        )

    def _scheduler(self) -> Any:
        if self.scheduler is None:
            return "full"
        name = self.scheduler.get("name") if isinstance(self.scheduler, Mapping) else self.scheduler
        if name != "race":
            raise ValueError(f'scheduler must be "race" or None, not {self.scheduler!r}. For others, use SearchCV.')
        lacks_selecting_metric = callable(self.refit) or (self._lists_metrics() and not self.refit)
        if lacks_selecting_metric:
            raise ValueError("A race needs one metric to go by: name it in refit, or drop the scheduler.")
        return self.scheduler

    def _backend(self, environment: Mapping[str, Any]) -> Any:
        """Return the backend named by `backend`, or else by TUNER_CONFIG, or else the one that `n_jobs` calls for."""
        if self.backend is not None:
            return self.backend
        # Neither None nor -1 asks for a particular number of local processes.
        if "backend" in environment and self.n_jobs in (None, -1):
            return environment["backend"]

        joblib_backend, joblib_n_jobs = get_active_backend()
        if self.n_jobs is not None:
            n_jobs = self.n_jobs
        elif joblib_n_jobs:
            n_jobs = joblib_n_jobs
        else:
            n_jobs = joblib_backend.default_n_jobs

        if n_jobs == 1 and not self.fit_timeout:  # A fit can be stopped only if it runs in another process.
            return "serial"
        return {"name": "auto", "n_jobs": n_jobs}

    def _metrics(self, registry: Registry) -> list[Metric]:
        """Return the metrics in the user's order. A single one is called "score", as in scikit-learn."""
        if isinstance(self.scoring, dict):
            # In `tune`, a key called "name" would choose a plugin. Here it is a metric like any other.
            metrics = scorers.named_metrics(list(self.scoring.items()), registry)
        else:
            metrics = scorers.make_metrics(self.scoring, registry)
        if not self._lists_metrics():
            return [replace(metrics[0], name="score")]
        self._check_refit([metric.name for metric in metrics])
        return metrics

    def _lists_metrics(self) -> bool:
        """Tell whether `scoring` is a collection of metrics. One function may also turn out to return several."""
        return isinstance(self.scoring, list | tuple | set | dict)

    def _check_refit(self, names: Sequence[str]) -> None:
        """With several metrics, refuse a `refit` that doesn't say how the winner is chosen."""
        if self.refit is False or callable(self.refit) or self.refit in names:
            return
        raise ValueError(
            "For multi-metric scoring, the parameter refit must be set to a scorer key or a callable to refit "
            f"the winner, or to False. It is {self.refit!r}, and the keys are {', '.join(names)}."
        )

    def _keep_results(
        self, result: Result, trials: Sequence[Trial], candidates: Sequence[Params], metrics: Sequence[Metric]
    ) -> None:
        """Set the attributes that need no winner, so that they are there even if the search fails."""
        if self._lists_metrics():
            names = [metric.name for metric in metrics]
            self.multimetric_ = True
        else:
            # A scoring function that returns a dict shows its metrics only once it has been called.
            names = metric_names(trials)
            self.multimetric_ = names not in ([], ["score"])
        self.result_ = result
        self.cv_results_ = make_cv_results(trials, candidates, names if self.multimetric_ else None)

    def _choose_winner(self) -> None:
        """Set `best_index_` and `best_params_`, and `best_score_` unless a function picks the winner."""
        results = self.cv_results_
        if self.multimetric_:
            self._check_refit(metric_names(self.result_.trials))

        if callable(self.refit):
            self.best_index_ = self.refit(results)
            if not isinstance(self.best_index_, Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= int(self.best_index_) < len(results["params"]):
                raise IndexError("best_index_ index out of range")
        else:
            metric_name = self.refit if self.multimetric_ else "score"
            self.best_index_ = results[f"rank_test_{metric_name}"].argmin()
            self.best_score_ = results[f"mean_test_{metric_name}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Score the winner by the metric that chose it, or by the first metric if a function chose it.

        Parameters
        ----------
        X, y : array-like
            The data.
        **params
            For the scorer, with metadata routing on.

        Returns
        -------
        float
        """
        if params and not routing_enabled():
            raise ValueError(f"Passing {sorted(params)} to score is only supported if enable_metadata_routing=True.")
        self._require_refit("score")
        check_is_fitted(self, "result_")

        metric_name = self.refit if isinstance(self.refit, str) else self.result_.metric
        if params:
            params = self._routed_to_scorer(metric_name, params)
        return self._score(metric_name, X, y, params)

    def get_metadata_routing(self) -> Any:
        """Return where metadata goes."""
        metrics = self._metrics(Registry())
        return inputs.make_router(self, self.estimator, metrics, self.cv)


def _match_trials(candidates: Sequence[Params], problem: Problem, result: Result) -> tuple[list[Trial], list[Params]]:
    """Return a trial for each candidate that has had a fit, and those candidates, in the same order.

    The engine tries a repeated candidate once, but scikit-learn lists it each time. So a trial may come more than once.
    """
    trials_by_key = {trial.key: trial for trial in result.trials}
    trials = []
    tried_candidates = []
    for candidate in candidates:
        key = problem.space.key(candidate)
        if key in trials_by_key:
            trials.append(trials_by_key[key])
            tried_candidates.append(candidate)
    return trials, tried_candidates


def _fit_on_all_rows(problem: Problem, trial: Trial) -> Any:
    return fit_final(problem.job, trial, refit=True, data=problem.job.data.copy())
