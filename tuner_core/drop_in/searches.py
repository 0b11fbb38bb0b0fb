"""The two classes, which differ in where their candidates come from."""

import math
from typing import Any

import numpy as np
from scipy.stats import randint
from sklearn.model_selection import ParameterGrid, ParameterSampler

from tuner_core.basics.pickling import public
from tuner_core.basics.values import is_count
from tuner_core.drop_in.base import DropIn
from tuner_core.model.rows import n_rows
from tuner_core.prepare.stages import refuse_huge
from tuner_core.space.space import Params


@public
class GridSearchCV(DropIn):
    """Search a whole grid, as `sklearn.model_selection.GridSearchCV` does, but sharing work between candidates.

    Parameters
    ----------
    estimator, param_grid, scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        As in scikit-learn. `pre_dispatch` has no effect, since tasks are made as workers need them.
    backend, store, fit_timeout
        As in `tune`.
    scheduler : "race" or None, default=None
        "race" drops hopeless candidates after each fold. The scores that weren't needed are NaN in `cv_results_`.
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
        scheduler: Any = None,
    ) -> None:
        shared = scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        super().__init__(estimator, *shared, backend, store, fit_timeout, scheduler)
        self.param_grid = param_grid

    def _space(self) -> Any:
        return self.param_grid

    def _candidates(self, n_splits: int) -> list[Params]:
        grid = ParameterGrid(self.param_grid)
        refuse_huge(sum(math.prod(map(len, one.values())) for one in grid.param_grid), n_splits)
        return list(grid)


@public
class RandomizedSearchCV(DropIn):
    """Search at random, with the candidates that `sklearn.model_selection.RandomizedSearchCV` draws.

    Parameters
    ----------
    estimator, param_distributions, n_iter, scoring, n_jobs, refit, cv, verbose, pre_dispatch, random_state
        As in scikit-learn. `pre_dispatch` has no effect, since tasks are made as workers need them.
    error_score, return_train_score
        Likewise.
    backend, store, fit_timeout
        As in `tune`.
    scheduler : "race" or None, default=None
        "race" drops hopeless candidates after each fold. The scores that weren't needed are NaN in `cv_results_`.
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
        scheduler: Any = None,
    ) -> None:
        shared = scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        super().__init__(estimator, *shared, backend, store, fit_timeout, scheduler)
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
