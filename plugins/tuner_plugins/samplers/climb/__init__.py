"""The recommended plan's samplers for large data, where each fit counts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from tuner_core import ModelFacts, Params, Space, Trial
from tuner_plugins.samplers.climb.hill import Hill, Point, nearest_first
from tuner_plugins.samplers.designs import LatinHypercube

_CLIMBING_MODELS = 3
_STARTS = 2  # for each model
_STEPS_PER_AXIS = 4  # at most, on average
_WIDTH = 6  # of a batch of random settings
_RATE_DROP = 4  # by which the last fit lowers the learning rate, where the rounds aren't known
_ENOUGH_ROUNDS = 450  # where they are, it aims at this many...
_LEAST_DROP, _MOST_DROP = 3, 6  # ...within these factors
_SPARE_ROUNDS = 1.1
_LEAST_LAST_GAIN = 5e-4  # The last fit becomes the model, so its curve is followed further.
_ENSEMBLE_MEMBERS = 3


class Climb:
    """Starts from each model's own setting, and moves one parameter at a time for as long as that pays.

    Parameters
    ----------
    models : list of ModelFacts
        One for each alternative of the space.
    has_patience : bool
        Whether it ends when no step is worth a fit. If not, it spends the rest of the budget on random moves.
    """

    def __init__(self, models: Sequence[ModelFacts], has_patience: bool) -> None:
        self.models = models
        self.has_patience = has_patience

    def count(self, space: Space) -> int:
        """Return the most candidates that it tries by default."""
        n_axes = sorted(len(hill.axes) for hill in _hills(space, self.models, ()))
        return _STARTS * len(n_axes) + _WIDTH + _STEPS_PER_AXIS * sum(n_axes[-_CLIMBING_MODELS:])

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return the starts, or else the next moves of the best models."""
        hills = _hills(space, self.models, history)
        if starts := _in_turn([hill.starts() for hill in hills if not hill.points], n):
            return starts

        climbing = _leading(hills)
        sources = [hill.moves() for hill in climbing]
        for hill in hills:
            # A model whose start has failed, or wasn't allowed, gets a few draws from anywhere.
            if not hill.has_a_leader and (len(hill.points) <= _STARTS or not climbing):
                draws = LatinHypercube().propose(hill.space, _WIDTH, history, rng)
                sources.append(map(hill.for_search, draws))
        batch = _in_turn(sources, n)
        if batch or self.has_patience:
            return batch
        return _in_turn([hill.random_moves(rng) for hill in climbing], min(n, _WIDTH))


class LowRate:
    """Tries the best setting of a booster again, at a lower learning rate and so with more rounds.

    Parameters
    ----------
    models : list of ModelFacts
        One for each alternative of the space.
    is_for_ensemble : bool
        Whether to try several unlike settings, of the best models in turn.
    """

    def __init__(self, models: Sequence[ModelFacts], is_for_ensemble: bool) -> None:
        self.models = models
        self.is_for_ensemble = is_for_ensemble

    def count(self, space: Space) -> int:
        """Return the number of candidates."""
        if not any(hill.facts.rate for hill in _hills(space, self.models, ())):
            return 0
        return _ENSEMBLE_MEMBERS if self.is_for_ensemble else 1

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return them all as one batch."""
        sources = []
        for hill in _leading(_hills(space, self.models, history)):
            points = islice(_unlike_leaders(hill), self.count(space))
            sources.append([_slowed(hill, point.trial.params) for point in points])
        return _in_turn(sources, n)


def _slowed(hill: Hill, params: Params) -> Params | None:
    """Return a setting at a lower rate, or None if the space has no room for one."""
    rate, rounds, curve = hill.facts.rate, hill.facts.rounds, hill.facts.curve
    if rate is None:
        return None
    drop: float = _RATE_DROP
    if curve and rounds:
        # The rounds grow as the rate falls, and must stay within their range.
        wanted = min(max(_ENOUGH_ROUNDS / params[rounds], _LEAST_DROP), _MOST_DROP)
        drop = min(wanted, curve[1] / (_SPARE_ROUNDS * params[rounds]))
    lower = nearest_first(hill.dimensions[rate], params[rate] / drop)[0]
    proposal = hill.with_open_rounds(params | {rate: lower}) if lower < 0.8 * params[rate] else None
    if proposal and curve and rounds:
        proposal[rounds] = proposal[rounds]._replace(least_gain=_LEAST_LAST_GAIN)
    return proposal


def _unlike_leaders(hill: Hill) -> Iterator[Point]:
    """Yield the leader, and then of the better half always the point that lies furthest from those before."""
    better_half = hill.points[: len(hill.points) // 2 + 1]
    leader, *others = [point for point in better_half if point.trial.status != "failed"]
    chosen = [leader]

    def distance(point: Point) -> float:
        return min(math.dist(point.place.values(), other.place.values()) for other in chosen)

    yield leader
    while others:
        furthest = max(others, key=distance)
        others.remove(furthest)
        chosen.append(furthest)
        yield furthest


def _hills(space: Space, models: Sequence[ModelFacts], history: Sequence[Trial]) -> list[Hill]:
    return [Hill(part, facts, history) for part, facts in zip(space.split(), models, strict=True)]


def _leading(hills: Sequence[Hill]) -> list[Hill]:
    """Return the hills that are worth climbing, the best first."""
    scored = [hill for hill in hills if hill.has_a_leader]
    return sorted(scored, key=lambda hill: -hill.points[0].merit)[:_CLIMBING_MODELS]


def _in_turn(sources: Sequence[Iterable[Params | None]], n: int) -> list[Params]:
    """Return up to `n` candidates, one from each source in turn."""
    candidates = [filter(None, source) for source in sources]
    return list(islice(filter(None, chain.from_iterable(zip_longest(*candidates))), n))
