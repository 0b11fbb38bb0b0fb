"""Hill climbing for one model: the trials so far, and the settings to try next.

A space that is a list of dicts has a climb for each dict. A space's `where` is the user's rule for allowed settings.

Each parameter is an axis, along which a position runs from 0 to 1. A round takes one step along every axis from the
best point, the leader. The next round joins the steps that gained into one setting, and steps on from there.

A booster's rounds and learning rate aren't axes. The rate is held high, which makes fits short, and each trial takes
its rounds from its own validation curve.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from numbers import Real as RealNumber
from typing import Any, NamedTuple

import numpy as np

from tuner_core import BestRounds, Dimension, Int, ModelFacts, Params, Space, Trial, is_clear_gain
from tuner_plugins.samplers.climb.line_search import next_positions, stepped

_SEARCH_RATE = 0.25  # At this rate, boosters rank their other settings much as at a low one, in far fewer rounds.

# A step is this share of a range with a log scale, or of one with a linear scale.
_LOG_STEP = 0.25
_LINEAR_STEP = 0.4
_WIDE_RATIO = 10  # A range of counts gets a log scale if its ends have at least this ratio.
_INSIDE = 0.3  # A parameter whose own value lies beyond its range starts this far into it.
_MOST_CHOICES = 6  # Of a parameter whose values have no order, this many are tried.

_GAIN_WORTH_A_FIT = 0.004  # A step must promise to gain this share of the error.
# To lead, a booster must gain this share of the error for each doubling of its rounds beyond the free ones.
_PRICE_OF_DOUBLING = 0.012
_FREE_ROUNDS = 60

Position = dict[str, float]  # It has a number from 0 to 1 for each axis.


class Point(NamedTuple):
    """A trial with its position, and its score on the first fold less the price of its rounds."""

    trial: Trial
    position: Position
    net_score: float


class ModelClimb:
    """The state of one model's climb, which is worked out afresh from the history each time.

    Its methods give None in place of a setting that `where` rejects, or that has been tried.

    Attributes
    ----------
    facts : ModelFacts
        Its `rounds` and `rate` are the names of a booster's parameters, and `rate` is None unless the climb holds the
        rate fixed. Its `curve` is the fewest and the most rounds that a validation curve may choose, if there is one.
    axes : dict
        The dimensions to move along.
    points : list of Point
        The trials at the learning rate of the search, the best first.
    """

    def __init__(self, space: Space, facts: ModelFacts, history: Sequence[Trial]) -> None:
        self.space = space
        self.dimensions = space.alternatives[0]
        self.facts = facts

        varied = []
        for name, dimension in self.dimensions.items():
            if dimension.size > 1 and name != facts.rounds:
                varied.append(name)

        # If there is nothing else to search, or no rate to search at, the rate is an axis like any other.
        self._fixed_rate: Params = {}
        if any(name != facts.rate for name in varied):
            self._fixed_rate = self._find_search_rate()
        if not self._fixed_rate:
            self.facts = facts._replace(rate=None)
        self.axes = {name: _as_axis(self.dimensions[name]) for name in varied if name not in self._fixed_rate}

        self._trials = [trial for trial in history if trial.has(split=0, fraction=1.0) and trial.params in space]
        self.points = self._ranked_points()

    @property
    def leader(self) -> Point:
        """The best point."""
        return self.points[0]

    @property
    def has_a_leader(self) -> bool:
        """Whether some point has a score."""
        return bool(self.points) and self.leader.trial.status != "failed"

    def starts(self) -> Iterator[Params | None]:
        """Yield the start, and a step from it along the first axis, which tends to set the cost of all later fits."""
        start = self._start()
        yield self.for_search(start)
        if not self.axes:
            return

        name, dimension = next(iter(self.axes.items()))
        position = dimension.encode(start[name])
        step = _step(dimension)
        step_inwards = step if position < 0.5 else -step
        value = dimension.decode(stepped(position, step_inwards))
        yield self.for_search(start | {name: value})

    def moves(self) -> Iterator[Params | None]:
        """Yield a setting that joins the gains seen so far, and then the steps from it that are worth a fit."""
        lines = {name: self._scores_along(name) for name in self.axes}
        joined = dict(self.leader.position)
        for name, line in lines.items():
            best = max(line, key=line.__getitem__)
            if is_clear_gain(line[best], self.leader.net_score):
                joined[name] = best
        yield self._moved_to(joined)

        for name, dimension in self.axes.items():
            steps = self._steps_along(name, lines[name], joined)
            # A number's next step depends on how this one scores, while choices can all be tried at once.
            if dimension.numeric:
                steps = steps[:1]
            yield from steps

    def random_moves(self, rng: np.random.Generator) -> Iterator[Params | None]:
        """Yield settings near the leader, each with about half of the parameters moved."""
        for spread in np.geomspace(0.2, 1, 100):  # They go further out, in case the near ones have been tried.
            position = dict(self.leader.position)
            for name in self.axes:
                if rng.random() < 0.5:
                    position[name] += rng.normal(0, spread)
            yield self._moved_to(position)

    def for_search(self, params: Params, to_beat: Trial | None = None) -> Params | None:
        """Return a setting at the rate of the search, whose fit is cut off once it can't catch the trial `to_beat`."""
        proposal = self.with_open_rounds(params | self._fixed_rate)
        rounds_name = self.facts.rounds
        if not proposal or not rounds_name or not self.facts.curve:
            return proposal

        if to_beat is not None and "curve_loss" in to_beat.columns:
            best_rounds: BestRounds = proposal[rounds_name]
            first_fold_loss = to_beat.column("curve_loss")[0]
            proposal[rounds_name] = best_rounds._replace(
                rival=first_fold_loss,
                rival_rounds=to_beat.params[rounds_name],
            )
        return proposal

    def with_open_rounds(self, params: Params) -> Params | None:
        """Return a setting whose number of rounds the fit itself will settle, or None if `where` rejects it.

        The fit goes by its validation curve, which `BestRounds` asks for, or else by the model's own early stopping.
        """
        name = self.facts.rounds
        if name is None:
            return params if self.space.allows(params) else None

        def is_allowed(rounds: int) -> bool:
            return self.space.allows(params | {name: rounds})

        if self.facts.curve is None:  # The model stops early by itself, so it gets the most rounds.
            allowed = [rounds for rounds in _some_numbers(self.dimensions[name]) if is_allowed(rounds)]
            if not allowed:
                return None
            return params | {name: max(allowed)}

        least, most = self.facts.curve
        if self.space.where is None:
            return params | {name: BestRounds(least, most)}

        # A curve may end at any of its rounds, so it gets the longest run of those that are allowed.
        runs = itertools.groupby(range(least, most + 1), is_allowed)
        allowed_runs = [list(run) for is_run_allowed, run in runs if is_run_allowed]
        if not allowed_runs:
            return None
        longest = max(allowed_runs, key=len)
        return params | {name: BestRounds(longest[0], longest[-1])}

    def _start(self) -> Params:
        """Return the setting of the best earlier trial, or without any, the model's own."""
        earlier = [trial for trial in self._trials if trial.status != "failed"]
        if earlier:
            return max(earlier, key=_first_fold_score).params
        return self._own_setting()

    def _own_setting(self) -> Params:
        """Return the model's own values, with a substitute for each that the space lacks."""
        setting = {}
        for name, dimension in self.dimensions.items():
            own_value = self.facts.own_values.get(name)
            setting[name] = _starting_value(_as_axis(dimension), own_value)
        return setting

    def _find_search_rate(self) -> Params:
        """Return the learning rate to search at, under its name, or an empty dict if there is none.

        Of the rates at which `where` allows the model's own setting, it is the nearest to `_SEARCH_RATE`.
        """
        name = self.facts.rate
        if not name:
            return {}
        for rate in nearest_first(self.dimensions[name], _SEARCH_RATE):
            if self.with_open_rounds(self._own_setting() | {name: rate}):
                return {name: rate}
        return {}

    def _ranked_points(self) -> list[Point]:
        points = []
        for trial in self._trials:
            if all(trial.params[name] == rate for name, rate in self._fixed_rate.items()):
                position = self._position_of(trial.params)
                points.append(Point(trial, position, self._net_score(trial)))
        return sorted(points, key=lambda point: -point.net_score)

    def _position_of(self, params: Params) -> Position:
        return {name: dimension.encode(params[name]) for name, dimension in self.axes.items()}

    def _net_score(self, trial: Trial) -> float:
        """Return a trial's score on the first fold, less the price of a booster's rounds.

        A booster that needs many rounds costs more to fit, and also has less to gain from a low rate.
        """
        if trial.status == "failed":
            return -math.inf
        score = _first_fold_score(trial)
        facts = self.facts
        if not (facts.curve and facts.rounds and facts.rate):
            return score

        least_rounds, _ = facts.curve
        free_rounds = max(_FREE_ROUNDS, least_rounds)
        n_doublings = max(0, math.log2(trial.params[facts.rounds] / free_rounds))
        return score - _PRICE_OF_DOUBLING * n_doublings * _error(score)

    def _scores_along(self, axis: str) -> dict[float, float]:
        """Return the net score to expect if the leader alone were moved to each position along an axis.

        Points that differ only in this axis form a line. The parameters' effects are taken to add up, so a line that
        misses the leader still shows what a step along it gains.
        """
        lines: dict[tuple[float, ...], dict[float, float]] = {}
        for point in self.points:
            on_other_axes = tuple(position for name, position in point.position.items() if name != axis)
            line = lines.setdefault(on_other_axes, {})
            line.setdefault(point.position[axis], point.net_score)

        leaders_line, *other_lines = lines.values()  # The leader is the first of the points.
        for line in other_lines:
            _extend_line(leaders_line, line)
        return leaders_line

    def _steps_along(self, axis: str, line: dict[float, float], origin: Position) -> list[Params]:
        """Return the new settings along one axis from `origin` that are worth a fit, the most promising first."""
        dimension = self.axes[axis]
        if dimension.numeric:
            least_gain = _GAIN_WORTH_A_FIT * _error(self.leader.net_score)
            positions = next_positions(line, origin[axis], _step(dimension), least_gain)
        else:
            n_choices = int(min(dimension.size, _MOST_CHOICES))
            positions = [dimension.encode(value) for value in dimension.spread(n_choices)]

        steps = []
        for position in positions:
            rounded = dimension.encode(_value_at(dimension, position))
            if rounded in line:
                continue
            params = self._moved_to(origin | {axis: rounded})
            if params:
                steps.append(params)
        return steps

    def _moved_to(self, position: Position) -> Params | None:
        """Return the leader's setting at another position, unless that has been tried or isn't allowed."""
        leader = self.leader
        params = dict(leader.trial.params)
        for name, dimension in self.axes.items():
            if position[name] != leader.position[name]:
                params[name] = _value_at(dimension, position[name])

        tried_positions = [point.position for point in self.points]
        if self._position_of(params) in tried_positions:
            return None
        return self.for_search(params, to_beat=leader.trial)


def nearest_first(dimension: Dimension, value: float) -> list[Any]:
    """Return some numbers of a dimension, the nearest to `value` first. If the dimension has `value`, that leads."""
    numbers = sorted(_some_numbers(dimension), key=lambda number: abs(number - value))
    if value in dimension:
        numbers.insert(0, value)
    return numbers


def _extend_line(line: dict[float, float], parallel: dict[float, float]) -> None:
    """Add to a line the positions that only a parallel one has, shifted so that both agree where both have a score."""
    in_both = [position for position in parallel if position in line]
    # The difference is finite only where neither line has a failure.
    anchors = [position for position in in_both if math.isfinite(parallel[position] - line[position])]
    if not anchors:
        return
    anchor = anchors[0]
    for position, score in parallel.items():
        if position not in line:
            line[position] = line[anchor] + (score - parallel[anchor])


def _as_axis(dimension: Dimension) -> Dimension:
    """Give a wide range of counts a log scale, since a step from 2 to 4 matters more than one from 98 to 100."""
    if not isinstance(dimension, Int) or dimension.step:
        return dimension
    if 0 < _WIDE_RATIO * dimension.low <= dimension.high:
        return Int(dimension.low, dimension.high, log=True)
    return dimension


def _some_numbers(dimension: Dimension) -> list[Any]:
    """Return the numbers among values that are spread over a dimension. A list may hold None or "auto" too."""
    return [value for value in dimension.spread(50) if isinstance(value, RealNumber)]


def _starting_value(dimension: Dimension, own_value: Any) -> Any:
    """Return a model's own value if the dimension has it, or else a substitute.

    Values without an order start at their first. A range starts towards the end that is nearer to the model's own
    value, or in the middle if that value isn't a number.
    """
    if own_value in dimension:
        return own_value
    if not dimension.numeric:
        return dimension.decode(0)
    middle = dimension.decode(0.5)
    if not isinstance(own_value, RealNumber):
        return middle
    position = _INSIDE if own_value < middle else 1 - _INSIDE
    return dimension.decode(position)


def _value_at(dimension: Dimension, position: float) -> Any:
    """Return the value at a position, or at the nearer end if that lies outside the range."""
    return dimension.decode(min(max(position, 0), 1))


def _step(dimension: Dimension) -> float:
    """Return the length of a step, which must at least reach the next value of a short list."""
    usual_step = _LOG_STEP if dimension.log else _LINEAR_STEP
    return max(usual_step, 1 / dimension.size)


def _first_fold_score(trial: Trial) -> float:
    return trial.scores_at(fraction=1.0)[0]


def _error(score: float) -> float:
    """Return how far a score is from a perfect one, be that 0, as for a loss, or 1."""
    return min(abs(score), abs(1 - score))
