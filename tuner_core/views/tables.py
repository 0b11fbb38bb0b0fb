"""Trials in their order of merit, and as tables: scikit-learn's `cv_results_`, and a pandas frame."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import ROUNDS, TIMES, Limit, Trial


def winner_of(result: ResultFields) -> Trial | None:
    """Return the trial that has won, if any."""
    if result.best_index is None:
        return None
    return result.trials[result.best_index]


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials from best to worst: complete ones, then dropped ones by how far they came, then failed ones."""

    def sort_key(trial: Trial) -> tuple[Any, ...]:
        if trial.status == "failed":
            return (1,)
        n_folds = len(trial.splits)
        # `excess` is how far a trial lies outside the search's limits.
        return 0, -trial.fraction, -n_folds, trial.excess, -trial.mean_score

    return sorted(trials, key=sort_key)


def metric_names(trials: Sequence[Trial], part: str = "test") -> list[str]:
    """Return the metrics that were recorded on the validation ("test") or "train" rows."""
    prefix = f"{part}_"
    columns = _distinct_names(trial.columns for trial in trials)
    return [column.removeprefix(prefix) for column in columns if column.startswith(prefix)]


def cv_results(trials: Sequence[Trial], params: Sequence[Mapping[str, Any]], several: bool) -> dict[str, Any]:
    """Return scikit-learn's `cv_results_`, given each trial's `params` as they are to be shown.

    Unless there are `several` metrics, the metric is called "score".
    """
    if not trials:
        return {"params": []}

    results: dict[str, Any] = {}
    for column in TIMES:
        results |= _mean_and_std(column, _values_by_split(trials, column))
    if _has_rounds(trials):
        results |= _mean_and_std(ROUNDS, _values_by_split(trials, ROUNDS))

    for name in _distinct_names(params):
        results[f"param_{name}"] = _masked_column(params, name)
    results["params"] = list(params)

    has_train_scores = bool(metric_names(trials, "train"))
    selecting_metric = trials[0].metric
    for metric in dict.fromkeys([selecting_metric, *metric_names(trials)]):
        name = metric if several else "score"
        results |= _score_results(f"test_{name}", _values_by_split(trials, f"test_{metric}"))
        results[f"rank_test_{name}"] = _ranks(results[f"mean_test_{name}"])
        if has_train_scores:
            results |= _score_results(f"train_{name}", _values_by_split(trials, f"train_{metric}"))
    return results


def status_columns(trials: Sequence[Trial], results: Mapping[str, Any]) -> dict[str, Any]:
    """Return what to change in `cv_results_`: new ranks with the trials that can win first, and a `status`."""
    is_eligible = [can_win(trial) for trial in trials]
    columns = {}
    for name in results:
        if name.startswith("rank_"):
            means = results[name.replace("rank", "mean", 1)]
            columns[name] = _ranks(np.where(is_eligible, means, np.nan))
    columns["status"] = _statuses(trials)
    return columns


def _values_by_split(trials: Sequence[Trial], column: str) -> NDArray[np.float64]:
    """Return an array with a row for each trial and a column for each split."""
    return np.array([trial.column(column) for trial in trials])


def _score_results(name: str, scores: NDArray[np.float64]) -> dict[str, Any]:
    n_splits = scores.shape[1]
    by_split = {f"split{split}_{name}": scores[:, split] for split in range(n_splits)}
    return by_split | _mean_and_std(name, scores)


def _mean_and_std(name: str, values: NDArray[np.float64]) -> dict[str, Any]:
    with np.errstate(invalid="ignore"):
        return {
            f"mean_{name}": values.mean(axis=1),
            f"std_{name}": values.std(axis=1),
        }


def _masked_column(params: Sequence[Mapping[str, Any]], name: str) -> Any:
    """Return an array of one parameter's values, which is masked where a candidate lacks the parameter."""
    rows = [row for row, candidate in enumerate(params) if name in candidate]
    values = [params[row][name] for row in rows]
    are_numbers = all(isinstance(value, int | float | np.number | np.bool_) for value in values)
    dtype = np.array(values).dtype if are_numbers else object

    column = np.ma.MaskedArray(np.empty(len(params), dtype), mask=True)
    data = column.data
    # They are set one at a time, so that NumPy doesn't take a tuple or a list for several values.
    for row, value in zip(rows, values, strict=True):
        data[row] = value
    mask = np.ma.getmaskarray(column)
    mask[rows] = False
    return column


def frame(trials: Sequence[Trial], limits: Sequence[Limit], has_times: bool) -> Any:
    """Return a pandas frame with a row per trial."""
    import pandas as pd

    columns = _score_columns(trials)
    if _has_rounds(trials):
        columns[ROUNDS] = _means(trials, ROUNDS)
    columns |= _limit_columns(trials, limits)
    if has_times:
        for name in TIMES:
            columns[f"mean_{name}"] = _means(trials, name)
    columns["fraction"] = [trial.fraction for trial in trials]
    columns["error"] = [trial.error for trial in trials]

    param_columns = {}
    for name in _distinct_names(trial.params for trial in trials):
        values = [trial.params.get(name, np.nan) for trial in trials]
        series = pd.Series(values, dtype=object)
        # A column with None keeps its objects, or None would turn into NaN.
        if not any(value is None for value in series):
            series = series.infer_objects()
        heading = f"param_{name}" if name in columns else name
        param_columns[heading] = series
    return pd.DataFrame(param_columns | columns).rename_axis("trial")


def _score_columns(trials: Sequence[Trial]) -> dict[str, Any]:
    """Return the frame's columns for the status, the rank and the metrics."""
    means = np.array([trial.mean_score for trial in trials], dtype=float)
    is_eligible = [can_win(trial) for trial in trials]
    ranks = _ranks(np.where(is_eligible, means, np.nan))
    columns: dict[str, Any] = {
        "status": _statuses(trials),
        "rank": ranks,
        "mean_score": means,
        "std_score": [trial.std_score for trial in trials],
    }

    scores_by_trial = [trial.scores for trial in trials]
    for split, scores in enumerate(zip(*scores_by_trial, strict=True)):
        columns[f"split{split}_score"] = scores

    for part in ("test", "train"):
        for metric in metric_names(trials, part):
            is_mean_score = part == "test" and metric == trials[0].metric
            if not is_mean_score:
                columns[f"mean_{part}_{metric}"] = _means(trials, f"{part}_{metric}")
    return columns


def _limit_columns(trials: Sequence[Trial], limits: Sequence[Limit]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for limit in limits:
        if limit.growth:  # The limit is on the final model, which may be larger than the folds' models.
            columns[f"final_{limit.name}"] = [limit.value(trial) for trial in trials]
    if limits:
        columns["within_limits"] = [trial.is_within_limits for trial in trials]
    return columns


def _ranks(means: NDArray[np.float64]) -> Any:
    """Return the rank of each mean, from 1 for the highest. NaN comes last, and a tie shares the best of its ranks."""
    losses = -np.where(np.isnan(means), -np.inf, means)
    n_better = np.searchsorted(np.sort(losses), losses)
    return (n_better + 1).astype(np.int32)


def _means(trials: Sequence[Trial], column: str) -> list[float]:
    return [trial.mean(column) for trial in trials]


def _statuses(trials: Sequence[Trial]) -> Any:
    return np.array([trial.status for trial in trials], dtype=object)


def _has_rounds(trials: Sequence[Trial]) -> bool:
    return any(ROUNDS in trial.columns for trial in trials)


def _distinct_names(groups: Iterable[Iterable[str]]) -> list[str]:
    """Return each name in some groups once, in the order in which they first appear."""
    return list(dict.fromkeys(name for group in groups for name in group))
