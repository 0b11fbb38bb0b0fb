"""The fitted parts that a worker holds for one fold, and when it lets them go."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tuner_core.model.rows import Data
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.graph import Node, TrialGraph
from tuner_core.worker.fold import Fold, Side
from tuner_core.worker.task import Unit

# The bytes that a worker keeps, over all folds, besides what the candidate at work needs.
MEMORY = 2**27


class PartKey(NamedTuple):
    """What a fitted part is cached under.

    Attributes
    ----------
    node_key : str
        The key of its node.
    earlier_draws : tuple of str
        The keys of the earlier nodes that drew from the global generators, since its own draws depend on theirs.
    """

    node_key: str
    earlier_draws: tuple[str, ...]


@dataclass(slots=True)
class FittedPart:
    """A fitted transformer or resampler, and its output.

    Attributes
    ----------
    output : Data or None
        The training rows after it. None if it failed, or if they were so large that the next part got them uncopied.
    error : Exception or None
        Why it failed. That is kept too, so that each candidate that uses it fails without another fit.
    seconds : float
        What its fit took.
    size : int
        The bytes of `output` and `transformed`.
    holds_output : bool
        Whether the model holds the very rows that it passes on, so that a later step could write into its state.
    generators : GeneratorState or None
        Where it left the global generators, if it drew from them.
    transformed : dict
        By side, the rows to score after it.
    shortcut_transform : callable or None
        A shortcut's quicker transform. It takes a side and a function that fetches its rows, and may return None.
    is_repeatable : bool
        False once a transform has changed the model or drawn at random, so that its result can't serve other trials.
    kept : dict
        What an adapter has worked out from the output.
    """

    model: Any = None
    output: Data | None = None
    error: Exception | None = None
    seconds: float = 0.0
    size: int = 0
    holds_output: bool = False
    generators: GeneratorState | None = None
    transformed: dict[Side, Any] = field(default_factory=dict)
    shortcut_transform: Callable[[Side, Callable[[], Any]], Any] | None = None
    is_repeatable: bool = True
    kept: dict[str, Any] = field(default_factory=dict)


class FoldCache:
    """A fold and its fitted parts. It knows the unit at work, and so what will be needed again.

    Attributes
    ----------
    kept : dict
        What an adapter has worked out from the fold's raw rows.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.parts: dict[PartKey, FittedPart] = {}
        self.kept: dict[str, Any] = {}
        self._last_position: dict[str, int] = {}
        self._last_reader: dict[str, str] = {}

    @property
    def size(self) -> int:
        """The bytes held."""
        return self.fold.size + sum(part.size for part in self.parts.values())

    def look_ahead(self, unit: Unit) -> None:
        """Note for each node the position of the last candidate to need it, and the last node to read its output."""
        self._last_position = {}
        self._last_reader = {}
        for position, graph in enumerate(unit.graphs):
            for node in graph.nodes[:-1]:
                self._last_position[node.key] = position
            for node in graph.nodes[1:]:
                for source in node.inputs:
                    if source is not None:
                        self._last_reader[source.key] = node.key

    def is_last_reader(self, node: Node, source: Node) -> bool:
        """Tell whether no later part of the unit is fitted on the output of `source`."""
        return self._last_reader.get(source.key) == node.key

    def make_room(self, position: int, graph: TrialGraph) -> None:
        """Before the candidate at a position of the unit, drop the parts that no later one needs.

        If memory is short, drop others too, but none that this candidate uses.
        """
        in_use = {node.key for node in graph.nodes}
        if graph.fallback is not None:
            in_use.update(node.key for node in graph.fallback.nodes)

        for key in list(self.parts):
            if key.node_key in in_use:
                continue
            is_finished_with = self._last_position.get(key.node_key, -1) < position
            if is_finished_with or self.size > MEMORY:
                del self.parts[key]
