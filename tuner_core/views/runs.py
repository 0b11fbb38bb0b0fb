"""The runs of a store, side by side."""

import time
from collections.abc import Sequence

from tuner_core.basics.values import printable
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.views.texts import cut, short_name, show_param, show_score

_HEADER = ["run", "started", "problem", "model", "metric", "trials", "CV score", "test score", "ended", "best"]


def compare_runs(runs: Sequence[tuple[int, ResultFields]]) -> str:
    """Return a table, given each run's problem and its result."""
    rows = [_HEADER, *([str(number), *_row(*run)] for number, run in enumerate(runs))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    if len({problem for problem, _ in runs}) > 1:
        lines += ["", "Runs of different problems differ in their data, folds, estimator, scoring or versions."]
    return "\n".join(lines)


def _row(problem: int, result: ResultFields) -> list[str]:
    scores = ["-" if score is None else show_score(result, score) for score in (result.cv_score, result.test_score)]
    best = []
    if result.best_index is not None:
        winner = result.trials[result.best_index]
        best = [f"{short_name(result, name)}={show_param(result, winner, name)}" for name in winner.params]
    return [
        time.strftime("%Y-%m-%d %H:%M", time.localtime(result.started)),
        str(problem),
        printable(result.model),
        printable(result.metric.removeprefix("neg_") if result.negated else result.metric),
        str(len(result.trials)),
        *scores,
        printable(result.stopped),
        cut(", ".join(best), 80),
    ]
