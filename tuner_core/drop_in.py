"""scikit-learn's two searches, with its signatures, candidates, folds and results, on Tuner's engine."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib.parallel import get_active_backend
from scipy.stats import randint
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, ParameterSampler

from tuner_core.config import Options, from_environment
from tuner_core.estimators import BaseSearch
from tuner_core.finish.winner import explain_no_winner
from tuner_core.hookspecs import hookimpl
from tuner_core.model.fitting import routing_enabled
from tuner_core.model.rows import n_rows
from tuner_core.model.scoring import Metric
from tuner_core.prepare import candidates, inputs, scorers
from tuner_core.prepare.listed import prepare_listed
from tuner_core.prepare.stages import refuse_huge
from tuner_core.records import Event
from tuner_core.registry import Registry
from tuner_core.result import Result
from tuner_core.run import run_search
from tuner_core.space.space import Params
from tuner_core.trials import Trial
from tuner_core.values import is_count
from tuner_core.views.tables import cv_results, metric_names
from tuner_core.worker.capture import skip_frames


class _DropIn(BaseSearch):
    """The part that doesn't depend on where candidates come from."""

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
    ) -> None:
        self.estimator, self.scoring, self.n_jobs, self.refit, self.cv = estimator, scoring, n_jobs, refit, cv
        self.verbose, self.pre_dispatch = verbose, pre_dispatch
        self.error_score, self.return_train_score = error_score, return_train_score
        self.backend, self.store, self.fit_timeout = backend, store, fit_timeout

    def _candidates(self, n_splits: int) -> list[Params]:
        raise NotImplementedError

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
        listed = self._candidates(self.cv if is_count(self.cv) else 5 if self.cv is None else 1)
        registry = Registry([_Log()] * (self.verbose > 1))
        candidates.check_estimator(self.estimator)
        problem = prepare_listed(
            self.estimator, listed, X, y, params, self._metrics(registry), self._options(), registry
        )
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
            self.multimetric_ = self._lists_metrics() or metric_names(rows) not in ([], ["score"])
            self.result_ = result
            self.cv_results_ = cv_results(rows, [one for _, one in begun], several=self.multimetric_)

        with run_search(problem, keep) as result:
            self._keep_scorers(problem.job.metrics, several=self._lists_metrics())
            self._report_failures(rows, result)
            if self.refit or not self.multimetric_:
                self._choose()
                result.best_index = result.trials.index(rows[self.best_index_])
                self._refit(problem, result)
        return self

    def _options(self) -> Options:
        environment = from_environment()
        n_jobs = self.n_jobs
        if self.backend is None and n_jobs is None and "backend" not in environment:
            n_jobs = get_active_backend()[1] or 1
        if self.backend is not None:
            backend = self.backend
        elif n_jobs is None:
            backend = environment["backend"]
        else:
            backend = "serial" if n_jobs == 1 and not self.fit_timeout else {"name": "joblib", "n_jobs": n_jobs}
        return Options(
            cv=self.cv,
            # Whether the first metric picks the winner, or a function does.
            select=self.refit if callable(self.refit) else "best",
            refit=bool(self.refit),
            return_train_score=self.return_train_score,
            error_score=self.error_score,
            backend=backend,
            store=self.store,
            fit_timeout=self.fit_timeout,
            progress=environment.get("progress", False),
        )

    def _metrics(self, registry: Registry) -> list[Metric]:
        if self.scoring is None:
            check_scoring(self.estimator)
        metrics = scorers.make_metrics(self.scoring, registry)
        if not self._lists_metrics():
            return [replace(metrics[0], name="score")]
        self._check_refit([metric.name for metric in metrics])
        return sorted(metrics, key=lambda metric: metric.name != self.refit)

    def _lists_metrics(self) -> bool:
        return isinstance(self.scoring, list | tuple | set | dict)

    def _check_refit(self, names: Sequence[str]) -> None:
        if self.refit is not False and not callable(self.refit) and self.refit not in names:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key or a callable to refit "
                f"the winner, or to False. It is {self.refit!r}, and the keys are {', '.join(names)}."
            )

    def _report_failures(self, rows: Sequence[Trial], result: Result) -> None:
        errors = [error for trial in rows for error in trial.failures().values()]
        n_fits, results = len(rows) * self.n_splits_, self.cv_results_
        fit_errors = Counter(text for cause, text in errors if cause not in ("score", "nan"))
        details = "".join(
            f"\n{count} fits failed with the following error:\n{text}" for text, count in fit_errors.items()
        )
        if fit_errors.total() == n_fits:
            raise ValueError(f"All the {n_fits} fits failed, so your model is misconfigured, most likely.\n{details}")
        means = [name for name in results if name.startswith(("mean_test_", "mean_train_"))]
        deciding = [name for name in means if name == f"mean_test_{self.refit}"] or means
        if all(np.isnan(results[name]).all() for name in deciding if name.startswith("mean_test_")):
            raise ValueError(explain_no_winner(result))
        if fit_errors:
            message = (
                f"{fit_errors.total()} fits failed out of a total of {n_fits}.\nThe score on these train-test "
                f"partitions for these parameters will be set to {self.error_score}.\n{details}"
            )
            warnings.warn(message, FitFailedWarning, skip_frames())
        if failed := [text for cause, text in errors if cause == "score"]:
            message = f"Scoring failed in {len(failed)} fits, which score {self.error_score}. The first:\n{failed[0]}"
            warnings.warn(message, UserWarning, skip_frames())
        for name in means:
            if not np.isfinite(results[name]).all():
                message = f"One or more of the {name.split('_')[1]} scores are non-finite: {results[name]}"
                warnings.warn(message, UserWarning, skip_frames())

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
        """Score the winner by the metric that chose it.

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
        return self._score(self.refit, X, y, self._routed_to_scorer(self.refit, params) if params else {})

    def get_metadata_routing(self) -> Any:
        """Return where metadata goes."""
        return inputs.make_router(self, self.estimator, self._metrics(Registry()), self.cv)


class GridSearchCV(_DropIn):
    """Search a whole grid, as `sklearn.model_selection.GridSearchCV` does, but sharing work between candidates.

    Parameters
    ----------
    estimator, param_grid, scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        As in scikit-learn. `pre_dispatch` has no effect, since tasks are made as workers need them.
    backend, store, fit_timeout
        As in `tune`.
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        backend: Any = None,
        store: Any = None,
        fit_timeout: float | None = None,
    ) -> None:
        shared = scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        super().__init__(estimator, *shared, backend, store, fit_timeout)
        self.param_grid = param_grid

    def _space(self) -> Any:
        return self.param_grid

    def _candidates(self, n_splits: int) -> list[Params]:
        grid = ParameterGrid(self.param_grid)
        refuse_huge(sum(math.prod(map(len, one.values())) for one in grid.param_grid), n_splits)
        return list(grid)


class RandomizedSearchCV(_DropIn):
    """Search at random, with the candidates that `sklearn.model_selection.RandomizedSearchCV` draws.

    Parameters
    ----------
    estimator, param_distributions, n_iter, scoring, n_jobs, refit, cv, verbose, pre_dispatch, random_state
        As in scikit-learn. `pre_dispatch` has no effect, since tasks are made as workers need them.
    error_score, return_train_score
        Likewise.
    backend, store, fit_timeout
        As in `tune`.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        backend: Any = None,
        store: Any = None,
        fit_timeout: float | None = None,
    ) -> None:
        shared = scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        super().__init__(estimator, *shared, backend, store, fit_timeout)
        self.param_distributions, self.n_iter, self.random_state = param_distributions, n_iter, random_state

    def _space(self) -> Any:
        return self.param_distributions

    def _candidates(self, n_splits: int) -> list[Params]:
        if not is_count(self.n_iter):
            raise ValueError(f"n_iter must be a whole number of 1 or more, not {self.n_iter!r}.")
        if self.store and not is_count(self.random_state, 0):
            raise ValueError("store= needs candidates that repeat: pass a whole number as random_state.")
        sampler = ParameterSampler(self.param_distributions, self.n_iter, random_state=self.random_state)
        grids = sampler.param_distributions
        if sum(math.prod(n_rows(values) or 0 for values in one.values()) for one in grids) >= 2**63:
            # scikit-learn numbers the points of a grid, which overflows. A distribution makes it draw by parameter.
            sampler.param_distributions = [{**one, "": randint(0, 1)} for one in grids]
        return [{name: value for name, value in one.items() if name} for one in sampler]


class _Log:
    """Prints each fit, for `verbose` above 1."""

    @hookimpl
    def tuner_event(self, event: Event) -> None:
        if event.trial is None:
            return
        params = ", ".join(f"{name}={value}" for name, value in sorted(event.trial.params.items()))
        tests, trains = event.trial.scores, event.trial.column(f"train_{event.metric}")
        for split, (test, train) in enumerate(zip(tests, trains, strict=True)):
            score = f"{test:.3f}" if math.isnan(train) else f"(train={train:.3f}, test={test:.3f})"
            print(f"[CV {split + 1}/{event.n_splits}] END {params}; score={score}")
