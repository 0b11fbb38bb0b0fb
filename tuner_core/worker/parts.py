"""The parts before a trial's model: fit those that aren't in the cache, and carry rows through them."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tuner_core.model.building import within
from tuner_core.model.rows import Data, deep_copy, n_bytes, same_rows
from tuner_core.model.snapshots import Snapshot, is_stateless
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.faults import fault_note
from tuner_core.sharing.graph import Node
from tuner_core.worker import cache
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import FittedPart, FoldCache, PartKey, Side
from tuner_core.worker.groups import Groups, ScoredRows
from tuner_core.worker.separate_fit import model_of_shared_fit


class CannotShare(Exception):
    """Sharing a part with other candidates would change a score, so the cell must share less."""


class Parts:
    """One trial's fitted parts on one fold.

    The parts and their outputs stay in the fold's cache for other trials, so this one must leave them as they are.
    Each fit and each transform therefore gets a copy of its rows. Where that isn't enough to give the result of a plain
    fit, as when a transform is random, `CannotShare` is raised.

    A `source` is the node that feeds another, where None stands for the fold's raw rows. A source may be a composite,
    such as a nested pipeline, whose `last` node then gives its output.

    Attributes
    ----------
    seconds : float
        What the parts took to fit, be it for this trial or an earlier one.
    """

    def __init__(self, fold_cache: FoldCache, groups: Groups, builder: PartBuilder) -> None:
        self._cache = fold_cache
        self._groups = groups
        self._builder = builder
        self._fitted: dict[Node, FittedPart] = {}
        self._draws: tuple[str, ...] = ()  # These are the keys of the nodes that drew from the global generators.
        self.seconds = 0.0

    def add(self, node: Node, is_seeded: bool) -> None:
        """Fit the next part, or take it from the cache.

        `is_seeded` says that the global generators were seeded for this cell. They then end up as after a plain fit.
        """
        key = PartKey(node.key, self._draws)
        if key not in self._cache.parts:
            self._cache.parts[key] = self._fit(node, is_seeded)

        part = self._cache.parts[key]
        self._fitted[node] = part
        self.seconds += part.seconds
        if part.generators:
            part.generators.restore()
            self._draws += (node.key,)

    def _fit(self, node: Node, is_seeded: bool) -> FittedPart:
        before = GeneratorState.now() if is_seeded else None
        by_shortcut = partial(self._fit_by_shortcut, node)
        plainly = partial(self._fit_plainly, node)
        try:
            part = self._groups.shortcut_or_plain(node, by_shortcut, plainly)
        except Exception as error:  # The user's step may raise anything. It is raised again if its output is needed.
            part = FittedPart(error=error)

        if part.output is not None:
            part.size = n_bytes(part.output.X)
            part.holds_output = _holds(part.model, part.output.X)
        if before is not None and before.has_moved():
            part.generators = GeneratorState.now()
        return part

    def _fit_by_shortcut(self, node: Node) -> FittedPart | None:
        """Take a part from its group, or return None if it is to be fitted plainly."""
        training_rows = partial(self._copy_of_output, node.source)
        rows_to_score = partial(self.rows_to_score, node.source, "test")
        member = self._groups.fit(node, training_rows, rows_to_score, is_model=False)
        if member is None:
            return None
        group_fit, shared, seconds = member
        model = model_of_shared_fit(shared)
        if model is None:
            return None

        is_derived = not shared.fitted
        if is_derived and group_fit.generators:
            # A fit of its own would have drawn the same numbers as the fit that the part was derived from.
            group_fit.generators.restore()
        output = shared.output
        if output is None:
            output = model.transform(self._copy_of_output(node.source).X)
        part = FittedPart(model, replace(group_fit.data, X=output), seconds=seconds)

        if shared.predict:
            part.shortcut_transform = partial(_transform_as_member, shared.predict, group_fit.scored_rows)
        return part

    def _fit_plainly(self, node: Node) -> FittedPart:
        model = self._builder.build(node)
        data = self.training_rows(node)
        params = within(node.path, data.fit_params)
        X = self._as_input(node, data.X, lambda source: self._copy_of_output(source).X)

        start = time.perf_counter()
        if node.resamples:
            X, y = model.fit_resample(X, data.y, **params)
            output = replace(data, X=X, y=y)
        elif hasattr(model, "fit_transform"):
            output = replace(data, X=model.fit_transform(X, data.y, **params))
        else:
            fitted_model = model.fit(X, data.y, **params)
            output = replace(data, X=fitted_model.transform(X))
        seconds = time.perf_counter() - start

        self.check_writes(node, data)
        return FittedPart(model, output, seconds=seconds)

    def training_rows(self, node: Node) -> Data:
        """Return rows that a node's fit may write into.

        They are a copy, except that the last node to read a large output takes that out of the cache.
        """
        source = node.source
        if source is None or self._writes_matter(node) or not self._cache.is_last_reader(node, source):
            return self._copy_of_output(source)

        part = self._fitted[source.last]
        output = part.output
        if output is None or part.size <= cache.MEMORY:
            return self._copy_of_output(source)
        part.output = None
        return output

    def kept_for(self, node: Node) -> dict[str, Any]:
        """Return a dict in which a node's fit may keep work on its rows, such as binning, while they are cached."""
        if node.source is None:
            return self._cache.kept
        return self._fitted[node.source.last].kept

    def shared_input(self, node: Node) -> Data:
        """Return a node's training rows, which must not be written into.

        Raise CannotShare if earlier parts have drawn from the global generators, as the rows alone then don't
        determine the node's fit.
        """
        if self._draws:
            raise CannotShare
        return self._output(node.source)

    def check_writes(self, node: Node, used: Data) -> None:
        """Raise CannotShare if a node's fit has written into rows that, in a plain fit, another part would see."""
        if not self._writes_matter(node):
            return
        original = self._output(node.source)
        if not same_rows(used.X, original.X) or not same_rows(used.y, original.y):
            raise CannotShare

    def _writes_matter(self, node: Node) -> bool:
        """Tell whether, in a plain fit, another branch or the part before would see a write into a node's rows."""
        if node.in_branch:
            return True
        source = node.source
        return source is not None and self._fitted[source.last].holds_output

    def _output(self, source: Node | None) -> Data:
        """Return the training rows that come out of a node, or raise the error of its fit."""
        if source is None:
            return self._cache.fold.side("train")
        part = self._fitted[source.last]
        if part.error:
            raise part.error
        if part.output is None:  # It was large, and `training_rows` has taken it out of the cache.
            raise CannotShare
        return part.output

    def _copy_of_output(self, source: Node | None) -> Data:
        if source is None:
            return self._cache.fold.training()
        output = self._output(source)
        try:
            return output.copy()
        except Exception:  # A step may return anything, such as a generator of texts, which can't be copied.
            raise CannotShare from None

    def rows_to_score(self, source: Node | None, side: Side) -> Any:
        """Return one side's rows as they come out of a node's `transform`. They must not be written into."""
        if source is None:
            return self._cache.fold.side(side).X
        node = source.last
        if node.resamples:  # A resampler acts only on the rows that are fitted on.
            return self.rows_to_score(node.source, side)

        part = self._fitted[node]
        if not part.is_repeatable:
            raise CannotShare
        if side not in part.transformed:
            by_shortcut = partial(self._transform_by_shortcut, node, part, side)
            plainly = partial(self._transform_plainly, node, part, side)
            rows = self._groups.shortcut_or_plain(node, by_shortcut, plainly)
            part.transformed[side] = rows
            part.size += n_bytes(rows)
        return part.transformed[side]

    def _transform_by_shortcut(self, node: Node, part: FittedPart, side: Side) -> Any:
        if part.shortcut_transform is None:
            return None
        fetch_rows = partial(self.rows_to_score, node.source, side)
        return part.shortcut_transform(side, fetch_rows)

    def _transform_plainly(self, node: Node, part: FittedPart, side: Side) -> Any:
        """Transform the rows to score. If that has any other effect, undo it and raise CannotShare."""
        rows = self.rows_to_score(node.source, side)
        rows_copy = deep_copy(rows)
        X = self._as_input(node, rows_copy, lambda source: deep_copy(self.rows_to_score(source, side)))

        state_before = _snapshot(part.model)
        generators = GeneratorState.now()
        try:
            output = part.model.transform(X)
        finally:
            if state_before is not None and state_before != _snapshot(part.model):
                part.model = state_before.restore()
                part.is_repeatable = False

        has_side_effect = not part.is_repeatable or generators.has_moved()
        if not has_side_effect and node.in_branch:
            has_side_effect = not same_rows(rows_copy, rows)
        if has_side_effect:
            generators.restore()
            part.is_repeatable = False
            raise CannotShare
        return output

    def _as_input(self, node: Node, first_rows: Any, rows_of: Callable[[Node | None], Any]) -> Any:
        """Return a part's X: the rows of its one input, or a `PartInput` for each of several.

        The rows of the first input are at hand. `rows_of` fetches those of another, if the part asks for them.
        """
        if len(node.inputs) == 1:
            return first_rows
        inputs = [_LazyInput(lambda: first_rows, partial(self.assemble, node.source))]
        for source in node.inputs[1:]:
            inputs.append(_LazyInput(partial(rows_of, source), partial(self.assemble, source)))
        return inputs

    def model_of(self, node: Node) -> Any:
        """Return a fitted part. One that failed but was never needed, like a branch without columns, is unfitted."""
        part = self._fitted[node]
        return self._builder.build(node) if part.error else part.model

    def assemble(self, node: Node | None, model_of: Callable[[Node], Any] | None = None) -> Any:
        """Return a node's fitted estimator, put together from what `model_of` gives for each of its fits."""
        if node is None:
            return None
        if model_of is None:
            model_of = self.model_of
        if not node.decomposer or not node.parts:
            return model_of(node)

        fitted = {name: self.assemble(part, model_of) for name, part in node.parts.items()}
        try:
            return node.decomposer.assemble(self._builder.build(node), fitted)
        except Exception as error:
            plugin = f"decomposer {type(node.decomposer).__name__}"
            self._groups.notes.append(fault_note(plugin, error))
            raise CannotShare from error


class _LazyInput(NamedTuple):
    """A `PartInput` whose rows and model are fetched only when they are asked for."""

    get_rows: Callable[[], Any]
    get_model: Callable[[], Any]

    @property
    def X(self) -> Any:
        return self.get_rows()

    @property
    def model(self) -> Any:
        return self.get_model()


def _transform_as_member(
    predict: Callable[[str, Any], Any], scored_rows: ScoredRows, side: Side, fetch_rows: Callable[[], Any]
) -> Any:
    """Transform one side by a shortcut's `predict`, which is given its group's copy of the rows."""
    return predict("transform", scored_rows.of(side, fetch_rows))


def _holds(model: Any, output: Any) -> bool:
    """Tell whether one of a model's attributes is its output, or may share memory with that."""
    for value in getattr(model, "__dict__", {}).values():
        if value is output:
            return True
        are_arrays = isinstance(value, np.ndarray) and isinstance(output, np.ndarray)
        if are_arrays and np.may_share_memory(value, output):
            return True
    return False


def _snapshot(model: Any) -> Snapshot | None:
    """Return a model's state, or None if it is known not to change."""
    try:
        return None if is_stateless(model) else Snapshot(model)
    except Exception:  # Pickling the user's model may raise anything. Without a snapshot, a change would go unnoticed.
        raise CannotShare from None
