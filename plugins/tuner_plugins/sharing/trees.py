"""Decision trees and forests: a tree is grown only if no earlier candidate has grown the same one.

`tree_cache` says when two settings give the same tree, and `growing` grows the others.
"""

import time
from collections.abc import Sequence
from numbers import Integral
from typing import Any, cast

import numpy as np

from tuner_core import SharedFit
from tuner_plugins.sharing.estimators import copy_with, is_exactly, values_of
from tuner_plugins.sharing.growing import ForestGrower, TreeGrower
from tuner_plugins.sharing.reuse import Fitter, PredictionsBySize, ReusingShortcut
from tuner_plugins.sharing.row_cache import CachedRows
from tuner_plugins.sharing.tree_cache import CachedTree, TreeCache, depth_limit

_TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor")
_FORESTS = ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor")


class _TreeShortcut(ReusingShortcut):
    """What single trees and forests have in common."""

    sometimes_ignored = ("criterion",)  # It is listed so that two names for one criterion share a group.
    partly_shared = ("max_features", "min_samples_split", "max_depth", "ccp_alpha")

    def effective_settings(self, estimator: Any) -> Any:
        """Return the criterion. "log_loss" is another name for "entropy". None asks for a plain fit."""
        criterion = estimator.criterion
        if not isinstance(criterion, str):
            return None
        return "entropy" if criterion == "log_loss" else criterion

    def order(self, estimator: Any) -> tuple[Any, ...]:
        """Put the settings that restrict a tree least first, since their trees may serve for the others."""
        max_features = estimator.max_features if estimator.max_features else 1.0
        # "sqrt" and "log2" are sorted together, since they often come to the same number of columns.
        kind_of_features = "named" if isinstance(estimator.max_features, str) else repr(max_features)

        min_split = estimator.min_samples_split
        min_leaf = estimator.min_samples_leaf
        if isinstance(min_split, Integral) and isinstance(min_leaf, Integral):
            # A node can be split only if it has rows enough for two leaves.
            min_split = max(int(min_split), 2 * int(min_leaf))

        loosest_first = (kind_of_features, min_split, -depth_limit(estimator))
        # Models with equal tuples share one fit, so the tuple also needs all else that makes their trees differ.
        other_differences = (repr(max_features), estimator.ccp_alpha)
        return *loosest_first, *other_differences

    def predictions_by_size(
        self, fitted: Any, rows: CachedRows, method: str, sizes: Sequence[int]
    ) -> PredictionsBySize | None:
        """Ask each tree once, and take the running mean at each size. A forest adds up its trees in this order too."""
        # A model that encodes categories itself hands its trees another X.
        encodes_categories = getattr(fitted, "is_categorical_", None) is not None
        if fitted.n_outputs_ != 1 or encodes_categories:
            return None

        trees = getattr(fitted, "estimators_", [fitted])
        X = rows.validated(fitted, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False)
        if not isinstance(X, np.ndarray) or not np.isfinite(X).all():
            # The loop below checks nothing, so let a tree refuse sparse rows or missing values as it usually would.
            is_single_tree = trees[0] is fitted
            trees[0].apply(rows.X if is_single_tree else X)

        # A single tree has no number of trees, so its size is given as 0. It counts here as a forest of one.
        wanted_counts = {max(size, 1) for size in sizes}
        predictions = {}
        total = 0.0
        for count, tree in enumerate(trees[: max(wanted_counts)], start=1):
            total += tree.tree_.predict(X)
            if count in wanted_counts:
                predictions[count] = _from_mean(fitted, method, total / count)
        return lambda size: predictions[max(size, 1)]


def _from_mean(fitted: Any, method: str, mean: Any) -> Any:
    """Return what a method gives, from the mean of the trees' values, which has a column for each class."""
    if method == "predict_proba":
        return mean
    if hasattr(fitted, "classes_"):
        return fitted.classes_.take(mean.argmax(axis=1))
    return mean[:, 0]


class Tree(_TreeShortcut):
    """Shares a decision tree among depths, split sizes, amounts of pruning and equivalent settings.

    A tree is reused only where the candidate would have tried the same nodes, and so drawn the same random numbers.
    Pruning follows growth in any fit, so each candidate prunes a copy of the unpruned tree.
    """

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is a single tree."""
        return is_exactly(estimator, "sklearn", *_TREES)

    def make_fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Grow a tree only if none in the cache will do."""
        cache = TreeCache(estimators, np.shape(X))
        grower = TreeGrower(X, y, params)

        def fit(estimator: Any) -> SharedFit:
            settings = cache.advance_to(estimator)
            tree = cache.find(position=0, settings=settings)  # The cache treats a single tree as a forest of one.
            is_new = tree is None
            if tree is None:
                start = time.perf_counter()
                unpruned = grower.grow(estimator)
                tree = CachedTree(unpruned, settings, time.perf_counter() - start)
                cache.add(position=0, tree=tree)

            own_values = values_of(estimator, self.parameters(estimator))
            model = copy_with(tree.pruned(estimator.ccp_alpha), **own_values)
            return SharedFit(model, fitted=is_new, seconds=tree.seconds)

        return fit


class Forest(_TreeShortcut):
    """Shares the trees of random forests and extra trees, one by one as `Tree` does, and among all `n_estimators`.

    A forest draws one seed for each tree in turn, and a tree depends on nothing else in the forest. So the tree at
    each position is the same in a forest of any size, and whether or not the trees before it were grown.
    """

    size_parameter = "n_estimators"
    quicker_from = 0  # The shortcut speeds up even a single fit, on any number of rows.

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is a forest without out-of-bag scores, which would be those of another forest."""
        return is_exactly(estimator, "sklearn", *_FORESTS) and not estimator.oob_score

    def make_fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Grow only those trees for which none in the cache will do."""
        cache = TreeCache(estimators, np.shape(X))
        grower = ForestGrower(estimators, X, y, params)

        def fit(estimator: Any) -> SharedFit:
            settings = cache.advance_to(estimator)
            by_position = [cache.find(position, settings) for position in range(estimator.n_estimators)]
            missing = [position for position, tree in enumerate(by_position) if tree is None]
            for position, (unpruned, seconds) in zip(missing, grower.grow(estimator, missing), strict=True):
                new_tree = CachedTree(unpruned, settings, seconds)
                by_position[position] = new_tree
                cache.add(position, new_tree)
            trees = cast(list[CachedTree], by_position)  # Every position has a tree by now.

            # The grower's template is a fitted forest of one tree. It lends its fitted attributes, but not its seed.
            own_values = values_of(estimator, ["random_state", *self.parameters(estimator)])
            pruned = [tree.pruned(estimator.ccp_alpha) for tree in trees]
            forest = copy_with(grower.template, estimators_=pruned, **own_values)
            return SharedFit(forest, fitted=bool(missing), seconds=sum(tree.seconds for tree in trees))

        return fit

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first trees."""
        return copy_with(fitted, estimators_=fitted.estimators_[:size])
