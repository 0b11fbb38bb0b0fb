"""Turn `select` into the function that picks a winner among the complete trials."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tuner_core.basics.errors import unknown_name_message
from tuner_core.basics.values import is_number
from tuner_core.space.space import Space, dimensions_named
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import Trial

Selector = Callable[[Sequence[Trial]], Trial]


def make_selector(select: Any, space: Space) -> Selector:
    """Return the function for the `select` option."""
    if callable(select):
        return partial(_by_function, select)
    spec = dict(select) if isinstance(select, Mapping) else {"name": select}
    if spec == {"name": "best"}:
        return _best

    simpler = spec.pop("simpler", None)
    if spec != {"name": "one_se"} or not _holds_directions(simpler):
        raise ValueError(
            'select must be "best", a function, or the one-standard-error rule with the way that is simpler, '
            f'as in {{"name": "one_se", "simpler": {{"max_depth": "lower", "alpha": "higher"}}}}, not {select!r}.'
        )
    for name in simpler:
        if name not in space.dimensions:
            raise ValueError(unknown_name_message("parameter in select:", name, space.dimensions))
    return partial(_one_standard_error, simpler, space)


def _holds_directions(simpler: Any) -> bool:
    if not isinstance(simpler, Mapping) or not simpler:
        return False
    return all(direction in ("lower", "higher") for direction in simpler.values())


def _best(trials: Sequence[Trial]) -> Trial:
    """Pick the highest mean score."""
    return tied_for_best(trials)[0]


def _one_standard_error(simpler: Mapping[str, str], space: Space, trials: Sequence[Trial]) -> Trial:
    """Pick the simplest trial within a standard error of the best. Each parameter breaks the ties of the one before."""
    best = _best(trials)
    # `std_score` divides by n, so dividing that by the root of n - 1 gives the usual standard error of a mean.
    standard_error = best.std_score / math.sqrt(max(best.n_splits - 1, 1))
    lowest_score = best.mean_score - standard_error
    near = [trial for trial in trials if trial.mean_score >= lowest_score]

    for name, direction in simpler.items():
        sizes = [_size(trial, name, space) for trial in near]
        simplest = min(sizes) if direction == "lower" else max(sizes)
        near = [trial for trial, size in zip(near, sizes, strict=True) if size == simplest]
    return _best(near)


def _size(trial: Trial, name: str, space: Space) -> float:
    """Return a number by which to order a parameter's value: the value itself, or else its position in the space."""
    value = trial.params.get(name)
    if value is None:  # None usually means no limit, as in `max_depth=None`.
        return math.inf
    if is_number(value):
        return float(value)
    for dimension in dimensions_named(name, space):
        if value in dimension:
            return dimension.encode(value)
    return math.inf


def _by_function(function: Callable[[Sequence[Trial]], Trial], trials: Sequence[Trial]) -> Trial:
    chosen = function(list(trials))
    if not any(chosen is trial for trial in trials):
        raise ValueError(f"The select function must return one of the trials that it is given, not {chosen!r:.80}.")
    return chosen
