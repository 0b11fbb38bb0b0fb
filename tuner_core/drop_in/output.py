"""What a drop-in tells its user, in scikit-learn's form: the table, warnings and printed lines."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from tuner_core.basics.values import printable
from tuner_core.contracts.records import Event
from tuner_core.finish.winner import explain_no_winner
from tuner_core.hooks.specs import hookimpl
from tuner_core.process.fit_warnings import warn
from tuner_core.result import Result
from tuner_core.space.space import Params
from tuner_core.trials.trial import Trial
from tuner_core.views.tables import cv_results


def table(rows: Sequence[Trial], params: Sequence[Params], metrics: Sequence[str] | None) -> dict[str, Any]:
    """Return `cv_results_`. `metrics` are their names in the user's order, or None for a single score."""
    results = cv_results(rows, params, several=metrics is not None)
    if metrics is None:
        return results
    by_metric: dict[str | None, dict[str, Any]] = defaultdict(dict)
    for key, column in results.items():
        score = re.fullmatch(r"(?:split\d+|mean|std|rank)_(?:test|train)_(.*)", key)
        by_metric[score[1] if score else None][key] = column
    return {key: column for metric in (None, *metrics) for key, column in by_metric[metric].items()}


def report_failures(
    rows: Sequence[Trial], results: Mapping[str, Any], result: Result, refit: Any, error_score: Any
) -> None:
    """Warn of failed fits and scores, or raise if no candidate has a score."""
    errors = [error for trial in rows for error in trial.failures().values()]
    n_fits = sum(len(trial.splits) for trial in rows)
    fit_errors = Counter(text for cause, text in errors if cause not in ("score", "nan"))
    details = "".join(f"\n{count} fits failed with the following error:\n{text}" for text, count in fit_errors.items())
    if fit_errors.total() == n_fits:
        raise ValueError(f"All the {n_fits} fits failed, so your model is misconfigured, most likely.\n{details}")
    means = [name for name in results if name.startswith(("mean_test_", "mean_train_"))]
    deciding = [name for name in means if name == f"mean_test_{refit}"] or means
    if all(np.isnan(results[name]).all() for name in deciding if name.startswith("mean_test_")):
        raise ValueError(explain_no_winner(result))
    if fit_errors:
        message = (
            f"{fit_errors.total()} fits failed out of a total of {n_fits}.\nThe score on these train-test "
            f"partitions for these parameters will be set to {error_score}.\n{details}"
        )
        warn(message, FitFailedWarning)
    if failed := [text for cause, text in errors if cause == "score"]:
        message = f"Scoring failed in {len(failed)} fits, which score {error_score}. The first:\n{failed[0]}"
        warn(message)
    was_finished = [trial.status != "dropped" for trial in rows]
    for name in means:
        if not np.isfinite(results[name][was_finished]).all():
            message = f"One or more of the {name.split('_')[1]} scores are non-finite: {results[name]}"
            warn(message)


class Log:
    """Prints each fit, for `verbose` above 1."""

    @hookimpl
    def tuner_event(self, event: Event) -> None:
        """Print a finished trial's scores."""
        if event.trial is None:
            return
        params = ", ".join(f"{name}={value}" for name, value in sorted(event.trial.params.items()))
        tests, trains = event.trial.scores, event.trial.column(f"train_{event.metric}")
        for split, (test, train) in enumerate(zip(tests, trains, strict=True)):
            if not event.trial.has(split, 1.0):
                continue
            score = f"{test:.3f}" if math.isnan(train) else f"(train={train:.3f}, test={test:.3f})"
            print(f"[CV {split + 1}/{event.n_splits}] END {printable(params)}; score={score}")
