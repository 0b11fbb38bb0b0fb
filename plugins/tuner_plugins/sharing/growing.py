"""Grow chosen trees of a forest, with the forest's own draws of seeds and rows."""

import copy
import time
from collections.abc import Iterator, Sequence
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn import config_context
from sklearn.utils import check_array, check_random_state
from sklearn.utils.class_weight import compute_sample_weight

from tuner_plugins.sharing.models import changed, values_of


class ForestGrower:
    """Grows the trees of one group.

    Attributes
    ----------
    forest : estimator
        A forest of one tree, which has checked the data and has every fitted attribute.
    """

    def __init__(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> None:
        count = max(estimator.n_estimators for estimator in estimators)
        self._seeds = (
            check_random_state(estimators[0].random_state).randint(np.iinfo(np.int32).max, size=count).tolist()
        )
        self._X, self._y, self._params = X, y, params
        self._lean: LeanGrower | None = None
        self.forest: Any = None

    def grow(self, estimator: Any, places: Sequence[int]) -> Iterator[tuple[Any, float]]:
        """Yield a candidate's unpruned trees at these places, each with the seconds that it took."""
        seeds = [self._seeds[place] for place in places]
        estimator = changed(estimator, ccp_alpha=0.0)
        if self.forest is None:
            yield from self._by_forest(estimator, seeds[:1])
            seeds = seeds[1:]
            if self._may_be_lean():
                self._lean = LeanGrower(self.forest, self._X, self._y)
        if seeds:
            yield from self._directly(self._lean, estimator, seeds) if self._lean else self._by_forest(estimator, seeds)

    def _may_be_lean(self) -> bool:
        """Tell whether the forest would use one thread, and hand its trees the weights that `_weights` gives."""
        forest = self.forest
        # From scikit-learn 1.9 a forest keeps its weights, and draws its rows by them.
        knows_weights = hasattr(forest, "_sample_weight") or (not self._params and forest.class_weight is None)
        is_serial = effective_n_jobs(forest.n_jobs) == 1 and not forest.verbose
        return knows_weights and is_serial and LeanGrower.can_serve(forest)

    def _directly(self, lean: "LeanGrower", estimator: Any, seeds: list[int]) -> Iterator[tuple[Any, float]]:
        unfitted = changed(self.forest.estimator_, **values_of(estimator, estimator.estimator_params))
        drawer = changed(self.forest, estimators_=[SimpleNamespace(random_state=lean.random)])
        for seed in seeds:
            start, tree = time.perf_counter(), copy.copy(unfitted)
            lean.random.seed(seed)
            tree.random_state = seed
            yield lean.grow(tree, _weights(drawer, lean.y)), time.perf_counter() - start

    def _by_forest(self, estimator: Any, seeds: list[int]) -> Iterator[tuple[Any, float]]:
        start = time.perf_counter()
        forest = changed(estimator, n_estimators=len(seeds), random_state=_Dealer(seeds))
        trees = forest.fit(self._X, self._y, **self._params).estimators_
        if [tree.random_state for tree in trees] != seeds:
            raise ValueError("the forest draws its trees' seeds in another way.")
        if self.forest is None:
            self.forest = forest
        seconds = (time.perf_counter() - start) / len(seeds)
        return ((tree, seconds) for tree in trees)


def _weights(forest: Any, y: Any) -> Any:
    """Return the weights of the rows for a forest's only tree."""
    if not forest.bootstrap:
        return getattr(forest, "_sample_weight", None)
    (rows,) = forest.estimators_samples_
    counts = np.bincount(rows, minlength=len(y)).astype(float)
    if forest.class_weight == "balanced_subsample":
        counts *= compute_sample_weight("balanced", y, indices=rows)
    return counts


class _Dealer(np.random.RandomState):
    """Hands a forest the seeds that its trees are to have."""

    def __init__(self, seeds: Sequence[int]) -> None:
        super().__init__(0)
        self._seeds = iter(seeds)

    def randint(self, *arguments: Any, **options: Any) -> Any:
        return next(self._seeds)


class LeanGrower:
    """Fits trees directly, on data that is converted once. On small data, scikit-learn spends as long on checks.

    Parameters
    ----------
    fitted : estimator
        A tree or forest that has accepted the data.
    """

    @staticmethod
    def can_serve(fitted: Any) -> bool:
        """Tell whether the trees get the data as it is, with one output."""
        return fitted.n_outputs_ == 1 and getattr(fitted, "is_categorical_", None) is None

    def __init__(self, fitted: Any, X: Any, y: Any) -> None:
        self._X = check_array(X, accept_sparse="csc", dtype=np.float32, order="F", ensure_all_finite=False)
        if sparse.issparse(self._X):
            self._X.sort_indices()
        self._has_missing = bool(np.isnan(self._X.data if sparse.issparse(self._X) else self._X).any())
        self.y = np.ravel(y)
        if hasattr(fitted, "classes_"):
            # scikit-learn looks for an array's distinct values in its type's metadata before it sorts it.
            kind = np.dtype(np.intp, metadata={"unique": np.arange(len(fitted.classes_))})
            self.y = np.searchsorted(fitted.classes_, self.y).view(kind)
        # Seeding one generator anew is far quicker than making another.
        self.random = np.random.RandomState(0)

    def grow(self, tree: Any, weights: Any) -> Any:
        """Fit a tree whose parameters are valid."""
        seed = tree.random_state
        if isinstance(seed, Integral):
            self.random.seed(int(seed))
            tree.random_state = self.random
        with config_context(skip_parameter_validation=True, assume_finite=not self._has_missing):
            tree.fit(self._X, self.y, weights, check_input=self._has_missing)
        tree.random_state = seed
        return tree
