"""Score the estimator as it was given, to say whether tuning helped."""

from collections.abc import Iterator, Sequence
from typing import Any

from tuner_core import Feature, Finding, Holdout, Result, Search, Trial, Workers

# The untuned estimator gets as long as ten of the search's slowest fits, or three seconds if that is more.
_SLOWEST_FITS = 10
_LEAST_SECONDS = 3.0
# But it gets only a tenth of a `time_budget`, or one second if that is more.
_SHARE_OF_BUDGET = 0.1
_LEAST_SECONDS_OF_BUDGET = 1.0
_MOST_TRIALS = 10_000  # The slowest fit is looked for among this many of the latest trials.

_IS_BETTER = Finding(
    "untuned",
    "The estimator as you gave it is clearly better on the test rows than the winner, "
    "so keep it, or widen the space to hold its settings and search again.",
)


class Untuned(Feature):
    """Fits the estimator as the user gave it, and compares it with the final model on the test rows.

    Of several models, it takes the one that has the best trial.
    """

    order = 80  # Features with lower numbers are called first.

    def __init__(self) -> None:
        self._untuned: Any = None

    def use_workers(self, search: Search, result: Result, workers: Workers) -> None:
        """Have a worker fit the untuned estimator, or note in the result why that couldn't be done."""
        if workers.leader is None:
            return
        params = {}
        if search.chooses_model:
            params["model"] = workers.leader.params["model"]
        if _lacks_last_step(search.build(params)):
            return

        try:
            self._untuned = workers.fit_rival(params, _seconds_to_wait(search, result.trials))
        except TimeoutError:
            result.untuned_note = "it was too slow to wait for"
            return
        if self._untuned is None:
            result.untuned_note = "it couldn't be fitted and scored"

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Fill in the untuned estimator's test score and the gain over it, and say if it is clearly better."""
        if holdout is None or self._untuned is None:
            return
        comparison = holdout.compare(self._untuned)
        result.untuned_score = comparison.score
        result.gain_interval = comparison.gain_interval
        untuned_leads = comparison.is_behind  # The comparison speaks of the final model.
        # If the user set limits, such as on a fit's time, the untuned estimator may owe its lead to breaking them.
        if untuned_leads and not result.limits:
            yield _IS_BETTER


def _lacks_last_step(model: Any) -> bool:
    """Tell whether a pipeline ends in a placeholder, such as "passthrough", which only the space fills."""
    steps = getattr(model, "steps", None)
    if isinstance(steps, list) and steps:
        last_step = steps[-1][1]
        return _lacks_last_step(last_step)
    return model is None or isinstance(model, str)


def _seconds_to_wait(search: Search, trials: Sequence[Trial]) -> float:
    """Return how long the untuned estimator may take to be fitted and scored."""
    slowest = 0.0
    for trial in trials[-_MOST_TRIALS:]:
        if trial.status != "failed":
            trial_seconds = trial.mean("fit_time") + trial.mean("score_time")
            seconds_on_all_rows = trial_seconds / trial.fraction
            slowest = max(slowest, seconds_on_all_rows)
    seconds = max(_LEAST_SECONDS, _SLOWEST_FITS * slowest)

    options = search.options
    if options.fit_timeout:
        seconds = min(seconds, options.fit_timeout)
    if options.time_budget:
        seconds_of_budget = max(_LEAST_SECONDS_OF_BUDGET, _SHARE_OF_BUDGET * options.time_budget)
        seconds = min(seconds, seconds_of_budget)
    return seconds
