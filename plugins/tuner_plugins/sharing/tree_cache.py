"""Keep grown trees, and find one that other settings would have grown too.

Cutting a deep tree doesn't give the shallow one, since every try to split a node draws random numbers, and so changes
the splits after it. But a tighter `max_depth` or `min_samples_split` gives the very same tree if it rules out none of
the nodes that were tried. For example, a tree that was grown without a limit, and whose leaves were all pure by depth
7, is also the tree of `max_depth=10`.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tuner_plugins.sharing.estimators import copy_with

_MAX_BYTES = 2**27  # Above this, only the latest tree at each position is kept.
_NODE_BYTES = 64  # A node takes this much without its values.
_VALUE_BYTES = 8
_PURE = np.finfo(float).eps  # scikit-learn doesn't try to split a node with this little impurity.


class TreeSettings(NamedTuple):
    """What a candidate's parameters come to on some data, as plain numbers.

    Attributes
    ----------
    max_features : int
        The number of columns that are drawn for a split.
    max_depth : float
        It is infinite if there is no limit.
    min_split_rows : int
        The fewest rows that a node must have for a split to be tried.
    """

    max_features: int
    max_depth: float
    min_split_rows: int

    @classmethod
    def of(cls, estimator: Any, n_rows: int, n_columns: int) -> "TreeSettings":
        """Work out the settings as scikit-learn does."""
        max_features = max(1, _count_features(estimator.max_features, n_columns))
        leaf_rows = _count_rows(estimator.min_samples_leaf, n_rows)
        split_rows = _count_rows(estimator.min_samples_split, n_rows)
        # A node can be split only if it has rows enough for two leaves.
        return cls(max_features, depth_limit(estimator), max(split_rows, 2 * leaf_rows))


def depth_limit(estimator: Any) -> float:
    """Return `max_depth`, or infinity if there is no limit."""
    depth: float | None = estimator.max_depth
    return depth if depth else math.inf


def _count_features(max_features: Any, n_columns: int) -> int:
    if isinstance(max_features, str):
        function = {"sqrt": np.sqrt, "log2": np.log2}[max_features]
        return int(function(n_columns))
    if isinstance(max_features, Integral):
        return int(max_features)
    if not max_features:
        return n_columns
    return int(max_features * n_columns)


def _count_rows(count_or_share: Any, n_rows: int) -> int:
    if isinstance(count_or_share, Integral):
        return int(count_or_share)
    share: float = count_or_share
    return math.ceil(share * n_rows)


class _TriedNodes(NamedTuple):
    """The extremes among the nodes that a tree's builder tried to split, whether or not it found a split."""

    greatest_depth: float
    fewest_rows: float


@dataclass
class CachedTree:
    """An unpruned tree, with the settings that it was grown by and the time that took."""

    model: Any
    settings: TreeSettings
    seconds: float

    def is_reusable_for(self, other: TreeSettings) -> bool:
        """Tell whether other settings, with the same `max_features`, would grow the same tree."""
        own = self.settings
        if other == own:
            return True

        is_looser = other.max_depth > own.max_depth or other.min_split_rows < own.min_split_rows
        if is_looser or other.max_depth < self.model.tree_.max_depth:
            return False

        tried = self._tried_nodes
        return tried.greatest_depth < other.max_depth and tried.fewest_rows >= other.min_split_rows

    def pruned(self, ccp_alpha: float) -> Any:
        """Return the model as `ccp_alpha` leaves it. A fit also prunes only once the tree is grown."""
        if not ccp_alpha:
            return self.model
        model = copy_with(self.model, ccp_alpha=ccp_alpha)
        model._prune_tree()
        return model

    @property
    def n_bytes(self) -> int:
        """The memory that the tree holds."""
        tree = self.model.tree_
        n_values = tree.n_outputs * tree.max_n_classes
        return int(tree.node_count * (_NODE_BYTES + _VALUE_BYTES * n_values))

    @cached_property
    def _tried_nodes(self) -> _TriedNodes:
        tree = self.model.tree_
        depths = tree.compute_node_depths() - 1  # That method counts the root as 1, and `max_depth` as 0.
        n_rows = tree.n_node_samples

        is_pure = tree.impurity <= _PURE
        was_tried = ~is_pure
        was_tried &= n_rows >= self.settings.min_split_rows
        was_tried &= depths < self.settings.max_depth
        if not was_tried.any():
            return _TriedNodes(-1, math.inf)
        return _TriedNodes(int(depths[was_tried].max()), int(n_rows[was_tried].min()))


class TreeCache:
    """The trees that have been grown for one group.

    A tree can stand only for one with the same seed, and so for one at the same position in its forest. A single tree
    has position 0.

    Parameters
    ----------
    estimators : sequence of estimators
        The group's candidates, in the order in which they are fitted.
    shape : tuple of int
        The shape of the training rows.
    """

    def __init__(self, estimators: Sequence[Any], shape: tuple[int, ...]) -> None:
        self._settings = {id(estimator): TreeSettings.of(estimator, *shape) for estimator in estimators}
        self._turns: dict[int, int] = {}  # When each candidate is fitted, by its id.
        self._last_turns: dict[int, int] = {}  # When each value of `max_features` is last needed.
        for turn, (estimator_id, settings) in enumerate(self._settings.items()):
            self._turns[estimator_id] = turn
            self._last_turns[settings.max_features] = turn

        # Both are keyed by `max_features`. The inner dicts of trees are keyed by position.
        self._trees: dict[int, dict[int, list[CachedTree]]] = {}
        self._bytes: Counter[int] = Counter()

    def advance_to(self, estimator: Any) -> TreeSettings:
        """Drop the trees that neither this candidate nor a later one can use, and return the candidate's settings."""
        turn = self._turns[id(estimator)]
        for max_features in list(self._trees):
            if self._last_turns[max_features] < turn:
                del self._trees[max_features]
                del self._bytes[max_features]
        return self._settings[id(estimator)]

    def find(self, position: int, settings: TreeSettings) -> CachedTree | None:
        """Return the tree that these settings would grow at this position, if it is here."""
        by_position = self._trees.get(settings.max_features, {})
        for tree in reversed(by_position.get(position, ())):
            if tree.is_reusable_for(settings):
                return tree
        return None

    def add(self, position: int, tree: CachedTree) -> None:
        """Keep a tree. If memory is short, it replaces the earlier ones at its position."""
        max_features = tree.settings.max_features
        by_position = self._trees.setdefault(max_features, {})
        trees = by_position.setdefault(position, [])
        if self._bytes.total() > _MAX_BYTES:
            self._bytes[max_features] -= sum(earlier.n_bytes for earlier in trees)
            trees.clear()

        trees.append(tree)
        self._bytes[max_features] += tree.n_bytes
