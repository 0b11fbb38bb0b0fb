"""Decision trees and forests: a tree is grown only if no earlier one answers for it."""

import time
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from tuner_core import SharedFit
from tuner_plugins.sharing.growing import ForestGrower, LeanGrower
from tuner_plugins.sharing.models import changed, is_exactly, values_of
from tuner_plugins.sharing.reuse import BySize, Fitter, Reuse, Rows
from tuner_plugins.sharing.shelf import Grown, Shelf

_TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor")
_FORESTS = ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor")


class _Trees(Reuse):
    """What single trees and forests have in common."""

    sometimes_ignored = ("criterion",)
    # These may differ within a group. `order` reads them itself, as their texts wouldn't put the loosest first.
    sharing_work = ("max_features", "min_samples_split", "max_depth", "ccp_alpha")

    def meaning(self, estimator: Any) -> Any:
        """Return the criterion, of which one has two names."""
        criterion = estimator.criterion
        return {"log_loss": "entropy"}.get(criterion, criterion) if isinstance(criterion, str) else None

    def order(self, estimator: Any) -> tuple[Any, ...]:
        """Put the loosest first. "sqrt" and "log2" take turns, since they often come to the same."""
        features, split, leaf = estimator.max_features, estimator.min_samples_split, estimator.min_samples_leaf
        if isinstance(split, Integral) and isinstance(leaf, Integral):
            split = max(int(split), 2 * int(leaf))
        kind = "named" if isinstance(features, str) else repr(features or 1.0)
        return kind, split, -(estimator.max_depth or np.inf), repr(features or 1.0), estimator.ccp_alpha

    def by_size(self, fitted: Any, rows: Rows, method: str, sizes: Sequence[int]) -> BySize | None:
        """Ask each tree once, and keep the answer of the running mean at each size."""
        # A model that encodes categories itself hands its trees another X.
        if fitted.n_outputs_ != 1 or getattr(fitted, "is_categorical_", None) is not None:
            return None
        trees, votes = getattr(fitted, "estimators_", [fitted]), hasattr(fitted, "classes_")
        X = rows.checked(fitted, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False)
        if not isinstance(X, np.ndarray) or not np.isfinite(X).all():
            trees[0].apply(rows.X if trees[0] is fitted else X)  # which may refuse them

        def answer(mean: Any) -> Any:
            if method == "predict_proba":
                return mean
            return fitted.classes_.take(mean.argmax(axis=1)) if votes else mean[:, 0]

        wanted = {size or 1 for size in sizes}
        answers = {}
        total = 0.0
        for count, tree in enumerate(trees[: max(wanted)], 1):
            total += tree.tree_.predict(X)
            if count in wanted:
                answers[count] = answer(total / count)
        return lambda size: answers[size or 1]


class Tree(_Trees):
    """The depth, split size, pruning and equivalent settings of a decision tree."""

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is a single tree."""
        return is_exactly(estimator, "sklearn", *_TREES)

    def fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Grow a tree only if none on the shelf will do."""
        shelf = Shelf(estimators, np.shape(X))
        names: dict[str, Any] = {}
        lean = None

        def grow(tree: Any) -> Any:
            nonlocal lean
            if lean:
                vars(lean.grow(tree, params.get("sample_weight"))).update(names)
                return tree
            tree.fit(X, y, **params)
            names.update(values_of(tree, ["feature_names_in_", "classes_"]))
            if LeanGrower.can_serve(tree) and not isinstance(tree.class_weight, dict | list):  # which name the labels
                lean = LeanGrower(tree, X, y)
            return tree

        def fit(estimator: Any) -> SharedFit:
            settings = shelf.begin(estimator)
            grown = found = shelf.find(0, settings)
            if grown is None:
                start, model = time.perf_counter(), grow(changed(estimator, ccp_alpha=0.0))
                shelf.put(0, grown := Grown(model, settings, time.perf_counter() - start))
            model = changed(grown.pruned(estimator.ccp_alpha), **values_of(estimator, self.parameters(estimator)))
            return SharedFit(model, fitted=not found, seconds=grown.seconds)

        return fit


class Forest(_Trees):
    """The same for random forests and extra trees, tree by tree, and their `n_estimators`."""

    size_parameter = "n_estimators"
    quicker_from = 0

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is a forest without out-of-bag scores, which would be those of another one."""
        return is_exactly(estimator, "sklearn", *_FORESTS) and not estimator.oob_score

    def fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Grow only those trees for which none on the shelf will do."""
        shelf, grower = Shelf(estimators, np.shape(X)), ForestGrower(estimators, X, y, params)

        def fit(estimator: Any) -> SharedFit:
            settings = shelf.begin(estimator)
            found = {place: shelf.find(place, settings) for place in range(estimator.n_estimators)}
            missing = [place for place, grown in found.items() if grown is None]
            for place, (model, seconds) in zip(missing, grower.grow(estimator, missing), strict=True):
                found[place] = grown = Grown(model, settings, seconds)
                shelf.put(place, grown)
            trees = [grown for grown in found.values() if grown]
            own = values_of(estimator, ["random_state", *self.parameters(estimator)])
            forest = changed(grower.forest, estimators_=[tree.pruned(estimator.ccp_alpha) for tree in trees], **own)
            return SharedFit(forest, fitted=bool(missing), seconds=sum(tree.seconds for tree in trees))

        return fit

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first trees."""
        return changed(fitted, estimators_=fitted.estimators_[:size])
