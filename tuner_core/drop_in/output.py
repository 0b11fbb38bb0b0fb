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

# This matches a column of scores, such as "split0_test_f1" or "mean_train_f1".
_SCORE_COLUMN = re.compile(r"(?:split\d+|mean|std|rank)_(?:test|train)_(?P<metric>.*)")


def make_cv_results(
    trials: Sequence[Trial], candidates: Sequence[Params], metrics: Sequence[str] | None
) -> dict[str, Any]:
    """Return `cv_results_`. `metrics` are their names in the user's order, or None for a single score."""
    results = cv_results(trials, candidates, several=metrics is not None)
    if metrics is None:
        return results

    # scikit-learn puts the times and the parameters first, and then the columns of each metric in turn.
    ordered = {}
    columns_by_metric: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, column in results.items():
        match = _SCORE_COLUMN.fullmatch(name)
        if match:
            columns_by_metric[match["metric"]][name] = column
        else:
            ordered[name] = column
    for metric in metrics:
        ordered.update(columns_by_metric[metric])
    return ordered


def report_failures(
    trials: Sequence[Trial], table: Mapping[str, Any], result: Result, refit: Any, error_score: Any
) -> None:
    """Warn of failed fits and scores, or raise if no candidate has a score.

    `table` is `cv_results_`, and `trials` has the trial behind each of its rows.
    """
    fit_errors, scoring_errors = _errors_of(trials)
    n_fits = sum(len(trial.splits) for trial in trials)
    details = ""
    for error, count in fit_errors.items():
        details += f"\n{count} fits failed with the following error:\n{error}"

    if fit_errors.total() == n_fits:
        raise ValueError(f"All the {n_fits} fits failed, so your model is misconfigured, most likely.\n{details}")
    if _has_no_score(table, refit):
        raise ValueError(explain_no_winner(result))

    if fit_errors:
        message = (
            f"{fit_errors.total()} fits failed out of a total of {n_fits}.\nThe score on these train-test "
            f"partitions for these parameters will be set to {error_score}.\n{details}"
        )
        warn(message, FitFailedWarning)
    if scoring_errors:
        n_failed = len(scoring_errors)
        warn(f"Scoring failed in {n_failed} fits, which score {error_score}. The first:\n{scoring_errors[0]}")
    _warn_of_non_finite_means(trials, table)


def _errors_of(trials: Sequence[Trial]) -> tuple[Counter[str], list[str]]:
    """Return how often each error was raised by a fit, and the errors that were raised in scoring."""
    fit_errors: Counter[str] = Counter()
    scoring_errors = []
    for trial in trials:
        for cause, error in trial.failures().values():
            if cause == "score":
                scoring_errors.append(error)
            elif cause != "nan":  # With "nan", nothing was raised: the score was NaN or infinite.
                fit_errors[error] += 1
    return fit_errors, scoring_errors


def _has_no_score(table: Mapping[str, Any], refit: Any) -> bool:
    """Tell whether every mean test score is NaN: by the metric that `refit` names, or else by all metrics."""
    columns = [name for name in table if name.startswith("mean_test_")]
    selecting_column = f"mean_test_{refit}"
    if selecting_column in columns:
        columns = [selecting_column]
    return all(np.isnan(table[name]).all() for name in columns)


def _warn_of_non_finite_means(trials: Sequence[Trial], table: Mapping[str, Any]) -> None:
    # A trial that a race has dropped lacks some scores on purpose.
    is_finished = [trial.status != "dropped" for trial in trials]
    for name, column in table.items():
        if not name.startswith(("mean_test_", "mean_train_")):
            continue
        if not np.isfinite(column[is_finished]).all():
            side = "test" if name.startswith("mean_test_") else "train"
            warn(f"One or more of the {side} scores are non-finite: {column}")


class Log:
    """The observer that prints a line for each fit, as scikit-learn does with `verbose` above 1."""

    @hookimpl
    def tuner_event(self, event: Event) -> None:
        """Print a finished trial's scores."""
        trial = event.trial
        if trial is None:
            return
        params = ", ".join(f"{name}={value}" for name, value in sorted(trial.params.items()))
        train_scores = trial.column(f"train_{event.metric}")

        for split, test_score in enumerate(trial.scores):
            if trial.has(split, fraction=1.0):
                score = _format_score(train_scores[split], test_score)
                print(f"[CV {split + 1}/{event.n_splits}] END {printable(params)}; score={score}")


def _format_score(train_score: float, test_score: float) -> str:
    if math.isnan(train_score):
        return f"{test_score:.3f}"
    return f"(train={train_score:.3f}, test={test_score:.3f})"
