"""The one-screen summary, as parts that the terminal and the pages both lay out."""

import math
import textwrap
from collections import Counter
from typing import Any

from tuner_core.result_fields import ResultFields
from tuner_core.trials import Trial
from tuner_core.values import as_text, printable
from tuner_core.views.tables import ranked

_WIDTH = 100
_ENDINGS = {
    "time": "stopped by the time budget",
    "interrupted": "interrupted",
    "error": "ended by an error",
    "unfinished": "still going, or killed",
}


def show_value(value: Any, width: int = 40) -> str:
    """Return a parameter's value in a few characters."""
    text = printable(f"{value:.4g}" if isinstance(value, float) and not value.is_integer() else as_text(value))
    return _cut(text, width)


def show_metric(result: ResultFields) -> str:
    """Return the metric's name as people read it: a negated error is an error."""
    return f"{result.metric.removeprefix('neg_')} (lower is better)" if result.negated else result.metric


def show_score(result: ResultFields, score: float) -> str:
    """Return a score with about four digits, and an error with its natural sign."""
    size = abs(score if result.cv_score is None else result.cv_score)  # one format for all of a result's scores
    score = (-score if result.negated else score) + 0.0
    if math.isnan(score):
        return "-"
    if 0 < size < 0.001 or max(size, abs(score)) >= 1e9:
        return f"{score:.3e}"
    return f"{score:.4f}" if size < 100 else f"{score:,.1f}"


def title(result: ResultFields) -> str:
    """Return the headline."""
    counts = Counter(trial.status for trial in result.trials)
    statuses = ", ".join(f"{counts[name]:,} {name}" for name in ("complete", "dropped", "failed") if counts[name])
    text = f"{result.model}: {len(result.trials):,} trials" + (f" ({statuses})" if counts.keys() - {"complete"} else "")
    return f"{text}, {_ENDINGS[result.stopped]}" if result.stopped in _ENDINGS else text


def leaderboard(result: ResultFields, n_rows: int) -> tuple[list[str], list[list[str]]]:
    """Return the header and rows of the best trials. The winner is starred, and always among them."""
    order = ranked(result.trials)
    if result.best_index is not None:
        winner = result.trials[result.best_index]
        order.remove(winner)
        ahead = (one for one in order if one.status == "complete" and one.mean_score > winner.mean_score)
        order.insert(sum(not math.isclose(one.mean_score, winner.mean_score, rel_tol=1e-13) for one in ahead), winner)
        shown = [(place, one) for place, one in enumerate(order, 1) if place <= n_rows or one is winner]
    else:
        winner, shown = None, list(enumerate(order[:n_rows], 1))
    names = [name for name in result.scales if any(name in trial.params for _, trial in shown)]
    rows = [
        [
            f"{place}*" if trial is winner else str(place),
            show_score(result, trial.mean_score),
            _spread(result, trial),
            *(show_value(trial.params[name]) if name in trial.params else "" for name in names),
        ]
        for place, trial in shown
    ]
    return ["", "CV score", "± folds", *(short_name(result, name) for name in names)], rows


def leaders(result: ResultFields) -> tuple[list[str], list[list[str]]]:
    """Return the top of the leaderboard. Scores on fewer folds don't compare, so it ends with the complete trials."""
    return leaderboard(result, min(5, sum(trial.status == "complete" for trial in result.trials) or 5))


def short_name(result: ResultFields, name: str) -> str:
    """Return a parameter's name without its steps, unless they tell it from another."""
    own = name.rpartition("__")[2]
    return printable(own if sum(other.rpartition("__")[2] == own for other in result.scales) == 1 else name)


def _spread(result: ResultFields, trial: Trial) -> str:
    return show_score(result, trial.std_score).lstrip("-") if trial.status == "complete" else trial.status


def facts(result: ResultFields) -> list[tuple[str, str]]:
    """Return the labelled lines below the leaderboard."""
    lines = [("Metric", show_metric(result))]
    if result.best_params is not None and result.cv_score is not None:
        lines.append(
            ("Best", ", ".join(f"{name}={show_value(value, 80)}" for name, value in result.best_params.items()))
        )
        lines.append(("CV score", f"{show_score(result, result.cv_score)} (optimistic: the winner was picked by it)"))
    if result.test_score is not None:
        ends = sorted(result.test_interval or (), reverse=result.negated)
        interval = f"95% interval {' to '.join(show_score(result, end) for end in ends)}"
        doubt = interval if ends else "no interval: these test rows can't show how far off it may be"
        lines.append(("Test score", f"{show_score(result, result.test_score)} ({doubt})"))
    if result.baseline_score is not None:
        lines.append(("Baseline", f"{show_score(result, result.baseline_score)} (a dummy that ignores X)"))
    lines += [("Split", result.splitting), ("Fits", _fits(result))]
    if result.store_changed:
        lines.append(("Store", f"began another run, as the stored ones differ in: {', '.join(result.store_changed)}"))
    return [(label, printable(text)) for label, text in lines]


def _fits(result: ResultFields) -> str:
    if result.stopped == "unfinished":
        return f"{result.n_stored:,} stored so far"
    proposed = (trial for trial in result.trials if not trial.is_free and result.stopped == "finished")
    skipped = sum(not trial.has(split, 1) for trial in proposed for split in range(trial.n_splits))
    on_fewer_rows = ", some on fewer rows," if any(trial.fractions[0] < 1 for trial in result.trials) else ""
    savings = {"by sharing": result.n_shared, "by dropping trials": skipped, "by the store": result.n_stored}
    saved = ", ".join(f"{count:,} {how}" for how, count in savings.items() if count)
    return f"{result.n_fits:,} run{on_fewer_rows} in {result.seconds:.1f} s; saved {saved or 0}"


def as_plain_text(result: ResultFields) -> str:
    """Lay the summary out for a terminal."""
    lines = [printable(title(result)), "", *_table(*leaders(result)), ""]
    for label, text in facts(result) + [(f"! {one.code}", printable(one.message)) for one in result.findings]:
        lines += textwrap.wrap(text, _WIDTH, initial_indent=label.ljust(12), subsequent_indent=" " * 12)
    return "\n".join(lines)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Align the columns, cutting the widest until they fit."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    while sum(widths) + 2 * len(widths) > _WIDTH and max(widths[3:], default=0) > 8:
        widths[widths.index(max(widths[3:]), 3)] -= 1
    cells = (
        [_cut(cell, width).ljust(width) for cell, width in zip(row, widths, strict=True)] for row in (header, *rows)
    )
    return [_cut("  ".join(row).rstrip(), _WIDTH) for row in cells] if rows else []


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
