"""Group the cells of a round into tasks that share work. Nothing here fits or reads a clock."""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from tuner_core.records import Trial
from tuner_core.sharing.steps import Step
from tuner_core.space.space import Params, Space
from tuner_core.worker.job import Work

_FREE_SHARES = (0.8, 0.64, 0.5, 0.38, 0.28, 0.2, 0.13)  # of the proposed value, along a shortcut's axis


class Candidate(NamedTuple):
    """A trial, as a path down the tree of shared work.

    Attributes
    ----------
    keys : tuple of str
        One per step. Candidates with equal first keys share those steps; with all keys equal, they share one fit.
    value : int
        Its value along a shortcut's axis, which its last key leaves out. Zero if there is none.
    """

    number: int
    params: Params
    keys: tuple[str, ...]
    value: int = 0


class Unit(NamedTuple):
    """Candidates that share a first step, in depth-first order, on one split.

    Units run in the order of their first three fields: a group on all its folds before the next group,
    and within a group, the fold that is furthest behind.
    """

    group: int
    progress: int
    split: int
    candidates: tuple[Candidate, ...]


class Task(NamedTuple):
    """Units for one worker to run in order."""

    id: int
    fraction: float
    units: tuple[Unit, ...]

    def cells(self) -> Iterator[tuple[int, int]]:
        """Yield each cell's trial number and split, in the order in which they run."""
        return ((candidate.number, unit.split) for unit in self.units for candidate in unit.candidates)


class Sharing:
    """Finds what candidates have in common."""

    def __init__(self, work: Work, space: Space) -> None:
        self._work, self._space = work, space
        self._axes: dict[int, tuple[Any, str | None]] = {}  # holds each template, so that its id isn't reused
        self._magnitudes: dict[int, int] = {}

    def candidate(self, trial: Trial) -> Candidate:
        """Return a trial's path."""
        if not self._work.share:
            return Candidate(trial.number, trial.params, (trial.key,))
        *prefix, last = self._work.steps(trial.params)
        axis = self._axis(last)
        if not axis or not _is_size(last.params.get(axis)):
            return Candidate(trial.number, trial.params, (*map(self._key, prefix), trial.key))
        others = last._replace(params={name: value for name, value in last.params.items() if name != axis})
        value, keys = int(last.params[axis]), [*map(self._key, (*prefix, others))]
        if self._work.time_budget:  # a huge value mustn't use up the time before the small ones have a score
            keys[-1] += f"~{self._magnitudes.setdefault(trial.family, value.bit_length() // 3)}"
        return Candidate(trial.number, trial.params, tuple(keys), value)

    def free_with(self, params: Params, space: Space) -> list[Params]:
        """Return the candidates with smaller values along a shortcut's axis that the fit of `params` answers for."""
        last = self._work.steps(params)[-1]
        axis = self._axis(last)
        if not axis or not _is_size(last.params.get(axis)):
            return []
        if not self._work.shortcut(last, last.build(None)):
            return []
        name = last.path + axis
        dimension = space.alternatives[space.alternative_of(params) or 0][name]
        grid = dimension.grid(50)
        values = grid if isinstance(grid, range) and grid.step > 0 else sorted(filter(_is_size, grid))
        places = {bisect.bisect_left(values, share * params[name]) for share in _FREE_SHARES}
        smaller = [values[place] for place in sorted(places, reverse=True) if place < len(values)]
        return [{**params, name: value} for value in smaller if value < params[name]]

    def _key(self, step: Step) -> str:
        return (
            f"{step.path}{self._space.name_of(step.estimator) if step.swapped else ''}:{self._space.key(step.params)}"
        )

    def _axis(self, step: Step) -> str | None:
        if id(step.estimator) not in self._axes:
            found = self._work.shortcut(step, step.estimator)
            self._axes[id(step.estimator)] = step.estimator, found[1] if found else None
        return self._axes[id(step.estimator)][1]


def _is_size(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


class Plan:
    """The cells of one round that are still to run. Units are made as they are taken."""

    def __init__(self, candidates: Sequence[Candidate], splits: Sequence[int], wanted: Callable[[int, int], bool]):
        self._wanted = wanted
        self._unseen = (
            Unit(index, 0, split, group) for index, group in enumerate(_groups(candidates)) for split in splits
        )
        self._queue: list[Unit] = []
        self.cells_left = sum(wanted(candidate.number, split) for candidate in candidates for split in splits)

    def __bool__(self) -> bool:
        self._look_ahead(1)
        return bool(self._queue)

    @property
    def resumes_a_group(self) -> bool:
        """Whether a group that was given back part done is waiting."""
        return any(unit.progress for unit in self._queue)

    def take(self, cells: int, idle: int) -> tuple[Unit, ...]:
        """Return the next units, with about `cells` cells. A group is split if some of `idle` workers would starve."""
        self._look_ahead(idle)
        while len(self._queue) < idle and self._split_largest():
            pass
        units: list[Unit] = []
        while self and cells > 0 and not (units and len(self._queue[0].candidates) > cells):
            units.append(heapq.heappop(self._queue))
            cells -= len(units[-1].candidates)
            self.cells_left -= len(units[-1].candidates)
        return tuple(units)

    def give_back(self, units: Sequence[Unit]) -> None:
        """Queue the cells of these units that got no outcome."""
        for unit in units:
            if left := self._left(unit):
                progress = unit.progress + len(unit.candidates) - len(left)
                heapq.heappush(self._queue, unit._replace(progress=progress, candidates=left))
                self.cells_left += len(left)

    def _left(self, unit: Unit) -> tuple[Candidate, ...]:
        return tuple(one for one in unit.candidates if self._wanted(one.number, unit.split))

    def _look_ahead(self, count: int) -> None:
        """Queue at least `count` units that haven't been begun, so that none is overtaken by one given back."""
        while sum(unit.progress == 0 for unit in self._queue) < count and (unit := next(self._unseen, None)):
            if left := self._left(unit):
                heapq.heappush(self._queue, unit._replace(candidates=left))

    def _split_largest(self) -> bool:
        """Cut the largest unit that holds several fits, where that repeats the least work."""
        for unit in sorted(self._queue, key=lambda unit: -len(unit.candidates)):
            line = unit.candidates
            cuts = [
                (_common(before.keys, after.keys), abs(2 * at - len(line)), at)
                for at, (before, after) in enumerate(itertools.pairwise(line), 1)
                if before.keys != after.keys
            ]
            if cuts:
                at = min(cuts)[2]
                self._queue.remove(unit)
                self._queue += [unit._replace(candidates=line[:at]), unit._replace(candidates=line[at:])]
                heapq.heapify(self._queue)
                return True
        return False


def _groups(candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, ...]]:
    """Yield the candidates that share a first step, depth first, with a shortcut's largest value first."""
    roots: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        roots.setdefault(candidate.keys[0], []).append(candidate)
    for group in roots.values():
        first_seen: dict[tuple[str, ...], int] = {}
        places = {
            one.number: [first_seen.setdefault(one.keys[: end + 1], len(first_seen)) for end in range(len(one.keys))]
            for one in group
        }
        yield tuple(sorted(group, key=lambda one: (places[one.number], -one.value)))


def _common(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
