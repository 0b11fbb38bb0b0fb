"""Notice a pair of numbers that may have been meant as a range."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

from tuner_core import Feature, Finding, Holdout, Result, Search


class Pairs(Feature):
    """In some tuners `(1, 10)` is a range. Here it is two values, as in scikit-learn."""

    order = 45

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name the first such pair, if the space ran out before half of `n_trials` was used."""
        options = search.options
        budget = options.n_trials or sum(stage.n_trials or 0 for stage in options.stages or ())
        # A sampler that draws at random is named in order to try many candidates.
        if not budget and options.sampler in ("random", "lhs", "sobol", "bayes", "frugal", "optuna"):
            budget = 60
        if 2 * search.space.size >= budget:
            return
        for name, (low, high) in _pairs(options.space):
            kind = "Int" if isinstance(low, Integral) and isinstance(high, Integral) else "Real"
            yield Finding(
                "tuple",
                f"The whole space has only {search.space.size} candidates, as a tuple such as {name}=({low}, {high}) "
                f"means just those two values. For the range between them, write {kind}({low}, {high}).",
            )
            return


def _pairs(spec: Any) -> Iterator[tuple[str, tuple[Any, Any]]]:
    if isinstance(spec, list | tuple):
        for alternative in spec:
            yield from _pairs(alternative)
    elif isinstance(spec, Mapping):
        for name, values in spec.items():
            if isinstance(values, tuple) and len(values) == 2 and _is_span(*values):
                yield name, values


def _is_span(low: Any, high: Any) -> bool:
    """Tell whether other values lie between two numbers."""
    if not isinstance(low, Real) or not isinstance(high, Real):
        return False
    are_whole = isinstance(low, Integral) and isinstance(high, Integral)
    return float(high) - float(low) > (1 if are_whole else 0)
