"""Build the unfitted estimators that the nodes of a graph describe."""

import copy
from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator

from tuner_core.adapters.cloning import clone
from tuner_core.basics.values import ATOMS
from tuner_core.model.building import limit_to_one_thread, parts_by_path, with_params
from tuner_core.sharing.graph import Node

_MAX_KEPT_MODELS = 1000
_COPY_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__copy__", "__sklearn_clone__")


class PartBuilder:
    """Builds the parts of one search's estimator.

    scikit-learn's `clone` takes longer than a small fit. So a model that holds only immutable values, such as numbers
    and strings, is built once and kept, and each fold gets a shallow copy of it. If `pinned`, every model is limited
    to one thread.
    """

    def __init__(self, estimator: Any, seed: int | None, pinned: bool) -> None:
        self._user_parts = parts_by_path(estimator)
        self._seed = seed
        self._pinned = pinned
        self._models_by_key: dict[str, Any] = {}  # These have a candidate's parameters.
        self._clones_by_path: dict[str, Any] = {}  # These have the parameters that the user gave.

    def build(self, node: Node) -> Any:
        """Return a new, unfitted model with a node's parameters."""
        # A composite, which is a node with `parts`, has the key of its last part. A lookup would find that part.
        if node.key in self._models_by_key and not node.parts:
            return copy.copy(self._models_by_key[node.key])

        model = self._clone_template(node)
        model = with_params(model, node.params, self._seed)
        if self._pinned:
            limit_to_one_thread(model)

        if _allows_shallow_copy(model):
            if len(self._models_by_key) >= _MAX_KEPT_MODELS:
                self._models_by_key.clear()
            self._models_by_key[node.key] = copy.copy(model)
        return model

    def build_group(self, nodes: Sequence[Node]) -> list[Any]:
        """Return a new model for each of the nodes that a shortcut fits together.

        If they differ only in a size, such as the number of trees, it is quicker to copy the first than to build each.
        """
        first_model = self.build(nodes[0])
        size_parameter = _only_difference(nodes)
        if size_parameter is None or size_parameter not in getattr(first_model, "__dict__", ()):
            return [first_model, *map(self.build, nodes[1:])]

        models = [first_model]
        for node in nodes[1:]:
            model = copy.deepcopy(first_model)
            size = node.params[size_parameter]
            models.append(model.set_params(**{size_parameter: size}))
        return models

    def _clone_template(self, node: Node) -> Any:
        """Return an unfitted copy of a node's estimator, without the candidate's parameters."""
        if node.template is not None:  # The part isn't in the user's estimator, so the node brings it along.
            return clone(node.template)
        if node.path in self._clones_by_path:
            return copy.copy(self._clones_by_path[node.path])

        model = clone(self._user_parts[node.path])
        if _allows_shallow_copy(model):
            self._clones_by_path[node.path] = copy.copy(model)
        return model


def _only_difference(nodes: Sequence[Node]) -> str | None:
    """Return the size parameter of a group, if its nodes all set that and differ in nothing else."""
    group = nodes[0].group
    if group is None:
        return None
    size_parameter = getattr(group.shortcut, "size_parameter", "")
    for node in nodes:
        if not node.group or not node.group.by_size_alone or size_parameter not in node.params:
            return None
    return size_parameter


def _allows_shallow_copy(model: Any) -> bool:
    """Tell whether a model holds only values that can't change, so that a shallow copy is as good as a clone."""
    state = getattr(model, "__dict__", {})
    if not state:
        return False
    is_immutable = all(type(value) in ATOMS for value in state.values())
    return is_immutable and not _customises_copying(type(model))


def _customises_copying(cls: type) -> bool:
    """Tell whether a class has copying methods of its own, which may work only once the model is fitted."""
    for hook in _COPY_HOOKS:
        inherited = (getattr(BaseEstimator, hook, None), getattr(object, hook, None))
        if getattr(cls, hook, None) not in inherited:
            return True
    return False
