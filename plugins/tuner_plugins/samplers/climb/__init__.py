"""The recommended plan's samplers for large data, where each fit counts.

`Climb` does hill climbing, with a `ModelClimb` for each *alternative*, which is one dict of a space that is a list of
dicts. It holds a booster at a high learning rate, so that fits are short. `LowRate` then tries the best at a low rate.

A climb's `axes` are the parameters that it moves. Its `points` are its trials, the best first, and the best is its
*leader*. Of its `facts`, `rate` and `rounds` are the names of a booster's parameters. `curve` is the range within which
a fit picks its rounds from its validation curve, or None if the model stops early by itself.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np

from tuner_core import ModelFacts, Params, Space, Trial
from tuner_plugins.samplers.climb.model_climb import ModelClimb, Point, nearest_first
from tuner_plugins.samplers.designs import LatinHypercube

_CLIMBING_MODELS = 3  # Every model gets its first fits, and then only this many of the best go on.
_STARTS_PER_MODEL = 2
_STEPS_PER_AXIS = 4  # The default budget allows this many, on average.
_RANDOM_BATCH = 6  # A batch of random settings has this size.

# `LowRate` divides the learning rate by a factor that should lead to about `_ENOUGH_ROUNDS`, within these bounds.
# If a model's rounds aren't known, because it stops early by itself, the factor is the usual one.
_ENOUGH_ROUNDS = 450
_LEAST_RATE_DROP = 3
_MOST_RATE_DROP = 6
_USUAL_RATE_DROP = 4
_SPARE_ROUNDS = 1.1  # The range of rounds must hold a tenth more than the lower rate is expected to need.
_HIGHEST_RATE_SHARE = 0.8  # A rate counts as lower only if it is under this share of the search's.
# A fit ends once its latest rounds lower the loss by less than this share. That is less than usual, because the fit at
# the low rate becomes the model.
_LOW_RATE_LEAST_GAIN = 5e-4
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
        climbs = _model_climbs(space, self.models, history=())
        # It isn't known yet which models will go on, so the budget is for those with the most axes.
        axis_counts = sorted(len(climb.axes) for climb in climbs)
        n_steps = _STEPS_PER_AXIS * sum(axis_counts[-_CLIMBING_MODELS:])
        return _STARTS_PER_MODEL * len(climbs) + _RANDOM_BATCH + n_steps

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return the starts, or else the next moves of the best models."""
        climbs = _model_climbs(space, self.models, history)
        starts = _in_turn([climb.starts() for climb in climbs if not climb.points], n)
        if starts:
            return starts

        leading = _leading(climbs)
        sources = [climb.moves() for climb in leading]
        for climb in climbs:
            if climb.has_a_leader:
                continue
            # A model whose start has failed, or wasn't allowed, gets a batch of draws from anywhere. It gets further
            # batches only while no model has a score.
            has_had_draws = len(climb.points) > _STARTS_PER_MODEL
            if not has_had_draws or not leading:
                draws = LatinHypercube().propose(climb.space, _RANDOM_BATCH, history, rng)
                sources.append(map(climb.for_search, draws))
        batch = _in_turn(sources, n)
        if batch or self.has_patience:
            return batch

        random_moves = [climb.random_moves(rng) for climb in leading]
        return _in_turn(random_moves, min(n, _RANDOM_BATCH))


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
        climbs = _model_climbs(space, self.models, history=())
        if not any(climb.facts.rate for climb in climbs):
            return 0
        return _ENSEMBLE_MEMBERS if self.is_for_ensemble else 1

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return all its candidates as one batch."""
        climbs = _model_climbs(space, self.models, history)
        sources = []
        for climb in _leading(climbs):
            points = islice(_good_and_unlike(climb), self.count(space))
            sources.append([_at_lower_rate(climb, point.trial.params) for point in points])
        return _in_turn(sources, n)


def _at_lower_rate(climb: ModelClimb, params: Params) -> Params | None:
    """Return a setting at a lower learning rate, or None if the space has no room for one."""
    rate_name = climb.facts.rate
    if rate_name is None:
        return None
    rate = params[rate_name]
    wanted_rate = rate / _rate_drop(climb.facts, params)
    lower_rate = nearest_first(climb.dimensions[rate_name], wanted_rate)[0]
    if lower_rate >= _HIGHEST_RATE_SHARE * rate:
        return None

    proposal = climb.with_open_rounds(params | {rate_name: lower_rate})
    rounds_name = climb.facts.rounds
    if proposal and climb.facts.curve and rounds_name:
        best_rounds = proposal[rounds_name]  # This is a `BestRounds`, which leaves the number of rounds to the fit.
        proposal[rounds_name] = best_rounds._replace(least_gain=_LOW_RATE_LEAST_GAIN)
    return proposal


def _rate_drop(facts: ModelFacts, params: Params) -> float:
    """Return the factor by which to lower a setting's learning rate. Its rounds grow by about as much."""
    if not facts.curve or not facts.rounds:
        return _USUAL_RATE_DROP
    rounds: int = params[facts.rounds]
    wanted = min(max(_ENOUGH_ROUNDS / rounds, _LEAST_RATE_DROP), _MOST_RATE_DROP)

    _, most_rounds = facts.curve
    within_range = most_rounds / (_SPARE_ROUNDS * rounds)
    return min(wanted, within_range)


def _good_and_unlike(climb: ModelClimb) -> Iterator[Point]:
    """Yield the better half of the points: first the leader, and then always the furthest from those yielded so far."""
    better_half = climb.points[: len(climb.points) // 2 + 1]
    leader, *others = [point for point in better_half if point.trial.status != "failed"]
    chosen = [leader]

    def distance_to_chosen(point: Point) -> float:
        coordinates = point.position.values()
        return min(math.dist(coordinates, other.position.values()) for other in chosen)

    yield leader
    while others:
        furthest = max(others, key=distance_to_chosen)
        others.remove(furthest)
        chosen.append(furthest)
        yield furthest


def _model_climbs(space: Space, models: Sequence[ModelFacts], history: Sequence[Trial]) -> list[ModelClimb]:
    """Return a climb for each alternative of the space."""
    return [ModelClimb(subspace, facts, history) for subspace, facts in zip(space.split(), models, strict=True)]


def _leading(climbs: Sequence[ModelClimb]) -> list[ModelClimb]:
    """Return the climbs that are worth going on with, the best first."""
    scored = [climb for climb in climbs if climb.has_a_leader]
    scored.sort(key=lambda climb: -climb.leader.net_score)
    return scored[:_CLIMBING_MODELS]


def _in_turn(sources: Sequence[Iterable[Params | None]], n: int) -> list[Params]:
    """Return up to `n` candidates, one from each source in turn. A None doesn't use up a source's turn."""
    return list(islice(_interleaved(sources), n))


def _interleaved(sources: Sequence[Iterable[Params | None]]) -> Iterator[Params]:
    without_none = [filter(None, source) for source in sources]
    for turn in zip_longest(*without_none):
        for params in turn:
            if params is not None:  # `zip_longest` gives None for a source that has run out.
                yield params
