"""Fit one trial's graph on one fold: its parts, and then the model at its end."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from tuner_core.contracts.protocols import SharedFit
from tuner_core.model.early_stopping import fit_stopping
from tuner_core.model.fitting import fit
from tuner_core.model.predictions import Predictions
from tuner_core.model.rows import fresh
from tuner_core.model.snapshots import private_copy
from tuner_core.sharing.graph import Node, TrialGraph
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import FoldCache
from tuner_core.worker.fold import Side
from tuner_core.worker.groups import GroupFit, Groups
from tuner_core.worker.parts import CannotShare, Parts


class GraphFit:
    """One trial's fit, and what scorers may have of it.

    Attributes
    ----------
    parts : Parts
        All that comes before the model.
    seconds : float
        An estimate of what the fit would have taken with nothing shared.
    fitted : bool
        False if another trial's fit answered for the model.
    learnt : dict
        What early stopping found out.
    """

    def __init__(self, graph: TrialGraph, fold_cache: FoldCache, groups: Groups, builder: PartBuilder) -> None:
        self._graph, self._groups, self._builder = graph, groups, builder
        self._node, self._fold = graph.nodes[-1], fold_cache.fold
        self._model: Any = None
        self._shared: tuple[GroupFit, SharedFit] | None = None
        self.parts = Parts(fold_cache, groups, builder)
        self.seconds = 0.0
        self.fitted = True
        self.learnt: dict[str, float] = {}

    @property
    def used_a_shortcut(self) -> bool:
        """Whether the model came from a shortcut."""
        return self._shared is not None

    def fit_parts(self, is_seeded: bool) -> None:
        """Fit all that comes before the model."""
        for node in self._graph.nodes[:-1]:
            self.parts.add(node, is_seeded)

    def fit_model(self, scorers_may_draw: bool) -> None:
        """Fit the model. If scorers may draw from seeded global generators, it leaves those as a plain fit would."""
        seconds = self._groups.or_plainly(self._node, partial(self._fit_in_group, scorers_may_draw), self._fit_alone)
        self.seconds = self.parts.seconds + seconds

    def _fit_in_group(self, scorers_may_draw: bool) -> float | None:
        if self._fold.stops:
            return None
        node, parts = self._node, self.parts
        found = self._groups.fit(
            node, partial(parts.training_rows, node), partial(parts.rows_to_score, node.inputs[0], "test")
        )
        if found is None:
            return None
        running, shared, seconds = found
        if scorers_may_draw and running.generators:  # each of the others would leave them somewhere else
            self._groups.dissolve(node)
        self._shared, self.fitted = (running, shared), shared.fitted
        return seconds

    def _fit_alone(self) -> float:
        model, data = self._builder.build(self._node), self.parts.training_rows(self._node)
        start = time.perf_counter()
        curve = self._graph.curve
        if curve or self._fold.stops:
            side: Side = "test" if curve else "stop"
            X = fresh(self.parts.rows_to_score(self._node.inputs[0], side))
            aside = replace(self._fold.side(side).copy(), X=X)
            self.learnt = fit_stopping(model, data, aside, self._node.path, curve, self.parts.kept_for(self._node))
        else:
            fit(model, data, self._node.path)
        self._model, self.fitted = model, True
        seconds = time.perf_counter() - start
        self.parts.check_writes(self._node, data)
        return seconds

    def predictions(self, side: Side) -> Predictions:
        """Return the model's predictions for the rows to score, which pass through the cached parts."""
        X = self.parts.rows_to_score(self._node.inputs[0], side)
        if self._fold.has_offsets:
            return Predictions.of(self._own(), replace(self._fold.side(side), X=X))
        if self._shared is None:
            return Predictions(self._model, X)
        running, shared = self._shared

        def predict(method: str) -> Any:
            def by_shortcut() -> Any:
                return shared.predict(method, running.copies.of(side, lambda: X)) if shared.predict else None

            return self._groups.or_plainly(self._node, by_shortcut, lambda: getattr(self._own(), method)(fresh(X)))

        return Predictions(shared.model, X, predict, self._own)

    def _own(self) -> Any:
        """Return the trial's own model, which a shortcut makes only when it is needed."""
        if self._model is None and self._shared:
            shared = self._shared[1]

            def plainly() -> Any:
                self._fit_alone()
                return self._model

            self._model = self._groups.or_plainly(self._node, shared.build or (lambda: shared.model), plainly)
        return self._model

    def whole_model(self, is_only_user: bool) -> Any:
        """Return the whole fitted estimator, through which nothing can reach another trial or metric."""

        def private(node: Node) -> Any:
            model = self._own() if node is self._node else self.parts.model_of(node)
            is_shared = node is not self._node or self.used_a_shortcut
            if is_only_user and not is_shared:
                return model
            twin = private_copy(model)
            if twin is None and is_shared:
                raise CannotShare
            return model if twin is None else twin

        return self.parts.assemble(self._graph.root, private)
