"""Notice that a model gets the very rows that it got for an earlier candidate, as when a step's value has no effect."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from tuner_core.model.rows import n_bytes
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker import cache
from tuner_core.worker.fold import Fold, Side
from tuner_core.worker.parts import Parts

if TYPE_CHECKING:
    from tuner_core.worker.job import Job

_MAX_INPUTS = 64
_OUTCOME_BYTES = 600


@dataclass(eq=False)
class _Input:
    """The rows that reach the model on one fold, and the outcome of each model that has had them."""

    rows: Sequence[Any]
    size: int
    outcomes: dict[str, Outcome] = field(default_factory=dict)


class Repeats:
    """Remembers the latest inputs of the model, in bounded memory."""

    def __init__(self, job: "Job") -> None:
        # A scoring function sees the steps too.
        self._is_on = not any(metric.is_function for metric in job.metrics)
        self._sides: list[Side] = ["test", "train"] if job.return_train_score else ["test"]
        self._inputs: dict[tuple[Any, str], _Input] = {}  # by the fold, and the key of the node that made the rows
        self._size = 0  # of the inputs, each of which counts once however many keys it has

    def find(self, graph: TrialGraph, fold: Fold, parts: Parts) -> Outcome | None:
        """Return a candidate's outcome, if the same model has been scored on the same rows."""
        if not self._applies(graph, fold):
            return None
        source, model = _keys(graph)
        if (fold.key, source) not in self._inputs:
            known = dict.fromkeys(one for (where, _), one in self._inputs.items() if where == fold.key)
            with suppress(Exception):  # the cell will meet that error itself
                data = parts.shared_input(graph.nodes[-1])
                for earlier in known:
                    may_match = _are_alike(earlier.rows[0], data.X)  # which spares transforming the rows to score
                    if may_match and all(map(_are_alike, earlier.rows, self._rows(graph, parts))):
                        self._inputs[fold.key, source] = earlier
                        break
        found = self._inputs.get((fold.key, source))
        outcome = found.outcomes.get(model) if found else None
        return outcome and replace(outcome, trial=graph.number, values=dict(outcome.values), fitted=False)

    def add(self, graph: TrialGraph, fold: Fold, parts: Parts, outcome: Outcome) -> None:
        """Remember a candidate's outcome."""
        if outcome.error or outcome.transient or not self._applies(graph, fold):
            return
        source, model = _keys(graph)
        if (fold.key, source) not in self._inputs:
            try:
                rows = self._rows(graph, parts)
            except Exception:  # as when a transform is random
                return
            self._inputs[fold.key, source] = new = _Input(rows, sum(map(n_bytes, rows)))
            self._size += new.size
        found = self._inputs[fold.key, source]
        found.outcomes[model] = outcome  # itself, since the worker has yet to add its warnings
        size = _OUTCOME_BYTES + sum(map(n_bytes, (outcome.predictions or {}).values()))
        found.size += size
        self._size += size
        while len(self._inputs) > _MAX_INPUTS or self._size > cache.MEMORY / 2:
            oldest = self._inputs.pop(next(iter(self._inputs)))
            if oldest not in self._inputs.values():
                self._size -= oldest.size

    def _applies(self, graph: TrialGraph, fold: Fold) -> bool:
        return self._is_on and not fold.stops and not graph.curve and graph.has_tuned_parts

    def _rows(self, graph: TrialGraph, parts: Parts) -> list[Any]:
        model = graph.nodes[-1]
        data = parts.shared_input(model)
        return [data.X, data.y, *(parts.rows_to_score(model.inputs[0], side) for side in self._sides)]


def _keys(graph: TrialGraph) -> tuple[str, str]:
    """Return the key of what feeds the model, and the model's own without it."""
    model = graph.nodes[-1]
    source = model.inputs[0].key if model.inputs[0] else ""
    return source, model.key.removesuffix(f"<{source}>")


def _are_alike(first: Any, second: Any) -> bool:
    """Tell whether no model could tell two sets of rows apart. Where that is hard to know, say no.

    `same_rows` won't do: it looks for writes into a copy, and so takes types, layout and sparse indices for granted.
    """
    if first is second:
        return True
    if type(first) is not type(second) or getattr(first, "shape", None) != getattr(second, "shape", None):
        return False
    if sparse.issparse(first) and first.format in ("csr", "csc"):
        return all(_are_alike(getattr(first, name), getattr(second, name)) for name in ("indptr", "indices", "data"))
    if isinstance(first, pd.DataFrame | pd.Series):
        has_categories = "category" in np.ravel(first.dtypes).tolist()  # whose order `equals` overlooks
        return not has_categories and bool(first.equals(second))
    if type(first) is not np.ndarray or (first.dtype, first.strides) != (second.dtype, second.strides):
        return False
    has_nan = first.dtype.kind == "f"
    return all(np.array_equal(first[:end], second[:end], equal_nan=has_nan) for end in (8, None))  # most differ at once
