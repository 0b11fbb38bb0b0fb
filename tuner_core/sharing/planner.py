"""Work out what is shared: take each candidate apart, and give every part a key and, if it can have one, a group."""

import copy
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tuner_core.adapters.cloning import clone
from tuner_core.adapters.curves import BestRounds
from tuner_core.basics.values import is_count, is_estimator
from tuner_core.contracts.protocols import Decomposer, Part, Shortcut
from tuner_core.model.building import configure, final_step, parts_by_path, seed_unset, within
from tuner_core.model.folds import FoldShape
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Data
from tuner_core.sharing.faults import skipping
from tuner_core.sharing.graph import Node, TrialGraph
from tuner_core.sharing.grouping import Grouper, varying_parameters
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial

logger = logging.getLogger("tuner_core")


class _Decomposition(NamedTuple):
    """A composite's parts, and the decomposer that has listed them."""

    decomposer: Decomposer
    parts: Sequence[Part]


class _Place(NamedTuple):
    """Where a part stands in the whole estimator.

    Attributes
    ----------
    is_last : bool
        Whether it is at the end, where it predicts.
    in_branch : bool
        Whether it is within a composite that has branches, as a `ColumnTransformer` does.
    may_branch : bool
        Whether such composites are taken apart here.
    """

    is_last: bool
    in_branch: bool
    may_branch: bool

    def allows(self, parts: Sequence[Part]) -> bool:
        """Tell whether a composite's parts, if they are fitted one by one here, act as they do within it."""
        if _has_branches(parts) and not self.may_branch:
            return False
        if self.is_last:
            # The last part is fitted with `fit`, whereas branches are joined by `fit_transform`.
            last_part = parts[-1]
            return len(last_part.inputs) == 1 and not last_part.resamples
        # The composite's `fit_transform` couldn't pass a resampler's new y on.
        return not any(part.resamples for part in parts)


class _Template:
    """An unfitted part, with what has been found out about it. All candidates that have this part use it.

    Attributes
    ----------
    name : str
        How keys name it. Empty for a part that the user's estimator has at this path.
    to_send : estimator or None
        The copy that goes to workers. None for a part of the user's estimator, which they hold already.
    decompositions : dict
        By the key of the composite's own parameters, its parts, or None if it can't be taken apart.
    grouper : Grouper or None
        None if no shortcut may be used on it.
    """

    def __init__(self, path: str, estimator: Any) -> None:
        self.path = path
        self.estimator = estimator
        self.name = ""
        self.to_send: Any = None
        self.is_composite = len(estimator.get_params()) > len(estimator.get_params(deep=False))
        self.decompositions: dict[str, _Decomposition | None] = {}
        self.grouper: Grouper | None = None


class SharingPlanner:
    """Makes the graphs of one search's candidates.

    Decomposers take a candidate apart, as far as its parameters reach. Each part that remains becomes a node, with a
    key of the form `path(parameters)<keys of its inputs>`. So two candidates that differ only in a pipeline's last
    step have equal keys for the earlier steps, and a worker fits those once. A node also gets a *group*, if a shortcut
    can fit it together with similar nodes.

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
        What is known of the folds, to tell whether rows will be set aside for a model to stop early by.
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
        self._estimator = estimator
        self._space = space
        self._seed = seed
        self._fit_params = data.fit_params
        self._is_weighted = data.weights is not None
        self._share = share
        self._separate_sizes = separate_sizes
        self._shape = shape

        # Under metadata routing, only a composite itself knows where the metadata goes.
        has_metadata = self._is_weighted or bool(data.fit_params) or any(data.score_params.values())
        self._decomposers = {} if has_metadata and routing_enabled() else dict(decomposers)
        self._shortcuts = dict(shortcuts)
        self._user_parts = parts_by_path(estimator)
        self._templates: dict[tuple[str, int], _Template] = {}
        self._size_class_by_family: dict[int, int] = {}

    def graph_of(self, trial: Trial, curve: tuple[str, BestRounds] | None = None) -> TrialGraph:
        """Return a trial's graph.

        `curve` names a booster's parameter for its rounds, if the fit is to find the best number of them. The model
        then belongs to no group.
        """
        if curve:
            return self._graph_along_curve(trial, *curve)
        if not self._share:
            return TrialGraph.whole(trial.number, trial.params)

        root = self.root_of(trial.params)
        if self._separate_sizes:
            self._group_by_size_class(root.last, trial.family)
        graph = TrialGraph.of(trial.number, root)
        if not any(node.in_branch for node in graph.nodes):
            return graph

        # Branches may turn out to affect each other. A worker then uses the fallback, which leaves them together.
        fallback_root = self.root_of(trial.params, branches=False)
        return graph._replace(fallback=TrialGraph.of(trial.number, fallback_root))

    def root_of(self, params: Params, branches: bool = True) -> Node:
        """Return the whole estimator's node for some parameters. Without `branches`, only chains are taken apart."""
        place = _Place(is_last=True, in_branch=False, may_branch=branches)
        whole = Part(name="", estimator=self._estimator)
        # An input of None stands for the fold's own rows.
        return self._node(path="", part=whole, params=params, inputs=(None,), place=place)

    def sizes_cut_to(self, size: int, params: Params) -> Params:
        """Return the parameter that cuts a candidate's model down to `size`, as `n_estimators` does for a forest.

        The result is empty if no shortcut knows such a parameter, or if the model is smaller already.
        """
        try:
            path, model = final_step(configure(self._estimator, params, self._seed))
        except Exception:  # The user's estimator may raise anything. Its fit will say what is wrong.
            logger.debug("A candidate could not be built in order to find its size.", exc_info=True)
            return {}

        size_parameter = self._size_parameter_of(model)
        if size_parameter is None:
            return {}
        own_size = model.get_params(deep=False).get(size_parameter)
        if own_size is None or is_count(own_size, least=size):
            return {path + size_parameter: size}
        return {}

    def _size_parameter_of(self, model: Any) -> str | None:
        # The loop is over a copy, since `varying_parameters` removes a shortcut that raises.
        for name, shortcut in list(self._shortcuts.items()):
            parameter: str | None = getattr(shortcut, "size_parameter", None)
            if parameter and parameter in varying_parameters(name, self._shortcuts, model):
                return parameter
        return None

    def _graph_along_curve(self, trial: Trial, rounds_parameter: str, rounds: BestRounds) -> TrialGraph:
        params = trial.params | {rounds_parameter: rounds.most}
        if self._share:
            root = self.root_of(params)
            root.last.group = None
            graph = TrialGraph.of(trial.number, root)
        else:
            graph = TrialGraph.whole(trial.number, params)
        return graph._replace(curve=rounds)

    def _group_by_size_class(self, node: Node, family: int) -> None:
        """Divide a node's group by size, so that small models needn't wait for a huge one. A family stays together."""
        group = node.group
        if group is None:
            return
        # With three bits to a class, sizes within a factor of about eight stay together.
        size_class = self._size_class_by_family.setdefault(family, group.size.bit_length() // 3)
        node.group = group._replace(key=f"{group.key}~{size_class}")

    def _node(self, path: str, part: Part, params: Params, inputs: tuple[Node | None, ...], place: _Place) -> Node:
        """Return the node of a part: with parts of its own if it can be taken apart, and else as one fit."""
        template = self._template(path, part.estimator)
        node = Node(
            key="",  # It is set below, or by `_add_parts`.
            path=path,
            template=template.to_send,
            params=params,
            inputs=inputs,
            resamples=part.resamples,
            in_branch=place.in_branch,
        )

        # A resampler, or a part that joins branches, is neither taken apart nor grouped.
        is_ordinary = len(inputs) == 1 and not part.resamples
        if is_ordinary and self._may_take_apart(template, params, place):
            decomposition = self._decomposition(template, params)
            if decomposition is not None and place.allows(decomposition.parts):
                self._add_parts(node, decomposition, place)
                return node

        sources_key = ";".join([source.key if source else "" for source in inputs])
        node.key = f"{path}{template.name}({self._space.key(params)})<{sources_key}>"
        if is_ordinary and template.grouper is not None:
            node.group = template.grouper.group_of(params, sources_key)
        return node

    def _template(self, path: str, estimator: Any) -> _Template:
        key = (path, id(estimator))
        if key in self._templates:
            return self._templates[key]
        template = _Template(path, estimator)
        self._templates[key] = template

        is_users_part = self._user_parts.get(path) is estimator
        if not is_users_part:
            template.name = self._space.name_of(estimator)
            template.to_send = clone(estimator)
            if self._seed is not None:
                seed_unset(template.to_send, self._seed)

        # Fit parameters other than weights, such as an evaluation set, may make a fit stop early.
        fit_params = within(path, self._fit_params)
        if fit_params.keys() <= {"sample_weight"}:
            part_key = path + template.name
            template.grouper = Grouper(estimator, part_key, self._shortcuts, self._space, self._seed, self._shape)
        return template

    def _may_take_apart(self, template: _Template, params: Params, place: _Place) -> bool:
        if not template.is_composite:
            return False
        is_users_part = template.to_send is None
        if is_users_part and not params:  # A part that the candidate leaves unchanged is shared whole.
            return False

        # A pipeline gives the weights to its last part alone. Where another composite sends them is unknown.
        _, last_step = final_step(template.estimator)
        is_pipeline = last_step is not template.estimator
        gets_weights = self._is_weighted and place.is_last
        return is_pipeline or not gets_weights

    def _decomposition(self, template: _Template, params: Params) -> _Decomposition | None:
        """Return a composite's parts once its own parameters, which may swap parts, are set.

        Return None if it can't be taken apart, or if some parameter is for none of those parts.
        """
        own_params = {name: value for name, value in params.items() if "__" not in name}
        key = self._space.key(own_params)
        if key not in template.decompositions:
            template.decompositions[key] = self._decompose(template, own_params)
        decomposition = template.decompositions[key]
        if decomposition is None:
            return None

        part_names = {part.name for part in decomposition.parts}
        for name in params.keys() - own_params.keys():
            part_name, _, _ = name.partition("__")
            if part_name not in part_names:
                return None
        return decomposition

    def _decompose(self, template: _Template, own_params: Params) -> _Decomposition | None:
        """Return what the first decomposer that knows a composite makes of it."""
        try:
            # This isn't a clone, so that the parts that stay can be recognised by their identity.
            composite = copy.copy(template.estimator)
            composite.set_params(**own_params)
        except Exception:  # The user's estimator may raise anything. Its fit will say what is wrong.
            logger.debug("A candidate could not be built in order to take it apart.", exc_info=True)
            return None

        for name, decomposer in list(self._decomposers.items()):
            with skipping(name, self._decomposers):  # A decomposer that raises is logged and removed.
                fit_params = within(template.path, self._fit_params)
                parts = decomposer.parts(composite, fit_params.keys())
                if not parts:
                    continue
                _check_inputs(parts)
                if not all(is_estimator(part.estimator) for part in parts):
                    return None
                return _Decomposition(decomposer, parts)
        return None

    def _add_parts(self, node: Node, decomposition: _Decomposition, place: _Place) -> None:
        """Give a composite's node a node for each of its parts."""
        parts = decomposition.parts
        in_branch = place.in_branch or _has_branches(parts)
        nodes: dict[str, Node] = {}
        for part in parts:
            # An input without a name is whatever feeds the composite.
            inputs = tuple([nodes[name] if name else node.source for name in part.inputs])
            is_last = place.is_last and part is parts[-1]
            part_place = _Place(is_last, in_branch, place.may_branch)
            prefix = f"{part.name}__"
            params = within(prefix, node.params)
            nodes[part.name] = self._node(node.path + prefix, part, params, inputs, part_place)

        node.decomposer = decomposition.decomposer
        node.parts = nodes
        node.key = node.last.key


def _has_branches(parts: Sequence[Part]) -> bool:
    return any(len(part.inputs) > 1 for part in parts)


def _check_inputs(parts: Sequence[Part]) -> None:
    earlier_names = {""}
    for part in parts:
        if part.name in earlier_names or not part.inputs or not earlier_names.issuperset(part.inputs):
            raise ValueError(f"the part {part.name!r} needs a name of its own, and inputs that come before it.")
        earlier_names.add(part.name)
