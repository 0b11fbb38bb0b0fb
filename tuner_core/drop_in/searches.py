"""`GridSearchCV` and `RandomizedSearchCV`, which differ only in where their candidates come from."""

import math
from collections.abc import Mapping, Sequence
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

_INT64_OVERFLOW = 2**63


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
        super().__init__(
            estimator=estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
            backend=backend,
            store=store,
            fit_timeout=fit_timeout,
            scheduler=scheduler,
        )
        self.param_grid = param_grid

    def _space(self) -> Any:
        return self.param_grid

    def _candidates(self, n_splits: int) -> list[Params]:
        grid = ParameterGrid(self.param_grid)
        # The points are counted here, because `len(grid)` overflows on a huge grid.
        n_candidates = 0
        for alternative in grid.param_grid:
            n_candidates += math.prod(map(len, alternative.values()))
        refuse_huge(n_candidates, n_splits)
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
        super().__init__(
            estimator=estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
            backend=backend,
            store=store,
            fit_timeout=fit_timeout,
            scheduler=scheduler,
        )
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.random_state = random_state

    def _space(self) -> Any:
        return self.param_distributions

    def _candidates(self, n_splits: int) -> list[Params]:
        if not is_count(self.n_iter):
            raise ValueError(f"n_iter must be a whole number of 1 or more, not {self.n_iter!r}.")
        if self.store and not is_count(self.random_state, least=0):
            raise ValueError("store= needs candidates that repeat: pass a whole number as random_state.")

        sampler = ParameterSampler(self.param_distributions, self.n_iter, random_state=self.random_state)
        alternatives = sampler.param_distributions
        if _count_grid_points(alternatives) >= _INT64_OVERFLOW:
            # Where all values are listed, scikit-learn draws the number of a point in the grid, which would overflow.
            # A distribution makes it draw each parameter on its own, so one is added under an empty name.
            sampler.param_distributions = [{**alternative, "": randint(0, 1)} for alternative in alternatives]

        candidates = []
        for drawn in sampler:  # The parameter with the empty name, if one was added, is left out again.
            candidates.append({name: value for name, value in drawn.items() if name})
        return candidates


def _count_grid_points(alternatives: Sequence[Mapping[str, Any]]) -> int:
    """Return the number of combinations in those alternatives that list all their values."""
    n_points = 0
    for alternative in alternatives:
        sizes = [n_rows(values) or 0 for values in alternative.values()]  # A distribution counts as 0.
        n_points += math.prod(sizes)
    return n_points
