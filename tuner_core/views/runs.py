"""The runs of a store, side by side."""

import time
from collections.abc import Sequence

from tuner_core.basics.values import printable
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.views.tables import winner_of
from tuner_core.views.texts import aligned, column_widths, cut, metric_name, short_name, show_param, show_score

_HEADER = ["run", "started", "problem", "model", "metric", "trials", "CV score", "test score", "ended", "best"]


def compare_runs(runs: Sequence[tuple[int, ResultFields]]) -> str:
    """Return a table as text. Each run is a pair of its problem's number and its result.

    Runs of one problem have the same data, folds, estimator and scoring.
    """
    rows = [_HEADER]
    for number, (problem, result) in enumerate(runs):
        rows.append(_row(number, problem, result))
    widths = column_widths(rows)
    lines = [aligned(row, widths) for row in rows]

    problems = {problem for problem, _ in runs}
    if len(problems) > 1:
        lines += ["", "Runs of different problems differ in their data, folds, estimator, scoring or versions."]
    return "\n".join(lines)


def _row(number: int, problem: int, result: ResultFields) -> list[str]:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(result.started))
    return [
        str(number),
        started,
        str(problem),
        printable(result.model),
        printable(metric_name(result)),
        str(len(result.trials)),
        _score_or_dash(result, result.cv_score),
        _score_or_dash(result, result.test_score),
        printable(result.stopped),
        cut(_best_params(result), 80),
    ]


def _score_or_dash(result: ResultFields, score: float | None) -> str:
    return "-" if score is None else show_score(result, score)


def _best_params(result: ResultFields) -> str:
    winner = winner_of(result)
    if winner is None:
        return ""
    settings = [f"{short_name(result, name)}={show_param(result, winner, name)}" for name in winner.params]
    return ", ".join(settings)
