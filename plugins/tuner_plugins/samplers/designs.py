"""Samplers that lay their points out without looking at scores.

A space that is a list of dicts has an *alternative* for each dict. Its `where` is the user's rule for which candidates
are allowed. A *narrowed* space is the neighbourhood of one candidate. It has a `resolution`: the number of values that
a grid should take of each range.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import qmc

from tuner_core import Params, Space, Trial
from tuner_plugins.arguments import check_whole

_MOST_WALKED = 1_000_000  # A grid with more points than this isn't walked to count those that `where` allows.
_LONG_AXIS = 10_000  # An axis of a grid with this many values isn't copied.
_MOST_REJECTIONS = 20_000  # After this many rejected draws in a row, `where` is taken to leave nothing.
_MOST_REPEATS = 300  # After this many repeated draws in a row, chance is taken to have run out of new points.


class Grid:
    """Every combination, in the order of scikit-learn's `ParameterGrid`.

    Parameters
    ----------
    points : int, optional
        How many values to take of a continuous range. The default is 5, or fewer in a narrowed space with many ranges.
    """

    def __init__(self, points: int | None = None) -> None:
        self.points = None if points is None else check_whole("points", points)

    def count(self, space: Space) -> int:
        """Return the size of the grid."""
        size = 0
        for axes in self._axes(space):
            size += math.prod(len(values) for values in axes.values())
        if space.where and size <= _MOST_WALKED:
            return sum(space.allows(params) for params in self.walk(space))
        return size

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterator[Params]:
        """Yield the next `n` points."""
        # A grid is exhaustive, so it proposes a point again if its trial was dropped, or belongs to another search.
        # The trials of other searches have negative numbers.
        done = [trial for trial in history if trial.status != "dropped" and trial.number >= 0]
        return _untried(self.walk(space), space, n, done)

    def walk(self, space: Space) -> Iterator[Params]:
        """Yield every point."""
        for axes in self._axes(space):
            for values in _product(list(axes.values())):
                yield dict(zip(axes, values, strict=True))

    def _axes(self, space: Space) -> Iterator[dict[str, Sequence[Any]]]:
        """Yield for each alternative of the space the values that its parameters take, in the order of their names."""
        n_points = self.points or space.resolution or 5
        for alternative in space.alternatives:
            axes: dict[str, Sequence[Any]] = {}
            for name, dimension in sorted(alternative.items()):
                if space.resolution:  # In a narrowed space, even a range of whole numbers gives only a few values.
                    axes[name] = dimension.spread(n_points)
                else:
                    axes[name] = dimension.grid(n_points)
            yield axes


def _product(axes: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """Yield what `itertools.product` does, which would first copy every axis, even a range of a billion."""
    if all(len(axis) < _LONG_AXIS for axis in axes):
        yield from itertools.product(*axes)
        return
    for value in axes[0]:
        for rest in _product(axes[1:]):
            yield value, *rest


class Random:
    """Independent draws without repeats. Each alternative is equally likely."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterator[Params]:
        """Yield `n` new points."""
        return new_candidates((), space, n, history, rng)


class LatinHypercube:
    """One point in each of `n` equal strata of every dimension."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterator[Params]:
        """Yield `n` new points."""
        points = qmc.LatinHypercube(space.n_dims, rng=rng).random(n)
        return new_candidates(points, space, n, history, rng)


class Sobol:
    """A scrambled Sobol sequence, which is most even when `n` is a power of two."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterator[Params]:
        """Yield `n` new points."""
        # SciPy warns unless the number of points is a power of two, so the next such number is drawn.
        exponent = (n - 1).bit_length()
        points = qmc.Sobol(space.n_dims, rng=rng).random_base2(exponent)
        return new_candidates(points[:n], space, n, history, rng)


def new_candidates(
    points: Iterable[Any], space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator
) -> Iterator[Params]:
    """Yield `n` new candidates: those at some points of the unit cube, and random ones if too few of those are new."""
    at_points = map(space.decode, points)
    candidates = itertools.chain(at_points, _random_draws(space, rng))
    return _untried(candidates, space, n, history)


def _untried(candidates: Iterable[Params], space: Space, n: int, history: Sequence[Trial]) -> Iterator[Params]:
    """Yield the first `n` candidates that are allowed, and neither in the history nor repeats."""
    seen = {trial.key for trial in history}
    for params in candidates:
        key = space.key(params)
        if key not in seen and space.allows(params):
            seen.add(key)
            yield params
            n -= 1
            if n <= 0:
                return


def _random_draws(space: Space, rng: np.random.Generator) -> Iterator[Params]:
    """Yield random candidates, with repeats and rejected ones among them, for as long as new ones can be expected."""
    seen: set[str] = set()
    n_repeats = 0
    n_rejections = 0
    while n_repeats < _MOST_REPEATS and n_rejections < _MOST_REJECTIONS:
        params = space.decode(rng.random(space.n_dims))
        if space.allows(params):
            n_rejections = 0
        else:
            n_rejections += 1

        key = space.key(params)
        if key in seen:
            n_repeats += 1
        else:
            n_repeats = 0
        seen.add(key)
        yield params

    # The last few points are too unlikely to wait for, so a finite space is gone through point by point. That would
    # take too long in a space that was too large to count, if `where` seems to reject all of it.
    is_large_and_rejected = not space.is_counted and n_rejections > 0
    if space.size < math.inf and not is_large_and_rejected:
        without_resolution = Space(space.alternatives)
        yield from Grid().walk(without_resolution)
