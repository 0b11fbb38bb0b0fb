"""The fitted parts that a worker holds for one fold, and when it lets them go."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tuner_core.model.rows import Data
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.graph import Node, TrialGraph
from tuner_core.worker.fold import Fold, Side
from tuner_core.worker.task import Unit

MEMORY = 2**27  # bytes that a worker keeps, over all folds, besides what the candidate at work needs

# A node's key, and the keys of the earlier nodes that drew from the global generators, which its own draws depend on.
CacheKey = tuple[str, tuple[str, ...]]


@dataclass(slots=True)
class FittedPart:
    """A fitted transformer or resampler, and its output.

    Attributes
    ----------
    output : Data or None
        The training rows after it. None if it failed, or if they were so large that they were given away.
    error : Exception or None
        Why it failed. That is kept too, so that each candidate below it fails without another fit.
    keeps_output : bool
        Whether it holds the very rows that it passes on, so that a later step could write into its state.
    generators : GeneratorState or None
        Where it left the global generators, if it drew from them.
    transformed : dict
        The rows to score, after it.
    transform : callable or None
        A shortcut's quicker way to transform the rows of one side, which may return None.
    repeats : bool
        False once a transform has changed it or drawn at random, so that one candidate's can't serve another.
    kept : dict
        What an adapter has worked out from the output.
    """

    model: Any = None
    output: Data | None = None
    error: Exception | None = None
    seconds: float = 0.0
    size: int = 0
    keeps_output: bool = False
    generators: GeneratorState | None = None
    transformed: dict[Side, Any] = field(default_factory=dict)
    transform: Callable[[Side, Callable[[], Any]], Any] | None = None
    repeats: bool = True
    kept: dict[str, Any] = field(default_factory=dict)


class FoldCache:
    """A fold and its fitted parts. It knows the unit at work, and so what will be needed again."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.parts: dict[CacheKey, FittedPart] = {}
        self.kept: dict[str, Any] = {}  # what an adapter has worked out from the raw rows
        self._last_needed: dict[str, int] = {}
        self._last_reader: dict[str, str] = {}

    @property
    def size(self) -> int:
        """The bytes held."""
        return self.fold.size + sum(part.size for part in self.parts.values())

    def look_ahead(self, unit: Unit) -> None:
        """Note which candidate of a unit is the last to need each part, and which part is the last to read it."""
        self._last_needed, self._last_reader = {}, {}
        for place, graph in enumerate(unit.graphs):
            for node in graph.nodes[:-1]:
                self._last_needed[node.key] = place
            for node in graph.nodes[1:]:
                self._last_reader |= {source.key: node.key for source in node.inputs if source}

    def is_last_reader(self, node: Node, source: Node) -> bool:
        """Tell whether no later part of the unit is fitted on the output of `source`."""
        return self._last_reader.get(source.key) == node.key

    def make_room(self, place: int, graph: TrialGraph) -> None:
        """Before a unit's next candidate, drop the parts that are finished with, and others if memory is short."""
        in_use = {node.key for one in (graph, graph.fallback) if one for node in one.nodes}
        for key in [key for key in self.parts if key[0] not in in_use]:
            if self._last_needed.get(key[0], -1) < place or self.size > MEMORY:
                del self.parts[key]
