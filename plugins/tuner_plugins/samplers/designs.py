"""Samplers that lay their points out without looking at scores."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import qmc

from tuner_core import Params, Space, Trial
from tuner_plugins.arguments import whole

_MOST_WALKED = 1_000_000  # points of a grid that are counted one by one
_REJECTIONS = 20_000  # in a row, after which a rule is taken to leave nothing
_MISSES = 300  # repeats in a row after which chance has run out of new points


class Grid:
    """Every combination, in the order of scikit-learn's `ParameterGrid`.

    Parameters
    ----------
    points : int, optional
        The values to take of a continuous range: 5, or fewer of each in a narrowed space with many.
    """

    def __init__(self, points: int | None = None) -> None:
        self.points = None if points is None else whole("points", points)

    def count(self, space: Space) -> int:
        """Return the size of the grid."""
        size = sum(math.prod(map(len, axes.values())) for axes in self._axes(space))
        return sum(map(space.allows, self.walk(space))) if space.where and size <= _MOST_WALKED else size

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterator[Params]:
        """Yield the next `n` points. To be exhaustive, it includes those dropped earlier, and other searches'."""
        done = [trial for trial in history if trial.status != "dropped" and trial.number >= 0]
        return untried(self.walk(space), space, n, done)

    def walk(self, space: Space) -> Iterator[Params]:
        """Yield every point."""
        for axes in self._axes(space):
            for values in _product(list(axes.values())):
                yield dict(zip(axes, values, strict=True))

    def _axes(self, space: Space) -> Iterator[dict[str, Sequence[Any]]]:
        points = self.points or space.resolution or 5
        for alternative in space.alternatives:
            ordered = sorted(alternative.items())
            yield {name: one.spread(points) if space.resolution else one.grid(points) for name, one in ordered}


def _product(axes: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """Do what `itertools.product` does, which would first copy a range of a billion."""
    if all(len(axis) < 10_000 for axis in axes):
        return itertools.product(*axes)
    return ((value, *rest) for value in axes[0] for rest in _product(axes[1:]))


class Random:
    """Independent draws without repeats. Each alternative is equally likely."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterator[Params]:
        """Yield `n` new points."""
        return fill((), space, n, history, rng)


class LatinHypercube:
    """One point in each of `n` equal strata of every dimension."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterator[Params]:
        """Yield `n` new points."""
        return fill(qmc.LatinHypercube(space.n_dims, rng=rng).random(n), space, n, history, rng)


class Sobol:
    """A scrambled Sobol sequence, which is most even when `n` is a power of two."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterator[Params]:
        """Yield `n` new points."""
        return fill(qmc.Sobol(space.n_dims, rng=rng).random_base2((n - 1).bit_length())[:n], space, n, history, rng)


def untried(candidates: Iterable[Params], space: Space, n: int, history: Sequence[Trial]) -> Iterator[Params]:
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


def fill(
    points: Iterable[Any], space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator
) -> Iterator[Params]:
    """Yield `n` new candidates: those at `points`, and random ones in place of any repeats."""
    return untried(itertools.chain(map(space.decode, points), _draws(space, rng)), space, n, history)


def _draws(space: Space, rng: np.random.Generator) -> Iterator[Params]:
    seen: set[str] = set()
    misses = rejections = 0
    while misses < _MISSES and rejections < _REJECTIONS:
        params = space.decode(rng.random(space.n_dims))
        rejections = 0 if space.allows(params) else rejections + 1
        key = space.key(params)
        misses = misses + 1 if key in seen else 0
        seen.add(key)
        yield params
    # The last few points are too unlikely to wait for. But a large space that a rule has emptied isn't walked.
    if space.size < math.inf and (space.is_counted or not rejections):
        yield from Grid().walk(Space(space.alternatives))
