"""The cells of one round that are still to run, in units that share work. Nothing here fits or reads a clock."""

import heapq
from collections.abc import Callable, Sequence

from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.order import bundles, cheapest_cut
from tuner_core.worker.task import Unit


class UnitQueue:
    """Makes units as they are taken, so that a huge round starts at once.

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
        self._unseen = (
            Unit(index, 0, split, bundle) for index, bundle in enumerate(bundles(graphs)) for split in splits
        )
        self._heap: list[tuple[tuple[int, ...], Unit]] = []
        self._has_spread = False
        self.cells_left = sum(is_wanted(graph.number, split) for graph in graphs for split in splits)

    def __bool__(self) -> bool:
        self._look_ahead(1)
        return bool(self._heap)

    @property
    def resumes_a_unit(self) -> bool:
        """Whether a unit that was given back part done is waiting."""
        return any(unit.n_done for _, unit in self._heap)

    def take(self, cells: int, idle: int) -> tuple[Unit, ...]:
        """Return the next units, with about `cells` cells. A unit is cut up if some of `idle` workers would starve."""
        self._cut_into(idle)
        units: list[Unit] = []
        while self and cells > 0 and not (units and len(self._heap[0][1].graphs) > cells):
            units.append(heapq.heappop(self._heap)[1])
            cells -= len(units[-1].graphs)
            self.cells_left -= len(units[-1].graphs)
        return tuple(units)

    def spread_last_units(self, n_workers: int) -> None:
        """Once fewer units are left than workers, divide their groups so that all finish together. Only once."""
        if not self._has_spread and n_workers > 1:
            self._look_ahead(n_workers)
            self._has_spread = len(self._heap) < n_workers
            self._cut_into(n_workers, only_groups=True)

    def give_back(self, units: Sequence[Unit]) -> None:
        """Queue the cells of these units that got no outcome."""
        for unit in units:
            if left := self._left(unit):
                self._push(unit._replace(n_done=unit.n_done + len(unit.graphs) - len(left), graphs=left))
                self.cells_left += len(left)

    def _push(self, unit: Unit) -> None:
        """Queue a unit: a bundle on all its folds before the next, and first the fold that is furthest behind."""
        heapq.heappush(self._heap, ((unit.bundle, unit.n_done, unit.split, unit.graphs[0].number), unit))

    def _left(self, unit: Unit) -> tuple[TrialGraph, ...]:
        return tuple([one for one in unit.graphs if self._is_wanted(one.number, unit.split)])

    def _look_ahead(self, count: int) -> None:
        """Queue at least `count` units that haven't been begun, so that none is overtaken by one given back."""
        missing = count - sum(unit.n_done == 0 for _, unit in self._heap)
        while missing > 0 and (unit := next(self._unseen, None)):
            if left := self._left(unit):
                self._push(unit._replace(graphs=left))
                missing -= 1

    def _cut_into(self, count: int, only_groups: bool = False) -> None:
        self._look_ahead(count)
        while len(self._heap) < count and self._cut_largest(only_groups):
            pass

    def _cut_largest(self, only_groups: bool) -> bool:
        """Cut in two the largest unit that holds several fits."""
        for entry in sorted(self._heap, key=lambda entry: -len(entry[1].graphs)):
            unit = entry[1]
            if (not only_groups or unit.graphs[0].keys == unit.graphs[-1].keys) and (at := cheapest_cut(unit.graphs)):
                self._heap.remove(entry)
                heapq.heapify(self._heap)
                self._push(unit._replace(graphs=unit.graphs[:at]))
                self._push(unit._replace(graphs=unit.graphs[at:]))
                return True
        return False
