"""Notice that a model gets the very rows that it got for an earlier candidate, as when a step's value has no effect."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from tuner_core.model.rows import n_bytes
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker import cache
from tuner_core.worker.cache import Fold, FoldKey, Side
from tuner_core.worker.job_fields import JobFields
from tuner_core.worker.parts import CannotShare, Parts

logger = logging.getLogger("tuner_core")

_MAX_INPUTS = 64
_OUTCOME_BYTES = 600  # This is counted for each outcome, besides its predictions.
_N_FIRST_ROWS = 8


class _InputKey(NamedTuple):
    """A fold, and the key of the node whose output the model gets on it."""

    fold: FoldKey
    source: str


@dataclass(eq=False)
class _ModelInput:
    """The rows that reach the model on one fold, and the outcome of each model that has had them.

    Attributes
    ----------
    tables : sequence
        The training X and y, and then the X of each side that is scored.
    size : int
        The bytes of the tables and the outcomes.
    """

    tables: Sequence[Any]
    size: int
    outcomes: dict[str, Outcome] = field(default_factory=dict)


class Repeats:
    """Remembers the latest inputs of the model and its outcomes on them, in bounded memory.

    Different steps may give the same output, as two strategies of an imputer do on data without gaps. Their keys don't
    show that, so a new output is compared with the earlier ones. If it equals one, both keys lead to the same input,
    and a model that has been scored on that isn't fitted again.
    """

    def __init__(self, job: JobFields) -> None:
        # A scoring function sees the steps too, so the same rows needn't give the same score.
        self._is_enabled = not any(metric.is_function for metric in job.metrics)
        self._scored_sides: list[Side] = ["test", "train"] if job.return_train_score else ["test"]
        self._inputs: dict[_InputKey, _ModelInput] = {}
        self._size = 0  # Each input counts once, however many keys it has.

    def find(self, graph: TrialGraph, fold: Fold, parts: Parts) -> Outcome | None:
        """Return a candidate's outcome, if the same model has been scored on the same rows.

        If the rows equal an earlier input, that is remembered, so that they needn't be compared again.
        """
        if not self._applies(graph, fold):
            return None
        input_key, model_key = _keys(graph, fold)
        model_input = self._inputs.get(input_key)
        if model_input is None:
            model_input = self._equal_input(graph, fold, parts)
            if model_input is None:
                return None
            self._inputs[input_key] = model_input

        outcome = model_input.outcomes.get(model_key)
        if outcome is None:
            return None
        return replace(outcome, trial=graph.number, values=dict(outcome.values), fitted=False)

    def add(self, graph: TrialGraph, fold: Fold, parts: Parts, outcome: Outcome) -> None:
        """Remember a candidate's outcome."""
        # A transient outcome is one that a fault of the machine has spoilt.
        if outcome.error or outcome.transient or not self._applies(graph, fold):
            return
        input_key, model_key = _keys(graph, fold)
        if input_key not in self._inputs:
            try:
                tables = self._tables(graph, parts)
            except CannotShare:  # A transform is random, say.
                return
            except Exception:  # The user's transformers may raise anything, and the outcome stands regardless.
                logger.debug("The rows that reach a model could not be remembered.", exc_info=True)
                return
            tables_size = sum(map(n_bytes, tables))
            self._inputs[input_key] = _ModelInput(tables, tables_size)
            self._size += tables_size

        # The outcome isn't copied, since the worker has yet to add its warnings.
        model_input = self._inputs[input_key]
        model_input.outcomes[model_key] = outcome
        outcome_size = _OUTCOME_BYTES
        if outcome.predictions:
            outcome_size += sum(map(n_bytes, outcome.predictions.values()))
        model_input.size += outcome_size
        self._size += outcome_size
        self._forget_oldest()

    def _applies(self, graph: TrialGraph, fold: Fold) -> bool:
        """Tell whether a cell may be a repeat. For that, its candidate must set a step that comes before the model."""
        finds_number_of_rounds = fold.has_rows_to_stop_by or graph.curve
        if not self._is_enabled or finds_number_of_rounds:
            return False
        return graph.has_tuned_parts

    def _equal_input(self, graph: TrialGraph, fold: Fold, parts: Parts) -> _ModelInput | None:
        """Return the earlier input on this fold that equals what a candidate's parts give, if there is one."""
        on_this_fold = [model_input for key, model_input in self._inputs.items() if key.fold == fold.key]
        try:
            data = parts.shared_input(graph.model_node)
            for earlier in dict.fromkeys(on_this_fold):
                # The training X is compared first, which mostly spares transforming the rows to score.
                if not _are_identical(earlier.tables[0], data.X):
                    continue
                tables = self._tables(graph, parts)
                if all(map(_are_identical, earlier.tables, tables)):
                    return earlier
        except CannotShare:
            return None
        except Exception:  # The user's transformers may raise anything. The cell will meet that error itself.
            logger.debug("The rows that reach a model could not be compared with earlier ones.", exc_info=True)
        return None

    def _tables(self, graph: TrialGraph, parts: Parts) -> list[Any]:
        node = graph.model_node
        data = parts.shared_input(node)
        tables = [data.X, data.y]
        for side in self._scored_sides:
            tables.append(parts.rows_to_score(node.source, side))
        return tables

    def _forget_oldest(self) -> None:
        """Drop the oldest keys, until the inputs are few and small enough."""
        while len(self._inputs) > _MAX_INPUTS or self._size > cache.MEMORY / 2:
            oldest_key = next(iter(self._inputs))
            oldest = self._inputs.pop(oldest_key)
            has_another_key = oldest in self._inputs.values()
            if not has_another_key:
                self._size -= oldest.size


def _keys(graph: TrialGraph, fold: Fold) -> tuple[_InputKey, str]:
    """Return the key of what feeds the model, and the model's own key without that."""
    node = graph.model_node
    source_key = node.source.key if node.source else ""
    model_key = node.key.removesuffix(f"<{source_key}>")
    return _InputKey(fold.key, source_key), model_key


def _are_identical(first: Any, second: Any) -> bool:
    """Tell whether no model could tell two tables apart. Where that is hard to know, say no.

    This is stricter than `same_rows`, which only looks for writes into a copy. Here the types, the memory layout and
    the sparse indices must agree too.
    """
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if getattr(first, "shape", None) != getattr(second, "shape", None):
        return False

    if sparse.issparse(first) and first.format in ("csr", "csc"):
        return (
            _are_identical(first.indptr, second.indptr)
            and _are_identical(first.indices, second.indices)
            and _are_identical(first.data, second.data)
        )
    if isinstance(first, pd.DataFrame | pd.Series):
        # `equals` overlooks the order of a column's categories.
        has_categories = "category" in np.ravel(first.dtypes).tolist()
        return not has_categories and bool(first.equals(second))
    if type(first) is np.ndarray:
        return _are_identical_arrays(first, second)
    return False


def _are_identical_arrays(first: Any, second: Any) -> bool:
    if first.dtype != second.dtype or first.strides != second.strides:
        return False
    may_have_nan = first.dtype.kind == "f"
    # Most arrays that differ do so in their first rows already.
    if not np.array_equal(first[:_N_FIRST_ROWS], second[:_N_FIRST_ROWS], equal_nan=may_have_nan):
        return False
    return np.array_equal(first, second, equal_nan=may_have_nan)
