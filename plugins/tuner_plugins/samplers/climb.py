"""The recommended plan's samplers for large data, where each fit counts."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from numbers import Real as RealNumber
from typing import Any, NamedTuple

import numpy as np

from tuner_core import BestRounds, Dimension, ModelFacts, Params, Space, Trial, is_clear_gain
from tuner_plugins.samplers.designs import LatinHypercube

_SEARCH_RATE = 0.25  # boosters rank their other settings much as at a low rate, in far fewer rounds

_LOG_STEP = 0.25  # of a range that goes by ratios
_LINEAR_STEP = 0.4
_INSIDE = 0.3  # how far into its range a parameter starts whose own value lies beyond it
_TWO_WAY_AXES = 2  # the first parameters of a space, which matter most, are also moved away from the middle
_CLIMBING_MODELS = 3
_WIDTH = 6  # of a batch of random moves
_FREE_ROUNDS = 60
_PRICE_OF_DOUBLING = 0.012  # of the error, for each doubling of the rounds beyond those
_RATE_DROP = 4  # by which the last fit lowers the learning rate, where the rounds aren't known
_ENOUGH_ROUNDS = 450  # where they are, it aims at this many...
_LEAST_DROP, _MOST_DROP = 3, 6  # ...within these factors
_SPARE_ROUNDS = 1.1


class _Point(NamedTuple):
    """A trial with its place along each axis, and its standing on the first fold."""

    trial: Trial
    place: tuple[float, ...]
    standing: tuple[float, float]


class _Hill:
    """One alternative of the space, with the trials that lie in it.

    Attributes
    ----------
    axes : dict
        The dimensions to move along. A booster's rounds and learning rate aren't among them.
    points : list
        The trials so far, the best first.
    """

    def __init__(self, space: Space, facts: ModelFacts, history: Sequence[Trial]) -> None:
        self.space = space
        self.facts = facts
        self.dimensions = space.alternatives[0]
        self.axes = {
            name: dimension
            for name, dimension in self.dimensions.items()
            if dimension.size > 1 and name not in (facts.rounds, facts.rate)
        }
        own = [trial for trial in history if trial.has(0, 1.0) and trial.params in space]
        points = [_Point(trial, self.place_of(trial.params), self._standing(trial)) for trial in own]
        self.points = sorted(points, key=lambda point: point.standing, reverse=True)

    @property
    def leader(self) -> _Point | None:
        return next((point for point in self.points if point.trial.status != "failed"), None)

    def place_of(self, params: Params) -> tuple[float, ...]:
        return tuple(dimension.encode(params[name]) for name, dimension in self.axes.items())

    def start(self) -> Params:
        """Return the setting nearest to the model's own."""
        params = {name: _nearest(one, self.facts.own_values.get(name)) for name, one in self.dimensions.items()}
        return self.for_search(params)

    def starts(self) -> Iterator[Params]:
        """Yield that setting, and another a step along the first axis, which sets the cost of all later fits."""
        start = self.start()
        settings = [start]
        for name, dimension in list(self.axes.items())[:1]:
            place = dimension.encode(start[name])
            settings.append(start | {name: dimension.decode(place + (1 if place < 0.5 else -1) * _step(dimension))})
        return (params for params in settings if self.space.allows(_plain(params)))

    def for_search(self, params: Params, rival: Trial | None = None) -> Params:
        """Return a setting at the rate of the search."""
        if self.facts.rate:
            params = params | {self.facts.rate: _closest(self.dimensions[self.facts.rate], _SEARCH_RATE)}
        return self.with_open_rounds(params, rival)

    def with_open_rounds(self, params: Params, rival: Trial | None = None) -> Params:
        """Return a setting whose rounds are left to its curve, or to its own early stopping."""
        rounds, curve = self.facts.rounds, self.facts.curve
        if rounds is None:
            return params
        if curve is None:
            return params | {rounds: self.dimensions[rounds].decode(1)}
        # Under limits, a setting may be worth having although its loss is higher.
        if rival is None or "curve_loss" not in rival.columns or rival.overshoots:
            return params | {rounds: BestRounds(*curve)}
        return params | {rounds: BestRounds(*curve, rival.column("curve_loss")[0], rival.params[rounds])}

    def moved(self, places: dict[str, float]) -> Params | None:
        """Return the leader's setting with some parameters moved, unless that has been tried or isn't allowed."""
        assert self.leader
        trial = self.leader.trial
        params = trial.params | {name: self.axes[name].decode(min(max(u, 0), 1)) for name, u in places.items()}
        if any(point.place == self.place_of(params) for point in self.points) or not self.space.allows(params):
            return None
        return self.for_search(params, trial)

    def moves(self) -> Iterator[Params]:
        """Yield a setting that joins the gains seen so far, and then a step along each axis that is still open."""
        better = {name: u for axis, name in enumerate(self.axes) if (u := self._better_place(axis)) is not None}
        steps = [better] if better else []
        for axis, name in enumerate(self.axes):
            steps += [better | {name: u} for u in self._open_places(axis, better.get(name))[:1]]
        yield from filter(None, map(self.moved, steps))

    def random_moves(self, rng: np.random.Generator) -> Iterator[Params]:
        """Yield settings near the leader, each with a few parameters moved a little."""
        assert self.leader
        for spread in np.geomspace(0.2, 1, 100):  # further out, if the near ones have been tried
            chosen = rng.random(len(self.axes)) < 0.5
            places = np.add(self.leader.place, rng.normal(0, spread, len(self.axes)))
            if params := self.moved(
                {name: u for name, u, is_in in zip(self.axes, places, chosen, strict=True) if is_in}
            ):
                yield params

    def _standing(self, trial: Trial) -> tuple[float, float]:
        """Return how far a trial is within the limits, and then its score less a price for its rounds.

        A booster that needs many rounds costs more, and has less to gain from the low rate at the end.
        """
        if trial.status == "failed":
            return -math.inf, -math.inf
        score = trial.scores_at(1.0)[0]
        if not (self.facts.curve and self.facts.rounds and self.facts.rate):
            return -trial.excess, score
        doublings = max(0, math.log2(trial.params[self.facts.rounds] / max(_FREE_ROUNDS, self.facts.curve[0])))
        return -trial.excess, score - _PRICE_OF_DOUBLING * doublings * min(abs(score), abs(1 - score))

    def _comparisons(self, axis: int, place: float) -> Iterator[tuple[float, _Point, _Point]]:
        """Yield each other place along an axis, with two trials that differ only in being there and at `place`."""
        for here in self.points:
            for there in self.points:
                differing = np.flatnonzero(np.not_equal(here.place, there.place)).tolist()
                if differing == [axis] and here.place[axis] == place:
                    yield there.place[axis], there, here

    def _better_place(self, axis: int) -> float | None:
        """Return where along an axis some trial did clearly better than at the leader's place."""
        assert self.leader
        comparisons = self._comparisons(axis, self.leader.place[axis])
        return next((u for u, there, here in comparisons if _is_clearly_better(there, here)), None)

    def _open_places(self, axis: int, place: float | None) -> list[float]:
        """Return the next places to try along an axis, from the leader's or a better one."""
        assert self.leader
        place = self.leader.place[axis] if place is None else place
        dimension = list(self.axes.values())[axis]
        tried = {point.place[axis] for point in self.points}
        if not dimension.numeric:
            places = [dimension.encode(value) for value in dimension.spread(min(int(dimension.size), 4))]
            return [u for u in places if u not in tried]
        step = _step(dimension)
        inwards = 1 if place < 0.5 else -1
        comparisons = list(self._comparisons(axis, place))
        # Going on pays if this place was a clear gain. So may turning round, on an axis that matters.
        goes_on = any(_is_clearly_better(here, there) for _, there, here in comparisons)
        has_moved_here = place != min(self.points, key=lambda point: point.trial.number).place[axis]
        if len(tried) > 1 and not (goes_on and (has_moved_here or axis < _TWO_WAY_AXES)):
            return []
        ways = [way for way in (inwards, -inwards) if not any((u - place) * way > 0 for u in tried)]
        places = [dimension.encode(dimension.decode(min(max(place + way * step, 0), 1))) for way in ways]
        return [u for u in places if u not in tried]


class Climb:
    """Starts from each model's own setting, and moves one parameter at a time for as long as that pays.

    Parameters
    ----------
    models : list of ModelFacts
        One for each alternative of the space.
    is_thorough : bool
        Whether it goes on with random moves when no step is left, until the budget is spent.
    """

    def __init__(self, models: Sequence[ModelFacts], is_thorough: bool = False) -> None:
        self.models = models
        self.is_thorough = is_thorough

    def count(self, space: Space) -> int:
        """Return the most candidates that it tries by default."""
        counts = sorted((3 + 2 * len(_Hill(*pair, ()).axes) for pair in self._parts(space)), reverse=True)
        return sum(counts[:_CLIMBING_MODELS]) + len(counts[_CLIMBING_MODELS:])

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return the starts, or else the next moves of the best models."""
        hills = [_Hill(*pair, history) for pair in self._parts(space)]
        if starts := _in_turn([hill.starts() for hill in hills if not hill.points], n):
            return starts
        climbing = _best_first(hills)[:_CLIMBING_MODELS]
        # A model whose start has failed, or wasn't allowed, gets a few draws from anywhere.
        stuck = [hill for hill in hills if not hill.leader and (len(hill.points) <= _WIDTH or not climbing)]
        draws = [map(hill.for_search, LatinHypercube().propose(hill.space, _WIDTH, history, rng)) for hill in stuck]
        batch = _in_turn([*draws, *(hill.moves() for hill in climbing)], n)
        if batch or not self.is_thorough:
            return batch
        return _in_turn([hill.random_moves(rng) for hill in climbing], min(n, _WIDTH))

    def _parts(self, space: Space) -> Iterator[tuple[Space, ModelFacts]]:
        return zip(space.split(), self.models, strict=True)


class LowRate:
    """Tries the best setting of each booster again, at a lower learning rate and so with more rounds.

    Parameters
    ----------
    models : list of ModelFacts
        One for each alternative of the space.
    n_finalists : int
        How many settings an ensemble could use. With one, only the best model is tried.
    """

    def __init__(self, models: Sequence[ModelFacts], n_finalists: int) -> None:
        self.models = models
        self.n_finalists = n_finalists

    def count(self, space: Space) -> int:
        """Return the number of candidates."""
        return 1 if self.n_finalists == 1 else 3

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return them all as one batch."""
        hills = _best_first(
            [_Hill(part, facts, history) for part, facts in zip(space.split(), self.models, strict=True)]
        )
        boosters = [hill for hill in hills[:_CLIMBING_MODELS] if hill.facts.rate]
        if any(hill.points[0].trial.params[hill.facts.rate] < hill.start()[hill.facts.rate] for hill in boosters):  # type: ignore[index]
            return []  # it has had its turn
        return _in_turn([self._slowed(hill) for hill in boosters], n)

    def _slowed(self, hill: _Hill) -> Iterator[Params]:
        rate, rounds = hill.facts.rate, hill.facts.rounds
        assert rate
        for point in _unlike_leaders(hill):
            params = point.trial.params
            wanted = params[rate] / _RATE_DROP
            if hill.facts.curve and rounds:  # the rounds grow as the rate falls, and must stay within their range
                drop = min(max(_ENOUGH_ROUNDS / params[rounds], _LEAST_DROP), _MOST_DROP)
                wanted = params[rate] / min(drop, hill.facts.curve[1] / (_SPARE_ROUNDS * params[rounds]))
            lower = _closest(hill.dimensions[rate], wanted)
            if lower < 0.8 * params[rate] and hill.space.allows(params | {rate: lower}):
                yield hill.with_open_rounds(params | {rate: lower})


def _unlike_leaders(hill: _Hill) -> Iterator[_Point]:
    """Yield the leader, and then of the better half always the trial that lies furthest from those before."""
    good = [point for point in hill.points[: len(hill.points) // 2 + 1] if point.trial.status != "failed"]
    chosen = good[:1]
    yield from chosen
    while others := [point for point in good if all(point is not other for other in chosen)]:
        chosen.append(max(others, key=lambda point: min(math.dist(point.place, other.place) for other in chosen)))
        yield chosen[-1]


def _is_clearly_better(point: _Point, other: _Point) -> bool:
    if point.standing[0] != other.standing[0]:
        return point.standing > other.standing
    return is_clear_gain(point.standing[1], other.standing[1])


def _best_first(hills: Sequence[_Hill]) -> list[_Hill]:
    return sorted((hill for hill in hills if hill.leader), key=lambda hill: hill.points[0].standing, reverse=True)


def _in_turn(sources: Sequence[Any], n: int) -> list[Params]:
    """Return up to `n` candidates, one from each source in turn."""
    return list(islice(filter(None, chain.from_iterable(zip_longest(*sources))), n))


def _step(dimension: Dimension) -> float:
    return max(_LOG_STEP if dimension.log else _LINEAR_STEP, 1 / dimension.size)


def _plain(params: Params) -> Params:
    return {name: value.most if isinstance(value, BestRounds) else value for name, value in params.items()}


def _nearest(dimension: Dimension, value: Any) -> Any:
    """Return a model's own value if the dimension has it, else one from that side, or from the middle."""
    if value in dimension:
        return value
    if not dimension.numeric or not isinstance(value, RealNumber):
        return dimension.decode(0.5 if dimension.numeric else 0)
    return dimension.decode(_INSIDE if value < dimension.decode(0.5) else 1 - _INSIDE)


def _closest(dimension: Dimension, value: float) -> Any:
    """Return a number if the dimension has it, else the nearest that it has."""
    return value if value in dimension else min(dimension.spread(50), key=lambda other: abs(other - value))
