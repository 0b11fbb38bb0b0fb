"""The recommended plan's sampler."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core import Dimension, Int, Params, Space, Trial, compare_trials
from tuner_plugins.batches import LAST_BATCH, next_size
from tuner_plugins.samplers.bayes import Bayes
from tuner_plugins.samplers.designs import LatinHypercube

_SHARE_OF_NEXT = 0.5  # an alternative gets this share of the trials of the one ahead of it, for as many parameters


class Frugal(Bayes):
    """`Bayes`, but a little bolder, with a shorter start, free values and a budget that follows the dimensions.

    Alternatives, such as several models, are each searched on their own. The better ones get more of each batch.
    """

    free_values = True
    _daring = 1.3
    _extra_start = 4  # its few batches are wide, and so explore for themselves

    def count(self, space: Space) -> int:
        """Return the default number of candidates."""
        parts = space.split()
        wanted = max(20 + 2 * max(map(_n_varied, parts)), sum(map(_start, parts)) + 3 * LAST_BATCH)
        return int(min(wanted, 60, space.size))

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch."""
        space = _by_ratios(space)
        if len(space.alternatives) == 1:
            return super().propose(space, n, history, rng)
        return self._among_alternatives(space, n, history, rng)

    def _among_alternatives(
        self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Params]:
        parts, whole = space.split(), compare_trials(history)
        homes = np.array([space.alternative_of(trial.params) for trial in whole.trials])
        places = [np.flatnonzero(homes == index) for index in range(len(parts))]
        evidence = [whole.take(rows) for rows in places]
        tried = np.array([len(rows) for rows in places])
        room = np.array([_room(one, history) for one in parts])
        starts = np.array([self.n_initial or _start(one) for one in parts])
        missing = np.minimum(starts - tried, room).clip(min=0)
        if missing.any():
            counts = _deal(min(n, int(missing.sum())), starts, tried, missing)
        else:
            bests = np.array([one.scores.max(initial=-np.inf) for one in evidence])
            ahead = (bests[None] > bests[:, None]).sum(axis=1)
            size = next_size(n, history, min(int(starts.sum()), len(whole.trials)), 0, self.batch_size)
            counts = _deal(size, starts * _SHARE_OF_NEXT**ahead, tried, room)
        for part, own, count in zip(parts, evidence, counts, strict=True):
            if count and (missing.any() or not np.ptp(own.scores)):
                yield from LatinHypercube().propose(part, count, history, rng)
            elif count:
                yield from self._by_improvement(part, count, n <= LAST_BATCH, own, history, rng)


def _by_ratios(space: Space) -> Space:
    """Return the same candidates, with counts that start near one on a log scale.

    From 1 to 2 rows in a leaf is a larger step than from 30 to 40. Small counts are often the cheaper fits, too.
    """

    def scaled(one: Dimension) -> Dimension:
        if isinstance(one, Int) and 1 <= one.low <= 3 and one.high >= 10 * one.low:
            return Int(one.low, one.high, log=True)
        return one

    return space.like([{name: scaled(one) for name, one in alternative.items()} for alternative in space.alternatives])


def _n_varied(space: Space) -> int:
    return sum(dimension.size > 1 for dimension in space.dimensions.values())


def _start(space: Space) -> int:
    """Return the candidates that an alternative gets before it is judged."""
    return int(min(_n_varied(space) + 2, space.size))


def _room(space: Space, history: Sequence[Trial]) -> float:
    """Return how many of an alternative's candidates are left."""
    return math.inf if space.size == math.inf else space.size - sum(trial.params in space for trial in history)


def _deal(count: int, weights: NDArray[Any], held: NDArray[Any], room: NDArray[Any]) -> list[int]:
    """Hand out candidates one by one, each to the alternative that is furthest below its weight."""
    given = np.zeros(len(weights), int)
    for _ in range(int(min(count, room.sum()))):
        claims = np.where(held + given, weights / (held + given + 0.5), np.inf)
        given[np.where(given < room, claims, -1).argmax()] += 1
    return [int(one) for one in given]
