"""A candidate as a graph of parts. The driver makes it, and a worker follows it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tuner_core.adapters.curves import BestRounds
from tuner_core.contracts.protocols import Decomposer, Shortcut
from tuner_core.space.space import Params


class GroupPlace(NamedTuple):
    """A node's place in a group, which is the nodes that one shortcut fits together.

    Attributes
    ----------
    key : str
        Equal for the nodes of one group.
    name : str
        How the log names the shortcut.
    check_key : str
        The key of the shortcut's check. It names the shortcut, the model's class and its solver, and all groups for
        which it is equal share one verdict.
    size : int
        This node's value of the shortcut's size parameter, or zero.
    by_size_alone : bool
        Whether the candidate sets none of the parameters that may differ within the group, except perhaps the size.
    order : tuple
        Where this node comes in the group. Nodes for which it is equal cost one fit.
    """

    key: str
    shortcut: Shortcut
    name: str
    check_key: str
    size: int
    by_size_alone: bool
    order: tuple[Any, ...]


@dataclass(slots=True, eq=False)
class Node:
    """A part of a candidate: either one fit, or a composite with `parts` of its own.

    Attributes
    ----------
    key : str
        Equal for nodes with the same estimator, parameters and inputs, whose fit can therefore be shared.
    path : str
        The prefix of its parameters' names, such as "encode__scale__". Empty for the whole estimator.
    template : estimator or None
        The unfitted part. None stands for the one that the search's estimator has at `path`, which workers hold.
    params : dict
        The candidate's parameters for it, without the prefix.
    inputs : tuple
        The nodes that feed it, where None is the fold's own rows.
    resamples : bool
        Whether it changes the training rows, and lets the rows to score pass.
    in_branch : bool
        Whether other branches read the same rows, and so would notice if it wrote into them.
    group : GroupPlace or None
        Its place among the nodes that a shortcut fits together. None if it is fitted alone.
    decomposer : Decomposer or None
        For a composite, the plugin that took it apart and can assemble it again.
    parts : mapping or None
        For a composite, the node of each part by its name, in the order of fitting.
    """

    key: str
    path: str
    template: Any
    params: Params
    inputs: tuple["Node | None", ...] = (None,)
    resamples: bool = False
    in_branch: bool = False
    group: GroupPlace | None = None
    decomposer: Decomposer | None = None
    parts: Mapping[str, "Node"] | None = None

    @property
    def source(self) -> "Node | None":
        """Its first input, which for most nodes is the only one."""
        return self.inputs[0]

    @property
    def last(self) -> "Node":
        """The fit that gives this node's output."""
        if not self.parts:
            return self
        *_, last_part = self.parts.values()
        return last_part.last

    def fits(self) -> Iterator["Node"]:
        """Yield the nodes that are fitted, in order."""
        if self.parts:
            for part in self.parts.values():
                yield from part.fits()
        else:
            yield self


class TrialGraph(NamedTuple):
    """A trial's graph.

    Attributes
    ----------
    number : int
        The trial's number.
    root : Node
        The whole estimator.
    nodes : tuple of Node
        What is fitted, in order. The last one predicts.
    keys : tuple of str
        For each of `nodes`, the key of its group, or else its own. Candidates share the fits whose keys are equal.
    fallback : TrialGraph or None
        The same with its branching composites left whole, for when their branches turn out to affect each other.
    curve : BestRounds or None
        For a booster whose number of rounds is yet to be settled: how to find the best one on the rows that are scored.
    """

    number: int
    root: Node
    nodes: tuple[Node, ...]
    keys: tuple[str, ...]
    fallback: "TrialGraph | None" = None
    curve: BestRounds | None = None

    @classmethod
    def of(cls, number: int, root: Node) -> "TrialGraph":
        """Return the graph with this root."""
        nodes = tuple(root.fits())
        keys = [node.group.key if node.group else node.key for node in nodes]
        return cls(number, root, nodes, tuple(keys))

    @classmethod
    def whole(cls, number: int, params: Params) -> "TrialGraph":
        """Return the graph that fits a trial's estimator in one piece."""
        root = Node(key=f"trial {number}", path="", template=None, params=params)
        return cls.of(number, root)

    @property
    def model_node(self) -> Node:
        """The last of `nodes`, which predicts."""
        return self.nodes[-1]

    @property
    def orders(self) -> list[tuple[Any, ...]]:
        """For each of `nodes`, where it comes in its group."""
        return [node.group.order if node.group else () for node in self.nodes]

    @property
    def has_tuned_parts(self) -> bool:
        """Whether the candidate sets anything that comes before its model."""
        # The root holds all of the candidate's parameters, and so those of the model too.
        return len(self.nodes) > 1 and len(self.root.params) > len(self.model_node.params)

    @property
    def works_for_others(self) -> bool:
        """Whether a shortcut may do other candidates' work on this one's turn, so that a crash needn't be its fault."""
        return any(node.group and not node.group.by_size_alone for node in self.nodes)
