"""What a worker holds for one fold: its rows and its fitted parts, and when it lets those go."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data, n_bytes
from tuner_core.model.scoring import GroundTruth
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.graph import Node, TrialGraph
from tuner_core.worker.task import Unit

# The bytes that a worker keeps, over all folds, besides what the candidate at work needs.
MEMORY = 2**27

# The rows to score, the rows to fit on, and the rows that a model stops early by.
Side = Literal["test", "train", "stop"]


class FoldKey(NamedTuple):
    """What tells the folds of one search apart. The fields are the parameters of `Fold` with the same names."""

    split: int
    fraction: float
    pairwise: bool
    stops: bool


class Fold:
    """A fold's raw rows. Small folds are sliced once; large ones on each use, so that no second copy is held.

    Parameters
    ----------
    fraction : float
        The share of the split's training rows that is used.
    pairwise : bool
        Whether X is a precomputed kernel, of which the training rows' columns are taken.
    stops : bool
        Whether some of the training rows are set aside, for a model to stop early by.
    memory : float
        The bytes that the rows of all folds together may take.

    Attributes
    ----------
    size : int
        The bytes that it holds once it is sliced.
    has_offsets : bool
        Whether the rows have offsets, such as `base_margin`, which must be added to a model's predictions.
    """

    def __init__(
        self,
        data: Data,
        folds: Folds,
        split: int,
        fraction: float,
        pairwise: bool,
        stops: bool = False,
        *,
        memory: float,
    ) -> None:
        self.key = FoldKey(split, fraction, pairwise, stops)
        self.has_rows_to_stop_by = stops
        self.has_offsets = data.offsets is not None
        self._data = data

        train_rows = folds.train(split, fraction, stops)
        _, test_rows = folds.splits[split]
        self._rows = {"train": train_rows, "test": test_rows}
        if stops and folds.stops:
            _, stop_rows = folds.stops[split]
            self._rows["stop"] = stop_rows
        self._columns = train_rows if pairwise else None

        size = n_bytes(data.X)
        self._is_small = size * len(folds) <= memory
        self.size = size if self._is_small else 0
        self._sides: dict[Side, Data] = {}
        self._truths: dict[Side, GroundTruth] = {}

    def side(self, side: Side) -> Data:
        """Return the rows of one side. They must not be written into."""
        if side in self._sides:
            return self._sides[side]
        data = self._data.take(self._rows[side], self._columns)
        if self._is_small:
            self._sides[side] = data
        return data

    def training(self) -> Data:
        """Return training rows that a fit may write into."""
        data = self.side("train")
        # A large fold's rows have just been sliced, so nothing else holds them.
        return data.copy() if self._is_small else data

    def truth(self, side: Side) -> GroundTruth:
        """Return the true values of the rows to score."""
        if side not in self._truths:
            # Row numbers stand in for X, which would be costly to slice and isn't needed.
            row_numbers = np.arange(len(self._data))
            without_features = replace(self._data, X=row_numbers, fit_params={})
            self._truths[side] = GroundTruth(without_features.take(self._rows[side]))
        return self._truths[side]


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
        The training rows that it passes on. None if it failed, or if they were large and the last node to read them
        took them in place of a copy.
    error : Exception or None
        Why it failed. That is kept too, so that each candidate that uses it fails without another fit.
    seconds : float
        What its fit took.
    size : int
        The bytes of `output` and `transformed`.
    holds_output : bool
        Whether `model` may share memory with `output`. A later step that writes into those rows could then change it.
    generators : GeneratorState or None
        Where it left the global generators, if it drew from them.
    transformed : dict
        By side, what its `transform` has made of the rows to score.
    shortcut_transform : callable or None
        A shortcut's quicker transform. It takes a side and a function that fetches its rows, and may return None.
    is_repeatable : bool
        False once a transform has changed the model or drawn at random, so that its result can't serve other trials.
    kept : dict
        What the next model's adapter has worked out from `output` and may reuse, such as binned rows.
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
        What a model's adapter has worked out from the fold's raw rows and may reuse, such as binned rows.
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
            for node in graph.nodes[:-1]:  # The last node is the model, which isn't cached.
                self._last_position[node.key] = position
            for node in graph.nodes[1:]:
                for source in node.inputs:
                    if source is not None:  # None stands for the fold's raw rows.
                        self._last_reader[source.key] = node.key

    def is_last_reader(self, node: Node, source: Node) -> bool:
        """Tell whether no later part of the unit is fitted on the output of `source`."""
        return self._last_reader.get(source.key) == node.key

    def make_room(self, position: int, graph: TrialGraph) -> None:
        """Before the candidate at a position of the unit, drop the parts that no later one needs.

        If memory is short, drop others too, but none that this candidate uses.
        """
        in_use = {node.key for node in graph.nodes}
        if graph.fallback is not None:  # The candidate may be tried again with this graph, which shares less.
            in_use.update(node.key for node in graph.fallback.nodes)

        for key in list(self.parts):
            if key.node_key in in_use:
                continue
            is_finished_with = self._last_position.get(key.node_key, -1) < position
            if is_finished_with or self.size > MEMORY:
                del self.parts[key]
