"""Build the unfitted estimators that the nodes of a graph describe."""

import copy
from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator

from tuner_core.adapters.cloning import clone
from tuner_core.basics.values import ATOMS
from tuner_core.model.building import one_thread, parts_by_path, with_params
from tuner_core.sharing.graph import Node

_KEPT = 1000  # plain models that are kept to copy from
_COPY_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__copy__", "__sklearn_clone__")


class PartBuilder:
    """Builds the parts of one search's estimator."""

    def __init__(self, estimator: Any, seed: int | None, pinned: bool) -> None:
        self._given = parts_by_path(estimator)
        self._seed, self._pinned = seed, pinned
        self._plain: dict[str, Any] = {}  # by node
        self._plain_templates: dict[str, Any] = {}  # by path

    def build_group(self, nodes: Sequence[Node]) -> list[Any]:
        """Return a new model for each node of a group. Those that differ only in size are quicker to copy."""
        group, first = nodes[0].group, self.build(nodes[0])
        name = getattr(group.shortcut, "size_parameter", "") if group else ""
        by_size_alone = all(node.group and node.group.by_size_alone and name in node.params for node in nodes)
        if not by_size_alone or name not in getattr(first, "__dict__", ()):
            return [first, *map(self.build, nodes[1:])]
        return [first, *(copy.deepcopy(first).set_params(**{name: node.params[name]}) for node in nodes[1:])]

    def build(self, node: Node) -> Any:
        """Return a new model. `clone` takes longer than a small fit, so one of plain values is copied for each fold."""
        if node.key in self._plain and not node.parts:
            return copy.copy(self._plain[node.key])
        model = self._new_model(node.path) if node.template is None else clone(node.template)
        model = with_params(model, node.params, self._seed)
        if self._pinned:
            one_thread(model)
        if _is_plain(model):
            if len(self._plain) >= _KEPT:
                self._plain.clear()
            self._plain[node.key] = copy.copy(model)
        return model

    def _new_model(self, path: str) -> Any:
        if path in self._plain_templates:
            return copy.copy(self._plain_templates[path])
        model = clone(self._given[path])
        if _is_plain(model):
            self._plain_templates[path] = copy.copy(model)
        return model


def _is_plain(model: Any) -> bool:
    """Tell whether a model holds only values that can't change, so that a shallow copy is as good as a clone."""
    state = getattr(model, "__dict__", {})
    return bool(state) and all(type(value) in ATOMS for value in state.values()) and _copies_as_usual(type(model))


def _copies_as_usual(cls: type) -> bool:
    """Tell whether a class leaves copying alone. A way of its own may work only once the model is fitted."""
    return all(
        getattr(cls, hook, None) in (getattr(BaseEstimator, hook, None), getattr(object, hook, None))
        for hook in _COPY_HOOKS
    )
