"""Notice a pair of numbers that may have been meant as a range."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

from tuner_core import Feature, Finding, Holdout, Result, Search

# A user who names one of these samplers means to try many candidates. Without `n_trials`, they try 60.
_RANDOM_SAMPLERS = ("random", "lhs", "sobol", "bayes", "frugal", "optuna")
_DEFAULT_N_TRIALS = 60


class Pairs(Feature):
    """Says when a space is surprisingly small, and holds a pair of numbers.

    In some tuners `(1, 10)` is a range. Here it is two values, as in scikit-learn.
    """

    order = 45

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name the first such pair, if the space ran out before half of `n_trials` was used."""
        n_trials = _intended_n_trials(search.options)
        if 2 * search.space.size >= n_trials:
            return
        first_pair = next(_pairs(search.options.space), None)
        if first_pair is None:
            return

        name, low, high = first_pair
        range_class = "Int" if _are_whole(low, high) else "Real"
        yield Finding(
            "tuple",
            f"The whole space has only {search.space.size} candidates, as a tuple such as {name}=({low}, {high}) "
            f"means just those two values. For the range between them, write {range_class}({low}, {high}).",
        )


def _intended_n_trials(options: Any) -> Any:
    """Return how many candidates the user meant to try, or 0 if the options don't show that."""
    if options.n_trials:
        return options.n_trials
    if options.stages:
        n_trials = sum(stage.n_trials for stage in options.stages if stage.n_trials)
        if n_trials:
            return n_trials
    if options.sampler in _RANDOM_SAMPLERS:
        return _DEFAULT_N_TRIALS
    return 0


def _pairs(space: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name and the two numbers of each tuple that looks like a range, in a space as the user gave it."""
    if isinstance(space, list | tuple):
        for alternative in space:
            yield from _pairs(alternative)
    elif isinstance(space, Mapping):
        for name, values in space.items():
            if not isinstance(values, tuple) or len(values) != 2:
                continue
            low, high = values
            if _has_values_between(low, high):
                yield name, low, high


def _has_values_between(low: Any, high: Any) -> bool:
    """Tell whether two values are rising numbers, with others of their type between them."""
    if not isinstance(low, Real) or not isinstance(high, Real):
        return False
    gap = float(high) - float(low)
    if _are_whole(low, high):
        return gap > 1
    return gap > 0


def _are_whole(low: Any, high: Any) -> bool:
    return isinstance(low, Integral) and isinstance(high, Integral)
