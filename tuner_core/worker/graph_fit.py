"""Fit one candidate's graph on one fold, reusing the parts that are in the cache."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tuner_core.model.building import within
from tuner_core.model.fitting import fit
from tuner_core.model.rows import Data, fresh, n_bytes, same_rows
from tuner_core.model.scoring import Predictions
from tuner_core.model.snapshots import Snapshot, is_stateless, private_copy
from tuner_core.process.generators import GeneratorState
from tuner_core.protocols import SharedFit
from tuner_core.sharing.faults import fault_note
from tuner_core.sharing.graph import Node, TrialGraph
from tuner_core.worker import cache
from tuner_core.worker.builder import Builder
from tuner_core.worker.cache import FittedPart, FoldCache
from tuner_core.worker.fold import Side
from tuner_core.worker.groups import GroupFit, Groups

T = TypeVar("T")


class CannotShare(Exception):
    """A part behaves in a way that sharing it would change a score."""


class GraphFit:
    """One candidate's fit.

    Attributes
    ----------
    seconds : float
        An estimate of what the fit would have taken with nothing shared.
    part_seconds : float
        How much of that is for the parts before the model.
    fitted : bool
        False if another candidate's fit answered for the model.
    """

    def __init__(self, graph: TrialGraph, fold_cache: FoldCache, groups: Groups, builder: Builder) -> None:
        self._graph, self._cache, self._groups, self._builder = graph, fold_cache, groups, builder
        self._node = graph.nodes[-1]
        self._parts: dict[Node, FittedPart] = {}
        self._model: Any = None
        self._shared: tuple[GroupFit, SharedFit] | None = None
        self.seconds = self.part_seconds = 0.0
        self.fitted = True

    def fit(self, is_seeded: bool) -> None:
        """Fit what isn't in the cache. The global generators go through the same states as in a plain fit."""
        drawn: tuple[str, ...] = ()
        for node in self._graph.nodes[:-1]:
            part = self._cache.parts.get((node.key, drawn))
            if part is None:
                part = self._cache.parts[node.key, drawn] = self._fit_part(node, is_seeded)
            self._parts[node] = part
            self.part_seconds += part.seconds
            if part.generators:
                part.generators.restore()
                drawn += (node.key,)
        self.seconds = self.part_seconds + self._or_plainly(
            self._node, partial(self._fit_in_group, is_seeded), self._fit_model
        )

    def _or_plainly(self, node: Node, by_shortcut: Callable[[], T | None], plainly: Callable[[], T]) -> T:
        """Try the shortcut's way first. Its error is the shortcut's fault only if the plain way then works."""
        try:
            done = by_shortcut() if node.group else None
        except Exception as error:
            fault = error
        else:
            return plainly() if done is None else done
        done = plainly()
        self._groups.give_up(node, fault)
        return done

    @property
    def used_a_shortcut(self) -> bool:
        """Whether the model came from a shortcut."""
        return self._shared is not None

    def _fit_in_group(self, is_seeded: bool) -> float | None:
        before = GeneratorState.now() if is_seeded else None
        found = self._groups.fit(self._node, partial(self._training, self._node))
        if found is None:
            return None
        if before and before.has_moved():  # each of the others would leave the generators somewhere else
            self._groups.dissolve(self._node)
        running, shared, seconds = found
        self._shared, self.fitted = (running, shared), shared.fitted
        return seconds

    def _fit_model(self) -> float:
        model, data = self._builder.build(self._node), self._training(self._node)
        start = time.perf_counter()
        fit(model, data, self._node.path)
        self._model = model
        return time.perf_counter() - start

    def _fit_part(self, node: Node, is_seeded: bool) -> FittedPart:
        before = GeneratorState.now() if is_seeded else None
        try:
            part = self._or_plainly(node, partial(self._fit_part_in_group, node), partial(self._fit_part_alone, node))
        except Exception as error:
            part = FittedPart(error=error)
        else:
            part.size = n_bytes(part.output.X) if part.output else 0
        if before and before.has_moved():
            part.generators = GeneratorState.now()
        return part

    def _fit_part_in_group(self, node: Node) -> FittedPart | None:
        # Weights are for the model, and not for the parts before it.
        found = self._groups.fit(node, lambda: replace(self._output(node.inputs[0]), weights=None))
        if found is None:
            return None
        _, shared, seconds = found
        model = shared.build() if shared.build else shared.model
        if model is None:
            return None
        data = self._output(node.inputs[0])
        output = model.transform(data.X) if shared.output is None else shared.output
        return FittedPart(model, replace(data, X=output), seconds=seconds)

    def _fit_part_alone(self, node: Node) -> FittedPart:
        model, data = self._builder.build(node), self._training(node)
        params = within(node.path, data.fit_params)
        X = self._inputs(node, data.X, lambda source: self._output(source).X)
        start = time.perf_counter()
        if node.resamples:
            X, y = model.fit_resample(X, data.y, **params)
            output = replace(data, X=X, y=y)
        elif hasattr(model, "fit_transform"):
            output = replace(data, X=model.fit_transform(X, data.y, **params))
        else:
            output = replace(data, X=model.fit(X, data.y, **params).transform(X))
        seconds = time.perf_counter() - start
        if _holds(model, output.X) or (node.in_branch and not _is_untouched(data, self._original(node.inputs[0]))):
            raise CannotShare
        return FittedPart(model, output, seconds=seconds)

    def _inputs(self, node: Node, first: Any, rows_of: Callable[[Node | None], Any]) -> Any:
        """Return a part's X: the rows of its one input, or a `PartInput` for each of several."""
        if len(node.inputs) == 1:
            return first
        others = [_Input(partial(rows_of, source), partial(self._assemble, source)) for source in node.inputs[1:]]
        return [_Input(lambda: first, partial(self._assemble, node.inputs[0])), *others]

    def _training(self, node: Node) -> Data:
        """Return the rows to fit a node on. A large output isn't copied for its last reader, but given away."""
        source = node.inputs[0]
        if source and not node.in_branch and not node.group and self._cache.is_last_reader(node, source):
            part = self._parts[source.last]
            if part.size > cache.MEMORY and part.output is not None:
                output, part.output = part.output, None
                return output
        return self._output(source)

    def _output(self, source: Node | None) -> Data:
        """Return a copy of the training rows that come out of a node."""
        if source is None:
            return self._cache.fold.training()
        original = self._original(source)
        try:
            return original.copy()
        except Exception:  # as with a generator of texts
            raise CannotShare from None

    def _original(self, source: Node | None) -> Data:
        if source is None:
            return self._cache.fold.side("train")
        part = self._parts[source.last]
        if part.error:
            raise part.error
        if part.output is None:
            raise CannotShare
        return part.output

    def predictions(self, side: Side) -> Predictions:
        """Return the model's predictions for the rows to score, which pass through the cached parts."""
        X = self._rows(self._node.inputs[0], side)
        if self._shared is None:
            return Predictions(self._model, X)
        running, shared = self._shared

        def quick(method: str) -> Any:
            def by_shortcut() -> Any:
                return shared.predict(method, running.rows(side, X)) if shared.predict else None

            return self._or_plainly(self._node, by_shortcut, lambda: getattr(self._own_model(), method)(fresh(X)))

        return Predictions(shared.model, X, quick, self._own_model)

    def _own_model(self) -> Any:
        if self._model is None and self._shared:
            shared = self._shared[1]

            def plainly() -> Any:
                self._fit_model()
                self.fitted = True
                return self._model

            self._model = self._or_plainly(self._node, shared.build or (lambda: shared.model), plainly)
        return self._model

    def _rows(self, source: Node | None, side: Side) -> Any:
        """Return the rows to score as they come out of a node. `fit_transform` may have given other values."""
        if source is None:
            return self._cache.fold.rows(side)
        node = source.last
        if node.resamples:
            return self._rows(node.inputs[0], side)
        part = self._parts[node]
        if not part.repeats:
            raise CannotShare
        if side not in part.transformed:
            part.transformed[side] = self._transform(node, part, side)
            part.size += n_bytes(part.transformed[side])
        return part.transformed[side]

    def _transform(self, node: Node, part: FittedPart, side: Side) -> Any:
        """Transform the rows to score, provided that doing so has no other effect."""
        rows = self._rows(node.inputs[0], side)
        given = fresh(rows)
        X = self._inputs(node, given, lambda source: fresh(self._rows(source, side)))
        before, generators = _snapshot(part.model), GeneratorState.now()
        try:
            output = part.model.transform(X)
        finally:
            has_changed = before is not None and before != _snapshot(part.model)
            if before is not None and has_changed:
                part.model = before.restore()
        if has_changed or generators.has_moved() or (node.in_branch and not same_rows(given, rows)):
            generators.restore()
            part.repeats = False
            raise CannotShare
        return output

    def whole_model(self, is_only_user: bool) -> Any:
        """Return the whole fitted estimator, through which nothing can reach another candidate or metric."""
        return self._assemble(self._graph.root, partial(self._private, is_only_user))

    def _private(self, is_only_user: bool, node: Node, model: Any) -> Any:
        is_own = node is self._node and self._shared is None
        if is_own and is_only_user:
            return model
        twin = private_copy(model)
        if twin is None and not is_own:
            raise CannotShare
        return model if twin is None else twin

    def _assemble(self, node: Node | None, change: Callable[[Node, Any], Any] = lambda node, model: model) -> Any:
        if node is None:
            return None
        if node.decomposer and node.parts:
            fitted = {name: self._assemble(part, change) for name, part in node.parts.items()}
            try:
                return node.decomposer.assemble(self._builder.build(node), fitted)
            except Exception as error:
                self._groups.notes.append(fault_note(f"decomposer {type(node.decomposer).__name__}", error))
                raise CannotShare from error
        if node is self._node:
            return change(node, self._own_model())
        part = self._parts[node]
        # A part can fail without failing the candidate, as a branch does that has no columns and is never asked.
        return self._builder.build(node) if part.error else change(node, part.model)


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
    """Tell whether a part keeps the very rows that it passes on, so that a later step could write into its state."""
    for value in getattr(model, "__dict__", {}).values():
        are_arrays = isinstance(value, np.ndarray) and isinstance(output, np.ndarray)
        if value is output or (are_arrays and np.may_share_memory(value, output)):
            return True
    return False


def _is_untouched(given: Data, original: Data) -> bool:
    return same_rows(given.X, original.X) and same_rows(given.y, original.y)


def _snapshot(model: Any) -> Snapshot | None:
    """Return a model's state, or None if it is known not to change."""
    try:
        return None if is_stateless(model) else Snapshot(model)
    except Exception:
        raise CannotShare from None
