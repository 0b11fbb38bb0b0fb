"""Score the estimator as it was given, to say whether tuning helped."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from tuner_core import Feature, Finding, Holdout, Result, Search, Trial, Workers

_LEAST_SECONDS = 3.0
_SLOWEST_FITS = 10  # it may take as long as this many of the search's slowest fits
_IS_BETTER = Finding(
    "untuned",
    "The estimator as you gave it is clearly better on the test rows than the winner, "
    "so keep it, or widen the space to hold its settings and search again.",
)


class Untuned(Feature):
    """Of several models, it scores that of the best trial."""

    order = 80

    def __init__(self) -> None:
        self._rival: Any = None

    def use_workers(self, search: Search, result: Result, workers: Workers) -> None:
        """Have it fitted, or note in the result why that couldn't be done."""
        if workers.leader is None:
            return
        params = {"model": workers.leader.params["model"]} if search.chooses_model else {}
        if _lacks_last_step(search.build(params)):
            return
        try:
            self._rival = workers.fit_rival(params, _patience(search, result.trials))
        except TimeoutError:
            result.untuned_note = "it was too slow to wait for"
            return
        if self._rival is None:
            result.untuned_note = "it couldn't be fitted and scored"

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Fill in its score and the gain over it."""
        if holdout is None or self._rival is None:
            return
        comparison = holdout.compare(self._rival)
        result.untuned_score = comparison.score
        result.gain_interval = comparison.gain_interval
        if comparison.is_behind and not result.limits:  # or it may owe its lead to breaking them
            yield _IS_BETTER


def _lacks_last_step(model: Any) -> bool:
    """Tell whether a pipeline ends in a placeholder, which only the space fills."""
    while isinstance(steps := getattr(model, "steps", None), list) and steps:
        model = steps[-1][1]
    return model is None or isinstance(model, str)


def _patience(search: Search, trials: Sequence[Trial]) -> float:
    slowest = 0.0
    for trial in trials[-10_000:]:
        if trial.status != "failed":
            slowest = max(slowest, (trial.mean("fit_time") + trial.mean("score_time")) / trial.fraction)
    of_budget = max(1.0, 0.1 * (search.options.time_budget or math.inf))
    return min(max(_LEAST_SECONDS, _SLOWEST_FITS * slowest), search.options.fit_timeout or math.inf, of_budget)
