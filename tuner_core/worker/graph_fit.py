"""Fit one trial's graph on one fold: its parts, and then the model at its end."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from tuner_core.model.early_stopping import fit_stopping
from tuner_core.model.fitting import fit
from tuner_core.model.predictions import Predictions
from tuner_core.model.rows import Data, deep_copy
from tuner_core.model.snapshots import private_copy
from tuner_core.sharing.graph import Node, TrialGraph
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import FoldCache, Side
from tuner_core.worker.groups import Groups, MemberFit
from tuner_core.worker.parts import CannotShare, Parts
from tuner_core.worker.separate_fit import model_of_shared_fit


class GraphFit:
    """One trial's fit on one fold. Scorers get from it either the model's predictions, or the assembled estimator.

    The model is either fitted *plainly*, on its own, or as a *member* of a group that a shortcut fits together. A
    shortcut may then predict for the trial without ever making the trial's own model. Each use of a shortcut goes
    through `Groups.shortcut_or_plain`, which falls back on the plain way if the shortcut returns None or raises.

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
        self._graph = graph
        self._groups = groups
        self._builder = builder
        self._node = graph.model_node
        self._fold = fold_cache.fold
        self._model: Any = None
        self._member: MemberFit | None = None
        self.parts = Parts(fold_cache, groups, builder)
        self.seconds = 0.0
        self.fitted = True
        self.learnt: dict[str, float] = {}

    @property
    def used_a_shortcut(self) -> bool:
        """Whether the model came from a shortcut."""
        return self._member is not None

    def fit_parts(self, is_seeded: bool) -> None:
        """Fit all that comes before the model. `is_seeded` says whether the global generators have been seeded."""
        for node in self._graph.nodes[:-1]:
            self.parts.add(node, is_seeded)

    def fit_model(self, scorers_use_generators: bool) -> None:
        """Fit the model. With `scorers_use_generators`, leave the seeded global generators as a plain fit would."""
        by_shortcut = partial(self._fit_by_shortcut, scorers_use_generators)
        model_seconds = self._groups.shortcut_or_plain(self._node, by_shortcut, self._fit_plainly)
        self.seconds = self.parts.seconds + model_seconds

    def _fit_by_shortcut(self, scorers_use_generators: bool) -> float | None:
        """Take the model from its group. Return its seconds, or None if it is to be fitted plainly."""
        if self._fold.has_rows_to_stop_by:
            return None
        node = self._node
        training_rows = partial(self.parts.training_rows, node)
        rows_to_score = partial(self.parts.rows_to_score, node.source, "test")
        member = self._groups.fit(node, training_rows, rows_to_score)
        if member is None:
            return None

        drew_from_generators = member.group_fit.generators is not None
        if scorers_use_generators and drew_from_generators:
            # Each other member's own fit would leave the generators somewhere else, so those are now fitted plainly.
            self._groups.dissolve(node)
        self._member = member
        self.fitted = member.shared.fitted
        return member.seconds

    def _fit_plainly(self) -> float:
        """Fit the model without a shortcut, and return its seconds."""
        model = self._builder.build(self._node)
        data = self.parts.training_rows(self._node)

        start = time.perf_counter()
        if self._graph.curve or self._fold.has_rows_to_stop_by:
            self._fit_with_early_stopping(model, data)
        else:
            fit(model, data, self._node.path)
        self._model = model
        self.fitted = True
        seconds = time.perf_counter() - start

        self.parts.check_writes(self._node, data)  # This raises if the fit changed rows that another part would see.
        return seconds

    def _fit_with_early_stopping(self, model: Any, data: Data) -> None:
        """Fit a model that watches its loss on validation rows.

        With a `curve`, it finds its number of rounds on the test side. Otherwise it stops early by the training rows
        that the fold has set aside.
        """
        node = self._node
        curve = self._graph.curve
        side: Side = "test" if curve else "stop"
        X = deep_copy(self.parts.rows_to_score(node.source, side))
        validation = replace(self._fold.side(side).copy(), X=X)
        kept = self.parts.kept_for(node)
        self.learnt = fit_stopping(model, data, validation, node.path, curve, kept)

    def predictions(self, side: Side) -> Predictions:
        """Return the model's predictions for the rows to score, which pass through the cached parts."""
        X = self.parts.rows_to_score(self._node.source, side)
        if self._fold.has_offsets:  # Offsets, such as `base_margin`, must be added to the model's predictions.
            model = self._own_model()
            rows = replace(self._fold.side(side), X=X)
            return Predictions.of(model, rows)
        if self._member is None:
            return Predictions(self._model, X)

        predict = partial(self._predict_as_member, self._member, side, X)
        return Predictions(self._member.shared.model, X, predict, self._own_model)

    def _predict_as_member(self, member: MemberFit, side: Side, X: Any, method: str) -> Any:
        """Return a method's result by the shortcut's quicker `predict`, or else from the trial's own model."""

        def by_shortcut() -> Any:
            if not member.shared.predict:
                return None
            groups_copy_of_X = member.group_fit.scored_rows.of(side, fetch_rows=lambda: X)
            return member.shared.predict(method, groups_copy_of_X)

        def plainly() -> Any:
            return getattr(self._own_model(), method)(deep_copy(X))

        return self._groups.shortcut_or_plain(self._node, by_shortcut, plainly)

    def _own_model(self) -> Any:
        """Return the trial's own model, which a shortcut makes only when it is needed."""
        if self._model is not None or self._member is None:
            return self._model

        def plainly() -> Any:
            self._fit_plainly()
            return self._model

        by_shortcut = partial(model_of_shared_fit, self._member.shared)
        self._model = self._groups.shortcut_or_plain(self._node, by_shortcut, plainly)
        return self._model

    def whole_model(self, must_copy: bool) -> Any:
        """Return the whole fitted estimator, through which nothing can reach another trial or metric.

        Whatever other trials share is copied. So is the trial's own model, if the caller says that it `must_copy`.
        """
        return self.parts.assemble(self._graph.root, partial(self._private_model, must_copy))

    def _private_model(self, must_copy: bool, node: Node) -> Any:
        if node is self._node:
            model = self._own_model()
            is_shared = self.used_a_shortcut
        else:
            model = self.parts.model_of(node)
            is_shared = True
        if not must_copy and not is_shared:
            return model

        model_copy = private_copy(model)
        if model_copy is not None:
            return model_copy
        if is_shared:
            raise CannotShare
        return model
