"""Trials as tables: scikit-learn's `cv_results_`, and a pandas frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import ROUNDS, TIMES, Limit, Trial


def metric_names(trials: Sequence[Trial], part: str = "test") -> list[str]:
    """Return the metrics that were recorded on the validation ("test") or "train" rows."""
    columns = dict.fromkeys(name for trial in trials for name in trial.columns)
    return [name.removeprefix(f"{part}_") for name in columns if name.startswith(f"{part}_")]


def cv_results(trials: Sequence[Trial], params: Sequence[Mapping[str, Any]], several: bool) -> dict[str, Any]:
    """Return scikit-learn's `cv_results_`. A lone metric is called "score"."""
    if not trials:
        return {"params": []}
    results: dict[str, Any] = {}

    def add(column: str, name: str, per_split: bool) -> None:
        values = np.array([trial.column(column) for trial in trials])
        if per_split:
            results.update({f"split{split}_{name}": values[:, split] for split in range(values.shape[1])})
        with np.errstate(invalid="ignore"):
            results[f"mean_{name}"], results[f"std_{name}"] = values.mean(axis=1), values.std(axis=1)

    add("fit_time", "fit_time", per_split=False)
    add("score_time", "score_time", per_split=False)
    if any(ROUNDS in trial.columns for trial in trials):
        add(ROUNDS, ROUNDS, per_split=False)
    for name in dict.fromkeys(name for one in params for name in one):
        results[f"param_{name}"] = _masked(
            {row: one[name] for row, one in enumerate(params) if name in one}, len(params)
        )
    results["params"] = list(params)
    trained = metric_names(trials, "train")
    for metric in dict.fromkeys([trials[0].metric, *metric_names(trials)]):
        name = metric if several else "score"
        add(f"test_{metric}", f"test_{name}", per_split=True)
        results[f"rank_test_{name}"] = _rank(results[f"mean_test_{name}"])
        if trained:
            add(f"train_{metric}", f"train_{name}", per_split=True)
    return results


def status_columns(trials: Sequence[Trial], results: Mapping[str, Any]) -> dict[str, Any]:
    """Return a `status` column, and ranks in which the trials that can win come first."""
    statuses = np.array([trial.status for trial in trials], dtype=object)
    means = {name: results[name.replace("rank", "mean", 1)] for name in results if name.startswith("rank_")}
    eligible = [can_win(trial) for trial in trials]
    return {name: _rank(np.where(eligible, mean, np.nan)) for name, mean in means.items()} | {"status": statuses}


def _rank(means: NDArray[np.float64]) -> Any:
    losses = -np.where(np.isnan(means), -np.inf, means)
    return (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)  # a tie shares the best of its places


def _masked(values: Mapping[int, Any], n_rows: int) -> Any:
    listed = list(values.values())
    dtype = (
        np.array(listed).dtype
        if all(isinstance(value, int | float | np.number | np.bool_) for value in listed)
        else object
    )
    column = np.ma.MaskedArray(np.empty(n_rows, dtype), mask=True)
    data = column.data
    for row, value in values.items():
        data[row] = value
    np.ma.getmaskarray(column)[list(values)] = False
    return column


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials from best to worst: complete ones, then dropped ones by how far they came, then failed ones."""

    def standing(trial: Trial) -> tuple[Any, ...]:
        if trial.status == "failed":
            return (1,)
        return 0, -trial.fraction, -len(trial.splits), trial.excess, -trial.mean_score

    return sorted(trials, key=standing)


def frame(trials: Sequence[Trial], limits: Sequence[Limit], has_times: bool) -> Any:
    """Return a pandas frame with a row per trial."""
    import pandas as pd

    means = np.array([trial.mean_score for trial in trials], dtype=float)
    statuses = np.array([trial.status for trial in trials], dtype=object)
    columns: dict[str, Any] = {
        "status": statuses,
        "rank": _rank(np.where([can_win(trial) for trial in trials], means, np.nan)),
        "mean_score": means,
        "std_score": [trial.std_score for trial in trials],
    }
    for split, scores in enumerate(zip(*(trial.scores for trial in trials), strict=True)):
        columns[f"split{split}_score"] = scores
    for part in ("test", "train"):
        for metric in metric_names(trials, part):
            if (part, metric) != ("test", trials[0].metric):
                columns[f"mean_{part}_{metric}"] = [trial.mean(f"{part}_{metric}") for trial in trials]
    if any(ROUNDS in trial.columns for trial in trials):
        columns[ROUNDS] = [trial.mean(ROUNDS) for trial in trials]
    for limit in (one for one in limits if one.growth):
        columns[f"final_{limit.name}"] = [limit.value(trial) for trial in trials]
    if limits:
        columns["within_limits"] = [not trial.excess for trial in trials]
    if has_times:
        columns |= {f"mean_{name}": [trial.mean(name) for trial in trials] for name in TIMES}
    columns["fraction"] = [trial.fraction for trial in trials]
    columns["error"] = [trial.error for trial in trials]
    params = {}
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        values = pd.Series([trial.params.get(name, np.nan) for trial in trials], dtype=object)
        has_none = any(value is None for value in values)  # which must not turn into NaN
        params[f"param_{name}" if name in columns else name] = values if has_none else values.infer_objects()
    return pd.DataFrame(params | columns).rename_axis("trial")
