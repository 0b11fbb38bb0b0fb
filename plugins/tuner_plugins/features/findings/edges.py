"""Notice a best value at the end of its range, where a wider range might hold a better one.

It isn't enough that the winner lies there, because a parameter that doesn't matter lands at an end by chance. The
winner must also clearly beat the trials further in, and the parameter must be able to go further.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from tuner_core import Choice, Dimension, Feature, Finding, Holdout, Int, Real, Result, Search, Trial, is_clear_gain
from tuner_plugins.features.findings.ties import shown_name, tied_with_winner

_LEAST_VALUES = 3  # It takes this many different values to show a slope.
_LEAST_TRIALS = 8  # Among fewer draws from a long range, the best often lies near an end by chance.
_MARGIN = 0.05  # This share of a long range counts as its end.
_NEAR = 0.25  # This share of a range counts as near its end.


class Edge(Feature):
    """Says when the best value is at an end of its range, or a model has used nearly all its rounds."""

    order = 40

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name each range that should go further."""
        winner = result.trials[result.best_index]
        tied = tied_with_winner(result)
        if tied:  # It is empty if the `select` option has picked a winner without the best score.
            yield from _range_findings(search, result.trials, tied)
        if "n_rounds" in winner.columns:
            yield from _rounds_findings(search, winner)


class _RangeEnd(NamedTuple):
    """One end of a parameter's range. `position` is 0 for the lower end and 1 for the upper, as in `encode`."""

    name: str
    dimension: Dimension
    position: int

    @property
    def is_upper(self) -> bool:
        return self.position == 1

    @property
    def value(self) -> Any:
        return self.dimension.decode(self.position)

    def distance(self, trial: Trial) -> float:
        """Return how far a trial is from this end, as a share of the range. It is 1 if its value isn't in the range."""
        value = trial.params.get(self.name)
        if value not in self.dimension:
            return 1.0
        return abs(self.position - self.dimension.encode(value))


def _range_findings(search: Search, trials: Sequence[Trial], tied: Sequence[Trial]) -> Iterator[Finding]:
    """Yield a finding for each end that should go further. `tied` are the best trials, with the winner first."""
    winner = tied[0]
    alternative_index = search.space.alternative_of(winner.params)
    if alternative_index is None:  # The winner came from `start_from`, and lies outside the space.
        return

    # A trial with an `excess` breaks one of the search's limits.
    scored = [trial for trial in trials if trial.status != "failed" and trial.is_within_limits]
    for name, dimension in search.space.alternatives[alternative_index].items():
        if not _is_range(dimension):
            continue
        in_range = [trial for trial in scored if trial.params.get(name) in dimension]
        tried_values = {trial.params[name] for trial in in_range}
        if len(tried_values) < _LEAST_VALUES:
            continue
        for position in 0, 1:
            end = _RangeEnd(name, dimension, position)
            if _is_best_at(end, tied, in_range) and not _cannot_go_further(end, search, winner):
                yield _range_finding(search, end, winner.params[name])


def _is_range(dimension: Dimension) -> bool:
    """Tell whether a dimension is a range or a list of numbers, with enough values to show a slope."""
    return dimension.numeric and dimension.size >= _LEAST_VALUES and isinstance(dimension, Real | Int | Choice)


def _range_finding(search: Search, end: _RangeEnd, best_value: Any) -> Finding:
    side = "upper" if end.is_upper else "lower"
    direction = "upwards" if end.is_upper else "downwards"
    is_built_in_space = isinstance(search.options.space, str)
    if is_built_in_space:
        advice = f"give a space of your own that goes further {direction}"
    else:
        advice = f"extend the range {direction}"

    name = shown_name(search, end.name)
    value = f"{best_value:.4g}" if isinstance(best_value, float) else best_value
    message = f"The best {name}, {value}, is at the {side} end of its range, so {advice} and search again."
    return Finding("edge", message)


def _rounds_findings(search: Search, winner: Trial) -> Iterator[Finding]:
    """Yield a finding if a model that can stop early has used nearly all the rounds that it was allowed."""
    limit = search.most_rounds(winner.params)
    if not limit:
        return
    name, most_rounds = limit
    if winner.mean("n_rounds") >= (1 - _MARGIN) * most_rounds:
        message = f"The winner was still improving after all {most_rounds} rounds, so raise {name} and search again."
        yield Finding("edge", message)


def _is_best_at(end: _RangeEnd, tied: Sequence[Trial], trials: Sequence[Trial]) -> bool:
    """Tell whether the best scores are at an end, and clearly better there than further in.

    `tied` are the best trials, with the winner first, and `trials` are all that have a value in the range.
    """
    # If no trial was within the margin, the outermost one stands for the end, provided that it is near.
    outermost_distance = min(map(end.distance, trials))
    allowed_distance = max(_MARGIN, min(outermost_distance, _NEAR))
    if any(end.distance(trial) > allowed_distance for trial in tied):
        return False

    # In a short range, the margin is no wider than one value.
    is_short = end.dimension.size <= 1 / _MARGIN
    if is_short:
        return _is_best_at_last_value(end, tied, trials)
    return _is_best_near_end(end, tied[0], trials)


def _is_best_at_last_value(end: _RangeEnd, tied: Sequence[Trial], trials: Sequence[Trial]) -> bool:
    """Tell whether all the best trials have the very last value, and clearly beat the others."""
    last_value = end.value
    if not all(trial.params[end.name] == last_value for trial in tied):
        return False
    further_in = [trial for trial in trials if trial.params[end.name] != last_value]
    return _is_clearly_ahead(tied[0], further_in)


def _is_best_near_end(end: _RangeEnd, winner: Trial, trials: Sequence[Trial]) -> bool:
    """Tell whether most of the best fifth of the trials are near an end, and the winner clearly beats the far ones."""
    ranked = sorted(trials, key=lambda trial: (trial.status != "complete", -trial.mean_score))
    leaders = ranked[: len(trials) // 5 + 1]
    leaders_are_near = np.median([end.distance(trial) for trial in leaders]) < _NEAR
    if not leaders_are_near or len(trials) < _LEAST_TRIALS:
        return False
    further_in = [trial for trial in trials if end.distance(trial) > _NEAR]
    return _is_clearly_ahead(winner, further_in)


def _is_clearly_ahead(winner: Trial, others: Sequence[Trial]) -> bool:
    """Tell whether the winner is ahead of the median of other trials by more than the folds disagree.

    The median is used because the winner would often be clearly ahead of the worst trial by luck alone.
    """
    scores_by_split = defaultdict(list)
    for other in others:
        for split in set(other.splits) & set(winner.splits):
            scores_by_split[split].append(other.scores[split])
    if not scores_by_split:  # There is nothing to compare, so the winner is ahead only if it has no rivals at all.
        return not others
    winner_scores = [winner.scores[split] for split in scores_by_split]
    median_scores = [np.median(scores) for scores in scores_by_split.values()]
    gains = np.subtract(winner_scores, median_scores)

    # With one fold there is no spread to go by, so any gain that isn't tiny counts.
    if len(winner.splits) == 1:
        median_score = winner.mean_score - gains[0]
        return is_clear_gain(winner.mean_score, median_score)
    # If the others share only one fold with the winner, the spread of the winner's own scores serves.
    if len(gains) == 1:
        return bool(gains[0] > 2 * winner.std_score)

    # This is a paired t-test: the 95% interval of the mean gain must lie above zero.
    standard_error = gains.std(ddof=1) / math.sqrt(len(gains))
    critical_value = stdtrit(len(gains) - 1, 0.975)
    return bool(gains.mean() > critical_value * standard_error)


def _cannot_go_further(end: _RangeEnd, search: Search, winner: Trial) -> bool:
    """Tell whether the range ends where the parameter's own valid values do."""
    value = end.value
    owner_path, _, parameter = end.name.rpartition("__")
    if end.is_upper and parameter in ("max_features", "n_components", "k") and _is_number_of_columns(value, search.X):
        return True
    if not end.is_upper and parameter == "n_clusters" and value == 2:  # One cluster has no other to stand apart from.
        return True

    model = search.build(winner.params)
    owner = model.get_params().get(owner_path) if owner_path else model
    intervals = _declared_intervals(owner, parameter)
    if not intervals:
        return _is_customary_limit(end)
    for interval in intervals:
        if interval.is_satisfied_by(value) and not interval.is_satisfied_by(_next_value_beyond(end)):
            return True
    return False


def _is_number_of_columns(value: Any, X: Any) -> bool:
    shape: Any = getattr(X, "shape", ())
    return len(shape) == 2 and value == shape[1]


def _declared_intervals(estimator: Any, parameter: str) -> list[Any]:
    """Return the intervals of valid values that scikit-learn's estimators declare in a private attribute."""
    constraints = getattr(estimator, "_parameter_constraints", {}).get(parameter, ())
    # Among the kinds of constraint, only an interval says which of its ends are `closed`.
    return [constraint for constraint in constraints if hasattr(constraint, "closed")]


def _is_customary_limit(end: _RangeEnd) -> bool:
    """Tell whether parameters usually go no further than this end: down to 0, a count down to 1, or a share up to 1."""
    value = end.value
    is_whole = isinstance(value, Integral)
    if not end.is_upper:
        return bool(value == 0 or (is_whole and value == 1))
    if is_whole or value != 1:
        return False
    # A range that ends at 1.0 is taken for a share, unless it has negative values or a log scale.
    lowest_value = end.dimension.decode(0)
    return lowest_value >= 0 and not end.dimension.log


def _next_value_beyond(end: _RangeEnd) -> Any:
    value = end.value
    step = 1 if end.is_upper else -1
    if isinstance(value, Integral):
        return value + step
    return math.nextafter(value, step * math.inf)
