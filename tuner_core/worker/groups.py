"""Run the shortcuts of one unit. Whatever a shortcut can't do, or gets an error from, is left to a plain fit.

A *group* is the nodes that one shortcut fits together, such as forests of 100, 50 and 10 trees, and each of those is a
*member*. In that example the first member costs a *real fit*, and the other two are cut from it.

A node's `group` is its own place in the group: it has the group's `key`, and that member's `size` and `order`. Members
of equal `order` share one real fit.
"""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from tuner_core.contracts.protocols import SharedFit
from tuner_core.model.fitting import fit_parameters
from tuner_core.model.rows import Data, deep_copy
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.faults import fault_note
from tuner_core.sharing.graph import GroupPlace, Node
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import Side
from tuner_core.worker.shortcuts import Shortcuts
from tuner_core.worker.task import Unit

logger = logging.getLogger("tuner_core")

T = TypeVar("T")


class ScoredRows:
    """A group's own copies of the rows to score. A shortcut is promised the same object for the same rows."""

    def __init__(self) -> None:
        self._rows: dict[Side, Any] = {}

    def of(self, side: Side, fetch_rows: Callable[[], Any]) -> Any:
        """Return the copy of one side's rows, which are fetched only once."""
        if side not in self._rows:
            self._rows[side] = deep_copy(fetch_rows())
        return self._rows[side]


class GroupFit:
    """A shortcut at work on the nodes of a group. It yields their fits one at a time, as their cells come up.

    Attributes
    ----------
    waiting : list of str
        The keys of the nodes that it has yet to yield, the next one last.
    last_order : tuple
        The `order` of the member that it yielded last.
    data : Data
        The group's training rows. Only the shortcut may use their X, since it may write into it.
    generators : GeneratorState or None
        Where its latest real fit left the seeded global generators, if it drew from them.
    """

    def __init__(self, nodes: list[Node], data: Data, fits: Iterable[SharedFit | None], is_seeded: bool) -> None:
        self.waiting = [node.key for node in reversed(nodes)]
        self.data = data
        self.scored_rows = ScoredRows()
        self.last_order: tuple[Any, ...] = ()
        self.generators: GeneratorState | None = None
        self._fits = iter(fits)
        self._is_seeded = is_seeded
        self._real_fit_seconds = 0.0
        self._real_fit_size = 0

    def is_next(self, node: Node) -> bool:
        """Tell whether the next fit that the shortcut yields is this node's."""
        return self.waiting[-1] == node.key

    def advance(self, group: GroupPlace) -> tuple[SharedFit | None, float]:
        """Return the next node's fit, and an estimate of the seconds that it would have taken alone."""
        self.waiting.pop()
        self.last_order = group.order
        before = GeneratorState.now() if self._is_seeded else None
        start = time.perf_counter()
        shared = next(self._fits)
        seconds = time.perf_counter() - start

        if shared is None or shared.fitted:
            self._real_fit_seconds = seconds
            self._real_fit_size = group.size
            has_drawn = before is not None and before.has_moved()
            self.generators = GeneratorState.now() if has_drawn else None
        else:
            # This node came from the latest real fit, so that fit's time counts, in proportion to the sizes.
            size_ratio = group.size / self._real_fit_size if self._real_fit_size else 1
            seconds += self._real_fit_seconds * size_ratio

        if shared is not None and shared.seconds is not None:
            return shared, shared.seconds
        return shared, seconds


class MemberFit(NamedTuple):
    """What a shortcut has yielded for one member, and an estimate of the seconds that a plain fit would have taken."""

    group_fit: GroupFit
    shared: SharedFit
    seconds: float


class Groups:
    """The groups of one unit.

    When the first member of a group comes up, its shortcut is started on all the members that are still to come. Each
    later member takes the next fit from it. A member that comes out of turn starts the shortcut afresh.

    Attributes
    ----------
    notes : list of str
        Failures of plugins, for the driver to log.
    """

    def __init__(self, unit: Unit, builder: PartBuilder, shortcuts: Shortcuts) -> None:
        self._builder = builder
        self._shortcuts = shortcuts
        self._members_to_come = _members_by_group(unit) if unit.shortcuts else {}
        self._running: dict[str, GroupFit] = {}
        self.notes: list[str] = []

    def fit(
        self, node: Node, training_rows: Callable[[], Data], rows_to_score: Callable[[], Any], is_model: bool = True
    ) -> MemberFit | None:
        """Return a node's share of its group's work, or None if it is to be fitted plainly.

        The rows are fetched only if the shortcut has to be started. `is_model` is False for a part before the model.
        """
        group = node.group
        if group is None:
            return None
        members = self._members_to_come.get(group.key, {})
        if node.key not in members:
            return None
        del members[node.key]

        group_fit = self._running.pop(group.key, None)
        if group_fit is None or not group_fit.is_next(node):
            nodes = [node, *members.values()]
            group_fit = self._start(group, nodes, training_rows, rows_to_score, is_model)
        if group_fit is None:
            self.dissolve(node)
            return None

        shared, seconds = group_fit.advance(group)
        if group_fit.waiting:
            self._running[group.key] = group_fit
        if shared is None:
            return None
        return MemberFit(group_fit, shared, seconds)

    def _start(
        self,
        group: GroupPlace,
        nodes: list[Node],
        training_rows: Callable[[], Data],
        rows_to_score: Callable[[], Any],
        is_model: bool,
    ) -> GroupFit | None:
        """Start a shortcut on some nodes, after any check it needs. Return None if it won't pay or isn't trusted."""
        shortcuts = self._shortcuts
        if not shortcuts.may_gain(nodes):
            return None

        data = training_rows()
        # Weights aren't for the parts before the model.
        fit_data = data if is_model else replace(data, weights=None)
        if shortcuts.needs_check(group):
            self.notes += shortcuts.check(group, nodes, self._builder, fit_data, rows_to_score)
        if not shortcuts.is_trusted(group):
            return None

        estimators = self._builder.build_group(nodes)
        params = fit_parameters(estimators, fit_data, nodes[0].path)
        shortcut = shortcuts.own_copy(group)
        fits = shortcut.fit(estimators, data.X, deep_copy(data.y), **params)
        return GroupFit(nodes, data, fits, shortcuts.is_seeded)

    def skip(self, node: Node) -> None:
        """Leave out a node that needs no fit after all.

        A running shortcut passes over the node if that costs no real fit. Otherwise the shortcut is dropped, and the
        next member starts it afresh.
        """
        group = node.group
        if group is None:
            return
        members = self._members_to_come.get(group.key, {})
        members.pop(node.key, None)

        group_fit = self._running.pop(group.key, None)
        if group_fit is None or not group_fit.is_next(node):
            return
        is_free = group_fit.last_order == group.order
        is_last_member = len(group_fit.waiting) == 1
        if is_last_member or not is_free:
            return
        try:
            group_fit.advance(group)
        except Exception:  # A plugin may raise anything. The next member then starts it afresh.
            logger.debug("The %s failed to pass over a candidate.", group.name, exc_info=True)
        else:
            self._running[group.key] = group_fit

    def shortcut_or_plain(self, node: Node, by_shortcut: Callable[[], T | None], plainly: Callable[[], T]) -> T:
        """Return the result of `by_shortcut`, or that of `plainly` if the first returns None or raises.

        An error is the shortcut's fault only if `plainly` then works.
        """
        if node.group is None:
            return plainly()
        try:
            result = by_shortcut()
        except Exception as error:  # A plugin may raise anything, and `give_up` reports it.
            shortcut_error = error
        else:
            return plainly() if result is None else result

        # This is outside the handler, so that the estimator's own error isn't chained to the shortcut's.
        result = plainly()
        self.give_up(node, shortcut_error)
        return result

    def dissolve(self, node: Node) -> None:
        """Have the rest of a node's group fitted plainly."""
        if node.group:
            self._members_to_come.pop(node.group.key, None)
            self._running.pop(node.group.key, None)

    def give_up(self, node: Node, error: BaseException) -> None:
        """Stop using a node's shortcut on its group, since it failed where the estimator itself didn't."""
        self.dissolve(node)
        if node.group:
            self.notes.append(fault_note(node.group.name, error))


def _members_by_group(unit: Unit) -> dict[str, dict[str, Node]]:
    """Return, by the key of each group, its nodes by their own keys, in the order in which they come up."""
    members_by_group: dict[str, dict[str, Node]] = {}
    for graph in unit.graphs:
        for node in graph.nodes:
            if node.group:
                members = members_by_group.setdefault(node.group.key, {})
                members.setdefault(node.key, node)
    return members_by_group
