"""Run the shortcuts of one unit. Whatever a shortcut can't do, or gets an error from, is left to a plain fit."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from tuner_core.contracts.protocols import SharedFit
from tuner_core.model.fitting import fit_parameters
from tuner_core.model.rows import Data, fresh
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.faults import fault_note
from tuner_core.sharing.graph import Node, ShortcutGroup
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.fold import Side
from tuner_core.worker.shortcuts import Shortcuts
from tuner_core.worker.task import Unit

T = TypeVar("T")


class Copies:
    """A group's own copies of the rows to score, so that it gets one object for each side."""

    def __init__(self) -> None:
        self._rows: dict[Side, Any] = {}

    def of(self, side: Side, rows: Callable[[], Any]) -> Any:
        """Return the copy of one side's rows, which are fetched only once."""
        if side not in self._rows:
            self._rows[side] = fresh(rows())
        return self._rows[side]


class GroupFit:
    """A shortcut at work on the nodes of a group.

    Attributes
    ----------
    waiting : list of str
        The keys of the nodes that it has yet to yield, the next one last.
    order : tuple
        That of the node which it yielded last.
    data : Data
        The group's training rows. Only the shortcut may use their X, since it may write into it.
    generators : GeneratorState or None
        Where its latest real fit left the seeded global generators, if it drew from them.
    """

    def __init__(self, nodes: list[Node], data: Data, fits: Iterable[SharedFit | None], is_seeded: bool) -> None:
        self.waiting = [node.key for node in reversed(nodes)]
        self.data, self.copies = data, Copies()
        self.order: tuple[Any, ...] = ()
        self.generators: GeneratorState | None = None
        self._fits, self._is_seeded = iter(fits), is_seeded
        self._last_fit = 0.0, 0

    def next(self, group: ShortcutGroup) -> tuple[SharedFit | None, float]:
        """Return the next node's fit, and an estimate of the seconds that it would have taken alone."""
        self.waiting.pop()
        self.order, size = group.order, group.size
        before, start = GeneratorState.now() if self._is_seeded else None, time.perf_counter()
        shared = next(self._fits)
        seconds = time.perf_counter() - start
        if shared is None or shared.fitted:
            self._last_fit = seconds, size
            self.generators = GeneratorState.now() if before and before.has_moved() else None
        else:
            last_seconds, last_size = self._last_fit
            seconds += last_seconds * (size / last_size if last_size else 1)
        return shared, seconds if shared is None or shared.seconds is None else shared.seconds


class Groups:
    """The groups of one unit.

    Attributes
    ----------
    notes : list of str
        Failures of plugins, for the driver to log.
    """

    def __init__(self, unit: Unit, builder: PartBuilder, shortcuts: Shortcuts) -> None:
        self._builder, self._shortcuts = builder, shortcuts
        self._members: dict[str, dict[str, Node]] = {}
        self._running: dict[str, GroupFit] = {}
        self.notes: list[str] = []
        if unit.shortcuts:
            for node in (node for graph in unit.graphs for node in graph.nodes):
                if node.group:
                    self._members.setdefault(node.group.key, {}).setdefault(node.key, node)

    def fit(
        self, node: Node, training: Callable[[], Data], to_score: Callable[[], Any], is_model: bool = True
    ) -> tuple[GroupFit, SharedFit, float] | None:
        """Return a node's share of its group's work, with its seconds, or None if it is to be fitted plainly."""
        group = node.group
        if group is None or node.key not in (members := self._members.get(group.key, {})):
            return None
        del members[node.key]  # which leaves those still to come
        running = self._running.pop(group.key, None)
        if running is None or running.waiting[-1] != node.key:
            running = self._start(group, [node, *members.values()], training, to_score, is_model)
        if running is None:
            self.dissolve(node)
            return None
        shared, seconds = running.next(group)
        if running.waiting:
            self._running[group.key] = running
        return None if shared is None else (running, shared, seconds)

    def _start(
        self,
        group: ShortcutGroup,
        nodes: list[Node],
        training: Callable[[], Data],
        to_score: Callable[[], Any],
        is_model: bool,
    ) -> GroupFit | None:
        shortcuts = self._shortcuts
        if not shortcuts.may_gain(nodes):
            return None
        data = training()
        own = data if is_model else replace(data, weights=None)  # weights aren't for the parts before the model
        if shortcuts.needs_check(group):
            self.notes += shortcuts.check(group, nodes, self._builder, own, to_score)
        if not shortcuts.is_trusted(group):
            return None
        estimators = self._builder.build_group(nodes)
        params = fit_parameters(estimators, own, nodes[0].path)
        fits = shortcuts.own(group).fit(estimators, data.X, fresh(data.y), **params)
        return GroupFit(nodes, data, fits, shortcuts.is_seeded)

    def skip(self, node: Node) -> None:
        """Leave out a node that needs no fit after all. A group that is under way passes over it, if that is free."""
        if (group := node.group) is None:
            return
        self._members.get(group.key, {}).pop(node.key, None)
        running = self._running.pop(group.key, None)
        if running and running.waiting[-1] == node.key and running.order == group.order and running.waiting[1:]:
            with suppress(Exception):  # the next member then starts afresh
                running.next(group)
                self._running[group.key] = running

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
