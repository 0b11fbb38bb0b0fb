"""The parts before a trial's model: fit those that aren't in the cache, and carry rows through them."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tuner_core.model.building import within
from tuner_core.model.rows import Data, fresh, n_bytes, same_rows
from tuner_core.model.snapshots import Snapshot, is_stateless
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.faults import fault_note
from tuner_core.sharing.graph import Node
from tuner_core.worker import cache
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import FittedPart, FoldCache
from tuner_core.worker.fold import Side
from tuner_core.worker.groups import Groups


class CannotShare(Exception):
    """A part behaves in a way that sharing it would change a score."""


class Parts:
    """One trial's fitted parts on one fold.

    Attributes
    ----------
    seconds : float
        What they took to fit, be it for this trial or an earlier one.
    """

    def __init__(self, fold_cache: FoldCache, groups: Groups, builder: PartBuilder) -> None:
        self._cache, self._groups, self._builder = fold_cache, groups, builder
        self._fitted: dict[Node, FittedPart] = {}
        self._drawn: tuple[str, ...] = ()
        self.seconds = 0.0

    def add(self, node: Node, is_seeded: bool) -> None:
        """Fit the next part, or take it from the cache. The global generators end up as after a plain fit."""
        key = node.key, self._drawn
        if key not in self._cache.parts:
            self._cache.parts[key] = self._fit(node, is_seeded)
        part = self._fitted[node] = self._cache.parts[key]
        self.seconds += part.seconds
        if part.generators:
            part.generators.restore()
            self._drawn += (node.key,)

    def _fit(self, node: Node, is_seeded: bool) -> FittedPart:
        before = GeneratorState.now() if is_seeded else None
        try:
            part = self._groups.or_plainly(node, partial(self._fit_in_group, node), partial(self._fit_alone, node))
        except Exception as error:
            part = FittedPart(error=error)
        if part.output is not None:
            part.size, part.keeps_output = n_bytes(part.output.X), _holds(part.model, part.output.X)
        if before and before.has_moved():
            part.generators = GeneratorState.now()
        return part

    def _fit_in_group(self, node: Node) -> FittedPart | None:
        source = node.inputs[0]
        training, to_score = partial(self._copy_of_output, source), partial(self.rows_to_score, source, "test")
        found = self._groups.fit(node, training, to_score, is_model=False)
        if found is None:
            return None
        running, shared, seconds = found
        model = shared.build() if shared.build else shared.model
        if model is None:
            return None
        if not shared.fitted and running.generators:
            running.generators.restore()
        output = model.transform(self._copy_of_output(source).X) if shared.output is None else shared.output
        part = FittedPart(model, replace(running.data, X=output), seconds=seconds)
        if predict := shared.predict:
            copies = running.copies
            part.transform = lambda side, rows: predict("transform", copies.of(side, rows))
        return part

    def _fit_alone(self, node: Node) -> FittedPart:
        model, data = self._builder.build(node), self.training_rows(node)
        params = within(node.path, data.fit_params)
        X = self._as_input(node, data.X, lambda source: self._copy_of_output(source).X)
        start = time.perf_counter()
        if node.resamples:
            X, y = model.fit_resample(X, data.y, **params)
            output = replace(data, X=X, y=y)
        elif hasattr(model, "fit_transform"):
            output = replace(data, X=model.fit_transform(X, data.y, **params))
        else:
            output = replace(data, X=model.fit(X, data.y, **params).transform(X))
        seconds = time.perf_counter() - start
        self.check_writes(node, data)
        return FittedPart(model, output, seconds=seconds)

    def training_rows(self, node: Node) -> Data:
        """Return the rows to fit a node on. A large output isn't copied for its last reader, but given away."""
        source = node.inputs[0]
        if source and not self._writes_matter(node) and self._cache.is_last_reader(node, source):
            part = self._fitted[source.last]
            if part.size > cache.MEMORY and part.output is not None:
                output, part.output = part.output, None
                return output
        return self._copy_of_output(source)

    def kept_for(self, node: Node) -> dict[str, Any]:
        """Return a place for what a node's fit works out from its rows. It lasts for as long as they are cached."""
        source = node.inputs[0]
        return self._cache.kept if source is None else self._fitted[source.last].kept

    def shared_input(self, node: Node) -> Data:
        """Return a node's training rows, not to be written into, if they are all that the earlier parts leave it."""
        if self._drawn:  # they have also moved the global generators
            raise CannotShare
        return self._output(node.inputs[0])

    def check_writes(self, node: Node, given: Data) -> None:
        """Refuse to go on if a node has written into training rows that, in a plain fit, another part would see."""
        if self._writes_matter(node):
            original = self._output(node.inputs[0])
            if not same_rows(given.X, original.X) or not same_rows(given.y, original.y):
                raise CannotShare

    def _writes_matter(self, node: Node) -> bool:
        source = node.inputs[0]
        return node.in_branch or (source is not None and self._fitted[source.last].keeps_output)

    def _output(self, source: Node | None) -> Data:
        """Return the training rows that come out of a node."""
        if source is None:
            return self._cache.fold.side("train")
        part = self._fitted[source.last]
        if part.error:
            raise part.error
        if part.output is None:
            raise CannotShare
        return part.output

    def _copy_of_output(self, source: Node | None) -> Data:
        if source is None:
            return self._cache.fold.training()
        output = self._output(source)
        try:
            return output.copy()
        except Exception:  # as with a generator of texts
            raise CannotShare from None

    def rows_to_score(self, source: Node | None, side: Side) -> Any:
        """Return one side's rows as they come out of a node's `transform`. They must not be written into."""
        if source is None:
            return self._cache.fold.side(side).X
        node = source.last
        if node.resamples:
            return self.rows_to_score(node.inputs[0], side)
        part = self._fitted[node]
        if not part.repeats:
            raise CannotShare
        if side not in part.transformed:
            part.transformed[side] = self._groups.or_plainly(
                node, partial(self._transform_in_group, node, part, side), partial(self._transform, node, part, side)
            )
            part.size += n_bytes(part.transformed[side])
        return part.transformed[side]

    def _transform_in_group(self, node: Node, part: FittedPart, side: Side) -> Any:
        return part.transform(side, partial(self.rows_to_score, node.inputs[0], side)) if part.transform else None

    def _transform(self, node: Node, part: FittedPart, side: Side) -> Any:
        """Transform the rows to score, provided that doing so has no other effect."""
        rows = self.rows_to_score(node.inputs[0], side)
        given = fresh(rows)
        X = self._as_input(node, given, lambda source: fresh(self.rows_to_score(source, side)))
        before, generators = _snapshot(part.model), GeneratorState.now()
        try:
            output = part.model.transform(X)
        finally:
            if before is not None and before != _snapshot(part.model):
                part.model, part.repeats = before.restore(), False
        if not part.repeats or generators.has_moved() or (node.in_branch and not same_rows(given, rows)):
            generators.restore()
            part.repeats = False
            raise CannotShare
        return output

    def _as_input(self, node: Node, first: Any, rows_of: Callable[[Node | None], Any]) -> Any:
        """Return a part's X: the rows of its one input, or a `PartInput` for each of several."""
        if len(node.inputs) == 1:
            return first
        rows: list[Callable[[], Any]] = [lambda: first, *(partial(rows_of, source) for source in node.inputs[1:])]
        return [_Input(one, partial(self.assemble, source)) for one, source in zip(rows, node.inputs, strict=True)]

    def model_of(self, node: Node) -> Any:
        """Return a fitted part. One that failed but was never needed, as a branch without columns, is unfitted."""
        part = self._fitted[node]
        return self._builder.build(node) if part.error else part.model

    def assemble(self, node: Node | None, model_of: Callable[[Node], Any] | None = None) -> Any:
        """Return a node's fitted estimator, put together from what `model_of` gives for each of its fits."""
        if node is None:
            return None
        if not node.decomposer or not node.parts:
            return (model_of or self.model_of)(node)
        fitted = {name: self.assemble(part, model_of) for name, part in node.parts.items()}
        try:
            return node.decomposer.assemble(self._builder.build(node), fitted)
        except Exception as error:
            self._groups.notes.append(fault_note(f"decomposer {type(node.decomposer).__name__}", error))
            raise CannotShare from error


class _Input(NamedTuple):
    """A `PartInput`."""

    get_rows: Callable[[], Any]
    get_model: Callable[[], Any]

    @property
    def X(self) -> Any:
        return self.get_rows()

    @property
    def model(self) -> Any:
        return self.get_model()


def _holds(model: Any, output: Any) -> bool:
    for value in getattr(model, "__dict__", {}).values():
        are_arrays = isinstance(value, np.ndarray) and isinstance(output, np.ndarray)
        if value is output or (are_arrays and np.may_share_memory(value, output)):
            return True
    return False


def _snapshot(model: Any) -> Snapshot | None:
    """Return a model's state, or None if it is known not to change."""
    try:
        return None if is_stateless(model) else Snapshot(model)
    except Exception:
        raise CannotShare from None
