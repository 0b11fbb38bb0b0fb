"""Run the shortcuts of one unit. Whatever a shortcut can't do, or gets an error from, is left to a plain fit."""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tuner_core.model.building import within
from tuner_core.model.rows import Data, fresh
from tuner_core.model.weights import weigh
from tuner_core.protocols import SharedFit
from tuner_core.sharing.faults import fault_note
from tuner_core.sharing.graph import Node, ShortcutGroup
from tuner_core.worker.builder import Builder
from tuner_core.worker.fold import Side
from tuner_core.worker.task import Unit

T = TypeVar("T")


class GroupFit:
    """A shortcut at work on the nodes of a group.

    Attributes
    ----------
    waiting : list of str
        The keys of the nodes that it has yet to yield, the next one last.
    """

    def __init__(self, group: ShortcutGroup, nodes: list[Node], builder: Builder, data: Data) -> None:
        self.name = group.name
        self.waiting = [node.key for node in reversed(nodes)]
        estimators = builder.build_group(nodes)
        params = within(nodes[0].path, data.fit_params)
        if data.weights is not None:
            for estimator in estimators:  # each gets the requests that a plain fit would give it
                params, _ = weigh(estimator, data.weights, within(nodes[0].path, data.fit_params))
        self._fits: Iterator[SharedFit | None] = iter(group.shortcut.fit(estimators, data.X, data.y, **params))
        self._rows: dict[Side, Any] = {}
        self._last_fit = 0.0, 0

    def next(self, size: int) -> tuple[SharedFit | None, float]:
        """Return the next node's fit, and an estimate of the seconds that it would have taken alone."""
        self.waiting.pop()
        start = time.perf_counter()
        shared = next(self._fits)
        seconds = time.perf_counter() - start
        if shared is None or shared.fitted:
            self._last_fit = seconds, size
            return shared, seconds
        last_seconds, last_size = self._last_fit
        return shared, seconds + last_seconds * (size / last_size if last_size else 1)

    def rows(self, side: Side, X: Any) -> Any:
        """Return the group's own copy of the rows to score."""
        if side not in self._rows:
            self._rows[side] = fresh(X)
        return self._rows[side]


class Groups:
    """The groups of one unit.

    Attributes
    ----------
    notes : list of str
        Failures of plugins, for the driver to log.
    """

    def __init__(self, unit: Unit, builder: Builder) -> None:
        self._builder = builder
        self._members: dict[str, dict[str, Node]] = {}
        self._running: dict[str, GroupFit] = {}
        self.notes: list[str] = []
        if unit.shortcuts:
            for node in (node for graph in unit.graphs for node in graph.nodes):
                if node.group:
                    self._members.setdefault(node.group.key, {}).setdefault(node.key, node)

    def fit(self, node: Node, training: Callable[[], Data]) -> tuple[GroupFit, SharedFit, float] | None:
        """Return a node's share of its group's work, with its seconds, or None if it is to be fitted plainly."""
        group = node.group
        if group is None or node.key not in (members := self._members.get(group.key, {})):
            return None
        del members[node.key]  # which leaves those still to come
        running = self._running.pop(group.key, None)
        if running is None or running.waiting[-1] != node.key:
            if not members:  # a group of one gains nothing
                return None
            running = GroupFit(group, [node, *members.values()], self._builder, training())
        shared, seconds = running.next(group.size)
        if running.waiting:
            self._running[group.key] = running
        return None if shared is None else (running, shared, seconds)

    def or_plainly(self, node: Node, by_shortcut: Callable[[], T | None], plainly: Callable[[], T]) -> T:
        """Try the shortcut's way first. Its error is the shortcut's fault only if the plain way then works."""
        try:
            done = by_shortcut() if node.group else None
        except Exception as error:
            fault = error
        else:
            return plainly() if done is None else done
        done = plainly()
        self.give_up(node, fault)
        return done

    def dissolve(self, node: Node) -> None:
        """Have the rest of a node's group fitted plainly."""
        if node.group:
            self._members.pop(node.group.key, None)
            self._running.pop(node.group.key, None)

    def give_up(self, node: Node, error: BaseException) -> None:
        """Stop using a node's shortcut on its group, since it failed where the estimator itself didn't."""
        self.dissolve(node)
        if node.group:
            self.notes.append(fault_note(node.group.name, error))
