"""Grown trees, and which other settings each answers for.

Cutting a deep tree doesn't give the shallow one, since every try to split a node draws random numbers. But a tree does
answer for any tighter `max_depth` and `min_samples_split` under which the very same nodes would be tried.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tuner_plugins.sharing.models import changed

_MEMORY = 2**27  # bytes of trees, above which only the latest are kept
_NODE_BYTES = 64
_PURE = np.finfo(float).eps  # no node with this little impurity is tried


class Settings(NamedTuple):
    """What a candidate's parameters come to on some data."""

    n_features: int
    depth: float
    split: int

    @classmethod
    def of(cls, estimator: Any, n_rows: int, n_columns: int) -> "Settings":
        """Count as scikit-learn does."""
        wanted = estimator.max_features
        if isinstance(wanted, str):
            wanted = int({"sqrt": np.sqrt, "log2": np.log2}[wanted](n_columns))
        elif not isinstance(wanted, Integral):
            wanted = int((wanted or 1) * n_columns)
        leaf, split = (
            int(value) if isinstance(value, Integral) else math.ceil(value * n_rows)
            for value in (estimator.min_samples_leaf, estimator.min_samples_split)
        )
        return cls(max(1, int(wanted)), estimator.max_depth or math.inf, max(split, 2 * leaf))


@dataclass
class Grown:
    """An unpruned tree, with the settings that it was grown by and the time that took."""

    model: Any
    settings: Settings
    seconds: float

    def answers_for(self, other: Settings) -> bool:
        """Tell whether other settings would grow the same tree."""
        own = self.settings
        if other == own:
            return True
        if other.depth > own.depth or other.split < own.split or other.depth < self.model.tree_.max_depth:
            return False
        deepest, smallest = self._tried
        return deepest < other.depth and smallest >= other.split

    def pruned(self, alpha: float) -> Any:
        """Return the tree as `ccp_alpha` leaves it."""
        if not alpha:
            return self.model
        model = changed(self.model, ccp_alpha=alpha)
        model._prune_tree()
        return model

    @property
    def n_bytes(self) -> int:
        """The memory that it holds."""
        tree = self.model.tree_
        return int(tree.node_count * (_NODE_BYTES + 8 * tree.n_outputs * tree.max_n_classes))

    @cached_property
    def _tried(self) -> tuple[float, float]:
        """The greatest depth and the fewest rows among the nodes that were tried."""
        tree = self.model.tree_
        depths, sizes = tree.compute_node_depths() - 1, tree.n_node_samples
        tried = ~(tree.impurity <= _PURE) & (sizes >= self.settings.split) & (depths < self.settings.depth)
        return (int(depths[tried].max()), int(sizes[tried].min())) if tried.any() else (-1, math.inf)


class Shelf:
    """The trees of one group, by their place in the forest."""

    def __init__(self, estimators: Sequence[Any], shape: tuple[int, ...]) -> None:
        self._settings = {id(estimator): Settings.of(estimator, *shape) for estimator in estimators}
        self._last_user = {settings.n_features: place for place, settings in enumerate(self._settings.values())}
        self._places = {key: place for place, key in enumerate(self._settings)}
        self._trees: dict[int, dict[int, list[Grown]]] = {}  # by the features per split, and then by place
        self._bytes: Counter[int] = Counter()

    def begin(self, estimator: Any) -> Settings:
        """Return the next candidate's settings, and drop the trees that nothing from here on can use."""
        for n_features in [one for one in self._trees if self._last_user[one] < self._places[id(estimator)]]:
            del self._trees[n_features], self._bytes[n_features]
        return self._settings[id(estimator)]

    def find(self, place: int, settings: Settings) -> Grown | None:
        """Return a tree that these settings would grow at this place."""
        trees = self._trees.get(settings.n_features, {}).get(place, ())
        return next((tree for tree in reversed(trees) if tree.answers_for(settings)), None)

    def put(self, place: int, tree: Grown) -> None:
        """Keep a tree. If memory is short, it takes the place of its forerunners."""
        n_features = tree.settings.n_features
        trees = self._trees.setdefault(n_features, {}).setdefault(place, [])
        if self._bytes.total() > _MEMORY:
            self._bytes[n_features] -= sum(one.n_bytes for one in trees)
            trees.clear()
        trees.append(tree)
        self._bytes[n_features] += tree.n_bytes
