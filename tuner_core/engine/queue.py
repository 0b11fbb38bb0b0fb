"""The cells of one round that are still to run, in units that share work. Nothing here fits or reads a clock.

A *bundle* is the trials that share their first fit, such as a pipeline's first step, and a unit is a bundle on one
split. A *group* is the models within a bundle that a shortcut fits together. Cutting a unit in two keeps more workers
busy, but both halves must then do the work that they shared.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence

from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.order import bundles, cheapest_cut
from tuner_core.worker.task import Unit

_Entry = tuple[tuple[int, ...], Unit]  # A unit's priority, of which the lowest goes first, and the unit.


class UnitQueue:
    """Orders a round's units, and cuts them up when there are too few for the workers.

    It makes units only as they are needed, so that a huge round starts at once. As a bool, it tells whether any
    units are left.

    Parameters
    ----------
    is_wanted : callable
        Takes a trial's number and a split, and tells whether that cell still lacks an outcome.

    Attributes
    ----------
    cells_left : int
        The cells that haven't been taken, or were given back.
    """

    def __init__(
        self, graphs: Sequence[TrialGraph], splits: Sequence[int], is_wanted: Callable[[int, int], bool]
    ) -> None:
        self._is_wanted = is_wanted
        self._not_yet_queued = _all_units(graphs, splits)
        self._heap: list[_Entry] = []
        self._has_spread = False

        self.cells_left = 0
        for graph in graphs:
            for split in splits:
                if is_wanted(graph.number, split):
                    self.cells_left += 1

    def __bool__(self) -> bool:
        self._queue_new_units(count=1)
        return bool(self._heap)

    @property
    def has_unfinished_unit(self) -> bool:
        """Whether the queue holds a unit that was given back with only some of its cells done."""
        return any(unit.n_done for _, unit in self._heap)

    def take(self, n_cells: int, n_workers: int) -> tuple[Unit, ...]:
        """Return the units of the next task: as many as hold up to `n_cells` cells, and at least one.

        Units are first cut up, if that is needed for each of `n_workers` workers to get one.
        """
        self._cut_into(n_workers)
        units: list[Unit] = []
        room = n_cells
        while self and room > 0:
            _, unit = self._heap[0]
            size = len(unit.graphs)
            if units and size > room:
                break
            heapq.heappop(self._heap)
            units.append(unit)
            room -= size
            self.cells_left -= size
        return tuple(units)

    def spread_last_units(self, n_workers: int) -> None:
        """If fewer units are left than workers, cut up those that are one group, so that the workers finish together.

        This is done only once in a round.
        """
        if self._has_spread or n_workers <= 1:
            return
        self._queue_new_units(n_workers)
        self._has_spread = len(self._heap) < n_workers
        self._cut_into(n_workers, only_groups=True)

    def give_back(self, units: Sequence[Unit]) -> None:
        """Queue the cells of these units that got no outcome."""
        for unit in units:
            wanted = self._wanted_graphs(unit)
            if wanted:
                n_done = unit.n_done + len(unit.graphs) - len(wanted)
                self._push(unit._replace(n_done=n_done, graphs=wanted))
                self.cells_left += len(wanted)

    def _push(self, unit: Unit) -> None:
        # A bundle runs on all its folds before the next, and the fold that is furthest behind goes first.
        priority = (unit.bundle, unit.n_done, unit.split, unit.graphs[0].number)
        heapq.heappush(self._heap, (priority, unit))

    def _wanted_graphs(self, unit: Unit) -> tuple[TrialGraph, ...]:
        wanted = [graph for graph in unit.graphs if self._is_wanted(graph.number, unit.split)]
        return tuple(wanted)

    def _queue_new_units(self, count: int) -> None:
        """Fill the heap until it holds `count` units that haven't been begun, or there are no more.

        Units that are partly done don't count: they would otherwise run ahead of the folds that aren't queued yet.
        """
        n_queued = sum(1 for _, unit in self._heap if unit.n_done == 0)
        while n_queued < count:
            unit = next(self._not_yet_queued, None)
            if unit is None:
                return
            wanted = self._wanted_graphs(unit)
            if wanted:
                self._push(unit._replace(graphs=wanted))
                n_queued += 1

    def _cut_into(self, count: int, only_groups: bool = False) -> None:
        """Cut units in two until there are `count`, or none can be cut."""
        self._queue_new_units(count)
        while len(self._heap) < count:
            if not self._cut_largest(only_groups):
                return

    def _cut_largest(self, only_groups: bool) -> bool:
        """Cut in two the largest unit that holds several fits, and tell whether there was one."""
        for entry in sorted(self._heap, key=_n_cells, reverse=True):
            _, unit = entry
            if only_groups and not _is_one_group(unit):
                continue
            cut = cheapest_cut(unit.graphs)
            if not cut:
                continue

            self._heap.remove(entry)
            heapq.heapify(self._heap)
            self._push(unit._replace(graphs=unit.graphs[:cut]))
            self._push(unit._replace(graphs=unit.graphs[cut:]))
            return True
        return False


def _all_units(graphs: Sequence[TrialGraph], splits: Sequence[int]) -> Iterator[Unit]:
    for index, bundle in enumerate(bundles(graphs)):
        for split in splits:
            yield Unit(bundle=index, n_done=0, split=split, graphs=bundle)


def _n_cells(entry: _Entry) -> int:
    _, unit = entry
    return len(unit.graphs)


def _is_one_group(unit: Unit) -> bool:
    """Tell whether a unit's trials differ only within groups. They are in order, so the first and the last tell."""
    # A graph has a key for each node, and the nodes of one group have the same key.
    return unit.graphs[0].keys == unit.graphs[-1].keys
