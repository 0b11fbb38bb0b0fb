"""Grow single trees, and chosen trees of a forest, just as their own fits would.

On small data, scikit-learn spends as long on checking the rows as on growing a tree. So only a group's first tree is
fitted in the usual way, which checks them. The others are grown by `UncheckedTreeFitter`, where that is possible.
"""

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

from tuner_plugins.sharing.estimators import copy_with, values_of

_MAX_SEED = np.iinfo(np.int32).max  # A forest draws its trees' seeds below this.


class UncheckedTreeFitter:
    """Fits trees without scikit-learn's checks, on data that is converted once.

    Parameters
    ----------
    fitted : estimator
        A tree or forest that was fitted on X and y in the usual way, and so has checked them.
    X, y : array-like
        The training rows and their targets.

    Attributes
    ----------
    y : ndarray
        The targets. A classifier's labels are replaced by their positions in its `classes_`.
    generator : RandomState
        It is seeded anew for each tree, which is far quicker than making another.
    """

    def __init__(self, fitted: Any, X: Any, y: Any) -> None:
        self._X = check_array(X, accept_sparse="csc", dtype=np.float32, order="F", ensure_all_finite=False)
        if sparse.issparse(self._X):
            self._X.sort_indices()
            values = self._X.data
        else:
            values = self._X
        self._has_missing = bool(np.isnan(values).any())

        self.y = np.ravel(y)
        if hasattr(fitted, "classes_"):
            # scikit-learn looks for an array's distinct values in its type's metadata before it sorts it.
            codes = np.arange(len(fitted.classes_))
            dtype = np.dtype(np.intp, metadata={"unique": codes})
            self.y = np.searchsorted(fitted.classes_, self.y).view(dtype)

        self.generator = np.random.RandomState(0)

    @staticmethod
    def can_serve(fitted: Any) -> bool:
        """Tell whether a model has one output, and hands its trees the rows without encoding categories first."""
        return fitted.n_outputs_ == 1 and getattr(fitted, "is_categorical_", None) is None

    def grow(self, tree: Any, weights: Any) -> Any:
        """Fit a tree whose parameters are known to be valid, and return it."""
        random_state = tree.random_state
        if isinstance(random_state, Integral):
            self.generator.seed(int(random_state))
            tree.random_state = self.generator

        # A tree finds the columns with missing values only while it checks its input.
        with config_context(skip_parameter_validation=True, assume_finite=not self._has_missing):
            tree.fit(self._X, self.y, weights, check_input=self._has_missing)
        tree.random_state = random_state
        return tree


class TreeGrower:
    """Grows the trees of one group of single trees, given the training rows and the fit parameters."""

    def __init__(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        self._X = X
        self._y = y
        self._params = params
        self._unchecked_fitter: UncheckedTreeFitter | None = None
        self._names: dict[str, Any] = {}  # The names of the columns and classes, which an unchecked fit doesn't see.

    def grow(self, estimator: Any) -> Any:
        """Return a candidate's unpruned tree."""
        tree = copy_with(estimator, ccp_alpha=0.0)
        if self._unchecked_fitter is not None:
            self._unchecked_fitter.grow(tree, self._params.get("sample_weight"))
            vars(tree).update(self._names)
            return tree

        tree.fit(self._X, self._y, **self._params)
        self._names.update(values_of(tree, ["feature_names_in_", "classes_"]))
        weighs_by_label = isinstance(tree.class_weight, dict | list)  # An unchecked fit sees only the labels' codes.
        if UncheckedTreeFitter.can_serve(tree) and not weighs_by_label:
            self._unchecked_fitter = UncheckedTreeFitter(tree, self._X, self._y)
        return tree


class ForestGrower:
    """Grows chosen trees for one group of forests, with the seeds and the rows that the forest would draw for them.

    Attributes
    ----------
    template : estimator or None
        A forest of one tree, which has checked the data and has every fitted attribute. The first `grow` fits it.
    """

    def __init__(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> None:
        n_trees = max(estimator.n_estimators for estimator in estimators)
        generator = check_random_state(estimators[0].random_state)
        self._seeds = generator.randint(_MAX_SEED, size=n_trees).tolist()
        self._X = X
        self._y = y
        self._params = params
        self._unchecked_fitter: UncheckedTreeFitter | None = None
        self.template: Any = None

    def grow(self, estimator: Any, positions: Sequence[int]) -> Iterator[tuple[Any, float]]:
        """Yield a candidate's unpruned trees at these positions, each with the seconds that it took."""
        seeds = [self._seeds[position] for position in positions]
        estimator = copy_with(estimator, ccp_alpha=0.0)
        if self.template is None:
            yield from self._grow_by_forest(estimator, seeds[:1])
            seeds = seeds[1:]
            if self._may_skip_checks():
                self._unchecked_fitter = UncheckedTreeFitter(self.template, self._X, self._y)

        if not seeds:
            return
        if self._unchecked_fitter is None:
            yield from self._grow_by_forest(estimator, seeds)
        else:
            yield from self._grow_unchecked(self._unchecked_fitter, estimator, seeds)

    def _may_skip_checks(self) -> bool:
        """Tell whether the forest would use one thread, and hand its trees the weights that `_row_weights` gives."""
        forest = self.template
        # From scikit-learn 1.9 a forest keeps its weights, and draws its rows by them.
        keeps_weights = hasattr(forest, "_sample_weight")
        is_unweighted = not self._params and forest.class_weight is None
        is_serial = effective_n_jobs(forest.n_jobs) == 1 and not forest.verbose
        return (keeps_weights or is_unweighted) and is_serial and UncheckedTreeFitter.can_serve(forest)

    def _grow_unchecked(
        self, fitter: UncheckedTreeFitter, estimator: Any, seeds: list[int]
    ) -> Iterator[tuple[Any, float]]:
        tree_params = values_of(estimator, estimator.estimator_params)
        unfitted = copy_with(self.template.estimator_, **tree_params)
        # A forest's `estimators_samples_` draws each tree's rows anew, and needs only the tree's `random_state`. So
        # `sampling_forest` gives the rows for whichever seed the generator has just been given.
        stand_in_tree = SimpleNamespace(random_state=fitter.generator)
        sampling_forest = copy_with(self.template, estimators_=[stand_in_tree])

        for seed in seeds:
            start = time.perf_counter()
            tree = copy.copy(unfitted)
            tree.random_state = seed
            fitter.generator.seed(seed)
            weights = _row_weights(sampling_forest, fitter.y)
            tree = fitter.grow(tree, weights)  # This seeds the generator again, for the tree's own draws.
            yield tree, time.perf_counter() - start

    def _grow_by_forest(self, estimator: Any, seeds: list[int]) -> Iterator[tuple[Any, float]]:
        """Fit a real forest of just the trees with these seeds. The first such forest becomes the `template`."""
        start = time.perf_counter()
        forest = copy_with(estimator, n_estimators=len(seeds), random_state=_FixedSeeds(seeds))
        trees = forest.fit(self._X, self._y, **self._params).estimators_
        if [tree.random_state for tree in trees] != seeds:
            raise ValueError("the forest draws its trees' seeds in another way.")
        if self.template is None:
            self.template = forest

        seconds_per_tree = (time.perf_counter() - start) / len(seeds)
        return ((tree, seconds_per_tree) for tree in trees)


def _row_weights(forest: Any, y: Any) -> Any:
    """Return the rows' weights for a forest's only tree. With a bootstrap, they count how often a row is drawn."""
    if not forest.bootstrap:
        return getattr(forest, "_sample_weight", None)

    (drawn_rows,) = forest.estimators_samples_
    weights = np.bincount(drawn_rows, minlength=len(y)).astype(float)
    if forest.class_weight == "balanced_subsample":
        weights *= compute_sample_weight("balanced", y, indices=drawn_rows)
    return weights


class _FixedSeeds(np.random.RandomState):
    """A generator whose `randint` returns some seeds in turn, so that a forest gives those to its trees."""

    def __init__(self, seeds: Sequence[int]) -> None:
        super().__init__(0)
        self._seeds = iter(seeds)

    def randint(self, *arguments: Any, **options: Any) -> Any:
        return next(self._seeds)
