"""One alternative of the space, with the trials that lie in it, and the settings to try next."""

import itertools
import math
from collections.abc import Iterator, Sequence
from numbers import Real as RealNumber
from typing import Any, NamedTuple

import numpy as np

from tuner_core import BestRounds, Dimension, Int, ModelFacts, Params, Space, Trial, is_clear_gain
from tuner_plugins.samplers.climb.line import next_places, stepped

SEARCH_RATE = 0.25  # Boosters rank their other settings much as at a low rate, in far fewer rounds.

_LOG_STEP = 0.25  # of a range that goes by ratios
_LINEAR_STEP = 0.4
_WIDE = 10  # the ratio of its ends, from which a range of counts is one of those
_INSIDE = 0.3  # how far into its range a parameter starts whose own value lies beyond it
_MOST_CHOICES = 6  # that are tried of a parameter whose values have no order
_GAIN_WORTH_A_FIT = 0.004  # of the error
_FREE_ROUNDS = 60
_PRICE_OF_DOUBLING = 0.012  # of the error, for each doubling of the rounds beyond those


class Point(NamedTuple):
    """A trial with its place along each axis, and its score on the first fold less the price of its rounds."""

    trial: Trial
    place: dict[str, float]
    merit: float


class Hill:
    """The state of one model's climb, which is worked out afresh from the history each time.

    Attributes
    ----------
    axes : dict
        The dimensions to move along. A booster's rounds and learning rate aren't among them.
    points : list
        The trials at the rate of the search, the best first.
    """

    def __init__(self, space: Space, facts: ModelFacts, history: Sequence[Trial]) -> None:
        self.space = space
        self.dimensions = space.alternatives[0]
        self.facts = facts
        varied = {name: one for name, one in self.dimensions.items() if one.size > 1 and name != facts.rounds}
        # If there is nothing else to search, or no rate to search at, the rate is an axis like any other.
        self._search_rate = self._find_search_rate() if varied.keys() - {facts.rate} else {}
        if not self._search_rate:
            self.facts = facts._replace(rate=None)
        self.axes = {name: _as_axis(one) for name, one in varied.items() if name not in self._search_rate}

        self._trials = [trial for trial in history if trial.has(0, 1.0) and trial.params in space]
        points = [
            Point(trial, self._place_of(trial.params), self._merit(trial))
            for trial in self._trials
            if all(trial.params[name] == rate for name, rate in self._search_rate.items())
        ]
        self.points = sorted(points, key=lambda point: -point.merit)

    @property
    def has_a_leader(self) -> bool:
        """Whether some point has a score."""
        return bool(self.points) and self.points[0].trial.status != "failed"

    def starts(self) -> Iterator[Params | None]:
        """Yield the start, and a step from it along the first axis, which tends to set the cost of all later fits."""
        earlier = [trial for trial in self._trials if trial.status != "failed"]
        best = max(earlier, key=lambda trial: trial.scores_at(1.0)[0], default=None)
        start = best.params if best else self._own_setting()
        yield self.for_search(start)

        for name, dimension in itertools.islice(self.axes.items(), 1):
            place = dimension.encode(start[name])
            direction = 1 if place < 0.5 else -1
            yield self.for_search(start | {name: dimension.decode(stepped(place, direction * _step(dimension)))})

    def moves(self) -> Iterator[Params | None]:
        """Yield a setting that joins the gains seen so far, and then the steps from it that are worth a fit."""
        leader = self.points[0]
        lines = {name: self._line(name) for name in self.axes}
        joined = dict(leader.place)
        for name, line in lines.items():
            best = max(line, key=line.__getitem__)
            if is_clear_gain(line[best], leader.merit):
                joined[name] = best
        yield self._moved_to(joined)

        for name, dimension in self.axes.items():
            if dimension.numeric:
                least_gain = _GAIN_WORTH_A_FIT * _error(leader.merit)
                places = next_places(lines[name], joined[name], _step(dimension), least_gain)
            else:
                places = [dimension.encode(one) for one in dimension.spread(int(min(dimension.size, _MOST_CHOICES)))]
            rounded = [dimension.encode(_value_at(dimension, place)) for place in places]
            steps = [self._moved_to(joined | {name: place}) for place in rounded if place not in lines[name]]
            yield from itertools.islice(filter(None, steps), 1 if dimension.numeric else None)

    def random_moves(self, rng: np.random.Generator) -> Iterator[Params | None]:
        """Yield settings near the leader, each with about half of the parameters moved."""
        for spread in np.geomspace(0.2, 1, 100):  # They go further out, in case the near ones have been tried.
            place = dict(self.points[0].place)
            for name in self.axes:
                if rng.random() < 0.5:
                    place[name] += rng.normal(0, spread)
            yield self._moved_to(place)

    def for_search(self, params: Params, rival: Trial | None = None) -> Params | None:
        """Return a setting at the rate of the search, which is cut off once it can't catch the `rival`."""
        proposal = self.with_open_rounds(params | self._search_rate)
        rounds = self.facts.rounds
        if proposal and rounds and rival and self.facts.curve and "curve_loss" in rival.columns:
            to_beat = {"rival": rival.column("curve_loss")[0], "rival_rounds": rival.params[rounds]}
            proposal[rounds] = proposal[rounds]._replace(**to_beat)
        return proposal

    def with_open_rounds(self, params: Params) -> Params | None:
        """Leave a setting's rounds to its curve, or to its own early stopping. Return None if `where` rejects it."""
        name = self.facts.rounds
        if name is None:
            return params if self.space.allows(params) else None

        def is_allowed(rounds: int) -> bool:
            return self.space.allows(params | {name: rounds})

        if self.facts.curve is None:
            allowed = [rounds for rounds in _numbers(self.dimensions[name]) if is_allowed(rounds)]
            return params | {name: max(allowed)} if allowed else None
        least, most = self.facts.curve
        if self.space.where is None:
            return params | {name: BestRounds(least, most)}
        # A curve may end at any of its rounds, so it gets the longest run of those that are allowed.
        runs = [list(run) for is_in, run in itertools.groupby(range(least, most + 1), is_allowed) if is_in]
        longest = max(runs, key=len, default=None)
        return None if longest is None else params | {name: BestRounds(longest[0], longest[-1])}

    def _own_setting(self) -> Params:
        own = self.facts.own_values
        return {name: _nearest(_as_axis(one), own.get(name)) for name, one in self.dimensions.items()}

    def _find_search_rate(self) -> Params:
        """Return the rate nearest to the usual one that the model's own setting is allowed, if there is any."""
        if name := self.facts.rate:
            for rate in nearest_first(self.dimensions[name], SEARCH_RATE):
                if self.with_open_rounds(self._own_setting() | {name: rate}):
                    return {name: rate}
        return {}

    def _place_of(self, params: Params) -> dict[str, float]:
        return {name: dimension.encode(params[name]) for name, dimension in self.axes.items()}

    def _merit(self, trial: Trial) -> float:
        """Weigh gain against cost. A booster that needs many rounds also has less to gain from a low rate."""
        if trial.status == "failed":
            return -math.inf
        score = trial.scores_at(1.0)[0]
        if not (self.facts.curve and self.facts.rounds and self.facts.rate):
            return score
        free_rounds = max(_FREE_ROUNDS, self.facts.curve[0])
        doublings = max(0, math.log2(trial.params[self.facts.rounds] / free_rounds))
        return score - _PRICE_OF_DOUBLING * doublings * _error(score)

    def _line(self, axis: str) -> dict[float, float]:
        """Return the merit to expect of the leader at each place along an axis, from points that differ only there."""
        parallels: dict[tuple[float, ...], dict[float, float]] = {}
        for point in self.points:
            elsewhere = tuple(place for name, place in point.place.items() if name != axis)
            parallels.setdefault(elsewhere, {}).setdefault(point.place[axis], point.merit)

        # The first is the leader's own. Each other one is shifted so that it agrees at a place which both have.
        line, *others = parallels.values()
        for other in others:
            in_both = [place for place in other if math.isfinite(other[place] - line.get(place, math.nan))]
            if in_both:
                anchor = in_both[0]
                shifted = {place: line[anchor] + (merit - other[anchor]) for place, merit in other.items()}
                line = line | {place: merit for place, merit in shifted.items() if place not in line}
        return line

    def _moved_to(self, place: dict[str, float]) -> Params | None:
        """Return the leader's setting at another place, unless that has been tried or isn't allowed."""
        leader = self.points[0]
        changed = [name for name in self.axes if place[name] != leader.place[name]]
        params = leader.trial.params | {name: _value_at(self.axes[name], place[name]) for name in changed}
        if self._place_of(params) in [point.place for point in self.points]:
            return None
        return self.for_search(params, leader.trial)


def nearest_first(dimension: Dimension, value: float) -> list[Any]:
    """Return some numbers of a dimension by their distance from a value, which comes first if it is among them."""
    numbers = sorted(_numbers(dimension), key=lambda one: abs(one - value))
    return [value, *numbers] if value in dimension else numbers


def _as_axis(dimension: Dimension) -> Dimension:
    """Return a wide range of counts as one that goes by ratios, since 4 differs more from 2 than 100 does from 50."""
    if isinstance(dimension, Int) and not dimension.step and 0 < _WIDE * dimension.low <= dimension.high:
        return Int(dimension.low, dimension.high, log=True)
    return dimension


def _numbers(dimension: Dimension) -> list[Any]:
    return [one for one in dimension.spread(50) if isinstance(one, RealNumber)]


def _nearest(dimension: Dimension, value: Any) -> Any:
    """Return a model's own value if the dimension has it, else one from that side, or from the middle."""
    if value in dimension:
        return value
    if not dimension.numeric:
        return dimension.decode(0)
    middle = dimension.decode(0.5)
    if not isinstance(value, RealNumber):
        return middle
    return dimension.decode(_INSIDE if value < middle else 1 - _INSIDE)


def _value_at(dimension: Dimension, place: float) -> Any:
    return dimension.decode(min(max(place, 0), 1))


def _step(dimension: Dimension) -> float:
    return max(_LOG_STEP if dimension.log else _LINEAR_STEP, 1 / dimension.size)


def _error(score: float) -> float:
    """Return how far a score is from a perfect one, be that 0, as for a loss, or 1."""
    return min(abs(score), abs(1 - score))
