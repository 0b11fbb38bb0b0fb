"""Work out what is shared: take each candidate apart, and give every part a key and, if it can have one, a group."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tuner_core.adapters.cloning import clone
from tuner_core.adapters.curves import BestRounds
from tuner_core.basics.values import is_count, is_estimator
from tuner_core.contracts.protocols import Decomposer, Part, Shortcut
from tuner_core.model.building import configure, final_step, parts_by_path, seed_unset, within
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.folds import FoldShape
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Data
from tuner_core.sharing.faults import skipping
from tuner_core.sharing.graph import Node, ShortcutGroup, TrialGraph
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial

_Decomposition = tuple[Decomposer, Sequence[Part]]
_SOLVERS = ("kernel", "solver", "svd_solver", "tree_method")  # parameters that choose which code fits a model


class _Membership(NamedTuple):
    """What a candidate has in common with the rest of its group, and its `way` and `order` there."""

    common: str
    way: str
    order: tuple[Any, ...]


class _Place(NamedTuple):
    """Where a part stands: at the end of the model or before it, and on a branch or not."""

    is_last: bool
    in_branch: bool
    may_branch: bool

    def allows(self, parts: Sequence[Part]) -> bool:
        """Tell whether a composite's parts act here, on their own, as they do within it."""
        if _has_branches(parts) and not self.may_branch:
            return False
        if self.is_last:  # which is fitted with `fit`, while branches are joined by `fit_transform`
            return len(parts[-1].inputs) == 1 and not parts[-1].resamples
        return not any(part.resamples for part in parts)  # `fit_transform` couldn't pass the new y on


class SharingPlanner:
    """Makes the graphs of one search's candidates.

    Parameters
    ----------
    decomposers, shortcuts : mapping
        The plugins, by the names that the log gives them.
    share : bool
        Whether candidates are taken apart and grouped at all.
    separate_sizes : bool
        Whether sizes far apart get separate fits, so that a huge one can't use up a time budget before a small one
        has a score.
    shape : FoldShape or None
        What decides whether a model stops by rows that are set aside.
    """

    def __init__(
        self,
        estimator: Any,
        space: Space,
        data: Data,
        seed: int | None,
        decomposers: Mapping[str, Decomposer],
        shortcuts: Mapping[str, Shortcut],
        *,
        share: bool = True,
        separate_sizes: bool = False,
        shape: FoldShape | None = None,
    ) -> None:
        self._estimator, self._space, self._seed, self._fit_params = estimator, space, seed, data.fit_params
        self._shape = shape
        self._is_weighted = data.weights is not None
        self._share, self._separate_sizes = share, separate_sizes
        has_metadata = data.weights is not None or data.fit_params or any(data.score_params.values())
        # Under metadata routing, only a composite itself knows where the metadata goes.
        self._decomposers = {} if has_metadata and routing_enabled() else dict(decomposers)
        self._shortcuts = dict(shortcuts)
        self._given = parts_by_path(estimator)
        self._templates: dict[tuple[str, int], _Template] = {}
        self._size_classes: dict[int, int] = {}

    def graph_of(self, trial: Trial, curve: tuple[str, BestRounds] | None = None) -> TrialGraph:
        """Return a trial's graph. With a `curve`, its model finds the value of that parameter, in a fit of its own."""
        if curve:
            name, rounds = curve
            params = trial.params | {name: rounds.most}
            if not self._share:
                return TrialGraph.whole(trial.number, params)._replace(curve=rounds)
            root = self.root_of(params)
            root.last.group = None
            return TrialGraph.of(trial.number, root)._replace(curve=rounds)
        if not self._share:
            return TrialGraph.whole(trial.number, trial.params)
        root = self.root_of(trial.params)
        if self._separate_sizes and (group := root.last.group):
            # Sizes within a factor of about eight stay together.
            size_class = self._size_classes.setdefault(trial.family, group.size.bit_length() // 3)
            root.last.group = group._replace(key=f"{group.key}~{size_class}")
        graph = TrialGraph.of(trial.number, root)
        if any(node.in_branch for node in graph.nodes):
            return graph._replace(fallback=TrialGraph.of(trial.number, self.root_of(trial.params, branches=False)))
        return graph

    def root_of(self, params: Params, branches: bool = True) -> Node:
        """Return the whole estimator's node for some parameters. Without `branches`, only chains are taken apart."""
        place = _Place(is_last=True, in_branch=False, may_branch=branches)
        return self._node("", Part("", self._estimator), params, (None,), place)

    def sizes_cut_to(self, size: int, params: Params) -> Params:
        """Return the parameter that makes a candidate's model small, if a shortcut knows one, as for a forest."""
        try:
            path, model = final_step(configure(self._estimator, params, self._seed))
        except Exception:  # the fit will say what is wrong
            return {}
        for name, shortcut in [*self._shortcuts.items()]:
            parameter = getattr(shortcut, "size_parameter", None)
            if parameter and parameter in self._ask(name, model):
                own = model.get_params(deep=False).get(parameter)
                return {path + parameter: size} if own is None or is_count(own, size) else {}
        return {}

    def _node(self, path: str, part: Part, params: Params, inputs: tuple[Node | None, ...], place: _Place) -> Node:
        template = self._template(path, part.estimator)
        sources = ";".join([source.key if source else "" for source in inputs])
        node = Node("", path, template.to_send, params, inputs, part.resamples, place.in_branch)
        is_ordinary = len(inputs) == 1 and not part.resamples
        if is_ordinary and self._may_take_apart(template, params, place):
            found = self._decomposition(template, params)
            if found and place.allows(found[1]):
                self._add_parts(node, *found, place)
                return node
        node.key = f"{path}{template.name}({self._space.key(params)})<{sources}>"
        if is_ordinary and template.shortcuts:
            node.group = self._group(template, params, sources)
        return node

    def _may_take_apart(self, template: "_Template", params: Params, place: _Place) -> bool:
        if not template.is_composite or (not params and template.to_send is None):
            return False  # what no candidate changes is shared whole
        # Only of a pipeline is it known that its last part alone gets the weights.
        is_pipeline = final_step(template.estimator)[1] is not template.estimator
        return is_pipeline or not (self._is_weighted and place.is_last)

    def _template(self, path: str, estimator: Any) -> "_Template":
        if (path, id(estimator)) not in self._templates:
            template = self._templates[path, id(estimator)] = _Template(path, estimator)
            if self._given.get(path) is not estimator:
                template.name, template.to_send = self._space.name_of(estimator), clone(estimator)
                if self._seed is not None:
                    seed_unset(template.to_send, self._seed)
            # Other fit parameters, such as an evaluation set, may make a fit stop early.
            if within(path, self._fit_params).keys() <= {"sample_weight"}:
                template.shortcuts = {
                    name: found for name in [*self._shortcuts] if (found := self._ask(name, estimator))
                }
        return self._templates[path, id(estimator)]

    def _decomposition(self, template: "_Template", params: Params) -> _Decomposition | None:
        """Return a composite's parts once its own parameters, which may swap parts, are set."""
        own = {name: value for name, value in params.items() if "__" not in name}
        key = self._space.key(own)
        if key not in template.decompositions:
            template.decompositions[key] = self._decompose(template, own)
        found = template.decompositions[key]
        addressed = {name.partition("__")[0] for name in params.keys() - own.keys()}
        return found if found and addressed <= {part.name for part in found[1]} else None

    def _decompose(self, template: "_Template", own: Params) -> _Decomposition | None:
        try:
            composite = copy.copy(template.estimator)  # not a clone, so that parts that stay can be recognised
            composite.set_params(**own)
        except Exception:  # the fit will say what is wrong
            return None
        for name, decomposer in [*self._decomposers.items()]:
            with skipping(name, self._decomposers):
                if parts := decomposer.parts(composite, within(template.path, self._fit_params).keys()):
                    _check_inputs(parts)
                    return (decomposer, parts) if all(is_estimator(part.estimator) for part in parts) else None
        return None

    def _add_parts(self, node: Node, decomposer: Decomposer, parts: Sequence[Part], place: _Place) -> None:
        nodes: dict[str, Node] = {}
        for part in parts:
            inputs = tuple([nodes[name] if name else node.inputs[0] for name in part.inputs])
            inner = _Place(
                place.is_last and part is parts[-1], place.in_branch or _has_branches(parts), place.may_branch
            )
            prefix = f"{part.name}__"
            nodes[part.name] = self._node(node.path + prefix, part, within(prefix, node.params), inputs, inner)
        node.decomposer, node.parts = decomposer, nodes
        node.key = node.last.key

    def _group(self, template: "_Template", params: Params, sources: str) -> ShortcutGroup | None:
        """Return the group of the shortcut that covers most of the parameters, if any is exact."""
        for name, varying in sorted(template.shortcuts.items(), key=lambda item: -len(item[1].intersection(params))):
            shortcut = self._shortcuts.get(name)
            if shortcut is None or (varying.isdisjoint(params) and not hasattr(shortcut, "quicker_from")):
                continue
            size_parameter = getattr(shortcut, "size_parameter", None)
            if size_parameter in params and not is_count(params[size_parameter]):
                continue
            apart_from_size = self._space.key({key: value for key, value in params.items() if key != size_parameter})
            if (name, apart_from_size) not in template.memberships:
                template.memberships[name, apart_from_size] = self._membership(name, template, params)
            if member := template.memberships[name, apart_from_size]:
                size = int(params[size_parameter]) if size_parameter in params else 0
                key = f"{name}:{template.path}{template.name}({member.common})<{sources}>"
                by_size_alone = varying.intersection(params) <= {size_parameter}
                return ShortcutGroup(key, shortcut, name, member.way, size, by_size_alone, member.order)
        return None

    def _membership(self, name: str, template: "_Template", params: Params) -> _Membership | None:
        """Return where a candidate belongs, if the shortcut still applies once its parameters are set."""
        shortcut, varying = self._shortcuts[name], template.shortcuts[name]
        try:
            estimator = configure(template.estimator, params, self._seed)
        except Exception:  # the fit will say what is wrong
            return None
        if stops_early(estimator, {}, self._shape):  # a shortcut knows nothing of the rows to stop by
            return None
        if self._ask(name, estimator) >= varying:
            with skipping(name, self._shortcuts):
                if (group := shortcut.group(estimator) if hasattr(shortcut, "group") else "") is not None:
                    fixed = self._space.key({key: value for key, value in params.items() if key not in varying})
                    # A group has one verdict, so what may differ within it is no part of the way.
                    solvers = [getattr(estimator, one, None) for one in _SOLVERS if one not in varying]
                    way = repr([name, type(estimator).__name__, *solvers])
                    order = tuple(shortcut.order(estimator)) if hasattr(shortcut, "order") else ()
                    return _Membership(f"{fixed}|{group}", way, order)
        return None

    def _ask(self, name: str, estimator: Any) -> frozenset[str]:
        with skipping(name, self._shortcuts):
            return frozenset(self._shortcuts[name].parameters(estimator) or ())
        return frozenset()


class _Template:
    """An unfitted part, with what has been found out about it.

    Attributes
    ----------
    name, to_send
        How keys and workers know it. Both are empty for a part of the estimator as it was given.
    shortcuts : dict
        For each shortcut that applies, the parameters in which a group may differ.
    """

    def __init__(self, path: str, estimator: Any) -> None:
        self.path, self.estimator = path, estimator
        self.name = ""
        self.to_send: Any = None
        self.is_composite = len(estimator.get_params()) > len(estimator.get_params(deep=False))
        self.decompositions: dict[str, _Decomposition | None] = {}
        self.shortcuts: dict[str, frozenset[str]] = {}
        self.memberships: dict[tuple[str, str], _Membership | None] = {}


def _has_branches(parts: Sequence[Part]) -> bool:
    return any(len(part.inputs) > 1 for part in parts)


def _check_inputs(parts: Sequence[Part]) -> None:
    earlier = {""}
    for part in parts:
        if part.name in earlier or not part.inputs or not earlier.issuperset(part.inputs):
            raise ValueError(f"the part {part.name!r} needs a name of its own, and inputs that come before it.")
        earlier.add(part.name)
