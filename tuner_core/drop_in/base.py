"""Run a search as scikit-learn would, whatever its candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

from joblib.parallel import get_active_backend
from sklearn.metrics import check_scoring
from sklearn.utils.validation import check_is_fitted

from tuner_core.api.base_search import BaseSearch
from tuner_core.api.run import run_search
from tuner_core.basics.values import is_count
from tuner_core.drop_in.output import Log, report_failures, table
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
from tuner_core.prepare.problem import prepare
from tuner_core.process.guard import guarded
from tuner_core.result import Result
from tuner_core.space.space import Params
from tuner_core.trials.trial import Trial
from tuner_core.views.tables import metric_names


class DropIn(BaseSearch):
    """The part that doesn't depend on where candidates come from."""

    scheduler: Any = None  # a search that was pickled without it falls back on this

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
        self.estimator, self.scoring, self.n_jobs, self.refit, self.cv = estimator, scoring, n_jobs, refit, cv
        self.verbose, self.pre_dispatch = verbose, pre_dispatch
        self.error_score, self.return_train_score = error_score, return_train_score
        self.backend, self.store, self.fit_timeout = backend, store, fit_timeout
        self.scheduler = scheduler

    def _candidates(self, n_splits: int) -> list[Params]:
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
        self._forget()
        if hasattr(self, "_run_search"):
            raise TypeError(
                f"{type(self).__name__} defines _run_search, which Tuner would never call. "
                "Derive it from scikit-learn's class, or write a sampler for SearchCV."
            )
        listed = self._candidates(self.cv if is_count(self.cv) else 5 if self.cv is None else 1)
        spaces.check_estimator(self.estimator)
        if self.scoring is None:
            check_scoring(self.estimator)
        policy = ScikitLearnPolicy(self._options(Listed(listed), params), self._metrics, self.refit)
        problem, _ = prepare(self.estimator, X, y, policy)
        metrics = self._metrics(problem.registry)
        self.n_splits_ = len(problem.job.folds)
        if self.verbose:
            total = self.n_splits_ * len(listed)
            print(f"Fitting {self.n_splits_} folds for each of {len(listed)} candidates, totalling {total} fits")
        rows: list[Trial] = []

        def keep(result: Result) -> None:
            # The engine tries a repeated candidate once, but scikit-learn lists it each time.
            trials = {trial.key: trial for trial in result.trials}
            begun = [(trials[key], one) for one in listed if (key := problem.space.key(one)) in trials]
            rows[:] = [trial for trial, _ in begun]
            names = [metric.name for metric in metrics] if self._lists_metrics() else metric_names(rows)
            self.multimetric_ = self._lists_metrics() or names not in ([], ["score"])
            self.result_ = result
            self.cv_results_ = table(rows, [one for _, one in begun], names if self.multimetric_ else None)

        with run_search(problem, keep=keep) as result:
            self._keep_scorers(metrics, several=self._lists_metrics())
            report_failures(rows, self.cv_results_, result, self.refit, self.error_score)
            if self.refit or not self.multimetric_:
                self._choose()
                winner = rows[self.best_index_]
                result.best_index = result.trials.index(winner)
                if self.refit:
                    self._refit(result, lambda: fit_final(problem.job, winner, True, problem.job.data.copy()))
                    result.recipe = Recipe.of(problem.job, [(result.best_estimator, {})])
            FeatureRunner(problem).report(result)
        return self

    def _options(self, sampler: Listed, params: Mapping[str, Any]) -> Options:
        environment = from_environment()
        return Options(
            space=sampler.space(),
            sampler=sampler,
            scheduler=self._scheduler(),
            cv=self.cv,
            test_size=None,
            fit_params=params,
            plugins=[Log()] if self.verbose > 1 else [],
            refit=bool(self.refit),
            return_train_score=self.return_train_score,
            error_score=int(self.error_score) if isinstance(self.error_score, bool) else self.error_score,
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
        if callable(self.refit) or (self._lists_metrics() and not self.refit):
            raise ValueError("A race needs one metric to go by: name it in refit, or drop the scheduler.")
        return self.scheduler

    def _backend(self, environment: Mapping[str, Any]) -> Any:
        if self.backend is not None:
            return self.backend
        if "backend" in environment and self.n_jobs in (None, -1):  # neither asks for a number of local processes
            return environment["backend"]
        active, configured = get_active_backend()
        n_jobs = (configured or active.default_n_jobs) if self.n_jobs is None else self.n_jobs
        return "serial" if n_jobs == 1 and not self.fit_timeout else {"name": "auto", "n_jobs": n_jobs}

    def _metrics(self, registry: Registry) -> list[Metric]:
        if isinstance(self.scoring, dict):  # a key called "name" is a metric like any other here
            metrics = scorers.named_metrics(list(self.scoring.items()), registry)
        else:
            metrics = scorers.make_metrics(self.scoring, registry)
        if not self._lists_metrics():
            return [replace(metrics[0], name="score")]
        self._check_refit([metric.name for metric in metrics])
        return metrics

    def _lists_metrics(self) -> bool:
        return isinstance(self.scoring, list | tuple | set | dict)

    def _check_refit(self, names: Sequence[str]) -> None:
        if self.refit is not False and not callable(self.refit) and self.refit not in names:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key or a callable to refit "
                f"the winner, or to False. It is {self.refit!r}, and the keys are {', '.join(names)}."
            )

    def _choose(self) -> None:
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
            name = self.refit if self.multimetric_ else "score"
            self.best_index_ = results[f"rank_test_{name}"].argmin()
            self.best_score_ = results[f"mean_test_{name}"][self.best_index_]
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
        name = self.refit if isinstance(self.refit, str) else self.result_.metric
        return self._score(name, X, y, self._routed_to_scorer(name, params) if params else {})

    def get_metadata_routing(self) -> Any:
        """Return where metadata goes."""
        return inputs.make_router(self, self.estimator, self._metrics(Registry()), self.cv)
