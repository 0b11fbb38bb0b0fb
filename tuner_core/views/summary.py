"""The one-screen summary, as parts that the terminal and the pages both lay out."""

import math
import textwrap
from collections import Counter

from tuner_core.basics.values import counted, printable
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import MODEL, ROUNDS, Trial
from tuner_core.views.leaderboard import leaders
from tuner_core.views.texts import (
    cut,
    short_name,
    show_figure,
    show_metric,
    show_param,
    show_score,
    show_settings,
    show_value,
)
from tuner_core.views.tradeoffs import measures

_WIDTH = 100
_STATUSES = ("complete", "pending", "dropped", "failed")
_ENDINGS = {
    "patience": "stopped as more search didn't pay",
    "time": "stopped by the time budget",
    "interrupted": "interrupted",
    "error": "ended by an error",
    "unfinished": "still going, or killed",
}


def title(result: ResultFields) -> str:
    """Return the headline."""
    counts = Counter[str](trial.status for trial in result.trials)
    statuses = ", ".join(f"{counts[name]:,} {name}" for name in _STATUSES if counts[name])
    text = f"{result.model}: {counted(len(result.trials), 'trial')}"
    if counts.keys() - {"complete"}:
        text += f" ({statuses})"
    return f"{text}, {_ENDINGS[result.stopped]}" if result.stopped in _ENDINGS else text


def facts(result: ResultFields) -> list[tuple[str, str]]:
    """Return the labelled lines below the leaderboard."""
    lines = [("Metric", show_metric(result))]
    if result.best_params is not None and result.cv_score is not None:
        winner = result.trials[result.best_index]
        lines.append(("Best", _described(result, winner)))
        if ROUNDS in winner.columns:
            lines.append(("Rounds", f"{winner.mean(ROUNDS):.0f}, the mean of its folds' best"))
        lines.append(("CV score", f"{show_score(result, result.cv_score)} (optimistic: the winner was picked by it)"))
    lines += _ensemble(result)
    if result.threshold is not None:
        lines.append(
            ("Threshold", f"{result.threshold:.4g} and up is class {result.threshold_class} (tuned out of fold)")
        )
    if result.test_score is not None:
        ends = sorted(result.test_interval or (), reverse=result.negated)
        interval = f"95% interval {' to '.join(show_score(result, end) for end in ends)}"
        doubt = interval if ends else "no interval: these test rows can't show how far off it may be"
        lines.append(("Test score", f"{show_score(result, result.test_score)} ({doubt})"))
    if result.untuned_score is not None:
        lines.append(("Untuned", _untuned(result)))
    elif result.untuned_note:
        lines.append(("Untuned", f"no score, as {result.untuned_note}"))
    if result.baseline_score is not None:
        lines.append(("Baseline", f"{show_score(result, result.baseline_score)} (a dummy that ignores X)"))
    lines += [*_other_measures(result), *_starts(result), *result.lines]
    lines += [("Split", result.splitting), *_trials_without_fits(result), ("Fits", _fits(result))]
    left = (result.time_budget or 0) - result.seconds
    if result.time_budget and result.stopped == "finished" and left > 0.1 * result.time_budget:
        lines.append(("Time", f"{left:,.1f} s of the budget were left over; {_use_of_time(result)}"))
    if result.fallback_note:
        lines.append(("Workers", f"not used, so the fits ran in this process. {result.fallback_note}"))
    if result.store_changed:
        lines.append(("Store", f"began another run, as the stored ones differ in: {', '.join(result.store_changed)}"))
    return [(printable(label), printable(text)) for label, text in lines]


def _described(result: ResultFields, trial: Trial) -> str:
    if result.models:
        return ": ".join(filter(None, [show_param(result, trial, MODEL), show_settings(trial)]))
    return ", ".join(f"{name}={show_value(value, 80)}" for name, value in trial.params.items())


def _other_measures(result: ResultFields) -> list[tuple[str, str]]:
    """Return a line for the winner's other metrics, and one for the limits."""
    lines: list[tuple[str, str]] = []
    for measure in measures(result)[1:] if result.best_index is not None else ():
        text = f"{measure.name}: {show_figure(measure.value(result.trials[result.best_index]))}"
        score = result.test_scores.get(measure.column.removeprefix("test_"))
        if measure.growth:
            text += " for the final model"
        else:
            text += " in CV" if score is None else f" in CV, {show_figure(measure.sign * score)} in the test"
        lines.append(("" if lines else "Also", text))
    return [*lines, ("Limits", _limits(result))] if result.limits else lines


def _limits(result: ResultFields) -> str:
    bounds = [
        f"{limit.name} {word} {bound:,.12g}"
        for limit in result.limits
        for word, bound in (("at least", limit.low), ("at most", limit.high))
        if math.isfinite(bound)
    ]
    n_outside = len({trial.family for trial in result.trials if trial.status != "failed" and trial.excess})
    return f"{', '.join(bounds)} ({counted(n_outside, 'trial')} outside)"


def _starts(result: ResultFields) -> list[tuple[str, str]]:
    """Return a line on the settings of `start_from`."""
    starts = [trial for trial in result.trials if trial.number < result.n_starts]
    if not (best := tied_for_best(starts)):
        return []
    text = f"from {counted(len(starts), 'known setting')}, with a best CV score of "
    return [("Started", text + show_score(result, best[0].mean_score))]


def _ensemble(result: ResultFields) -> list[tuple[str, str]]:
    if len(result.members) < 2:
        has_rivals = len({trial.family for trial in result.trials if trial.status == "complete"}) > 1
        reason = "no average of finalists did better" if has_rivals else "there was no other finalist"
        return [("Ensemble", f"the winner alone, as {reason}")] if result.members else []
    text = (
        f"{len(result.members)} members, with a CV score of {show_score(result, result.ensemble_cv_score)} (optimistic"
    )
    text += "; picked for better probabilities)" if result.ensemble_cv_score <= result.cv_score else ")"
    if result.predict_seconds:
        whole, winner = (1e6 * seconds for seconds in result.predict_seconds)
        text += f". 1,000 rows take {whole:,.1f} ms to predict, "
        text += f"{whole / winner:.1f} times the winner's {winner:,.1f} ms"
    members = [(f"  {weight:.0%}", _described(result, trial)) for weight, trial in result.ensemble]
    return [("Ensemble", text), *members]


def _untuned(result: ResultFields) -> str:
    def signed(gain: float) -> str:
        return ("-" if gain < 0 else "+") + show_score(result, gain).lstrip("-")

    text = f"the {'best model' if result.models else 'estimator'} as given"
    if result.threshold is not None:
        text += ", at its usual threshold"
    text += ", not held to the limits; tuning gained " if result.limits else "; tuning gained "
    text += signed(result.test_score - result.untuned_score)
    if result.gain_interval:
        text += f", 95% interval {' to '.join(map(signed, result.gain_interval))}"
    return f"{show_score(result, result.untuned_score)} ({text})"


def _use_of_time(result: ResultFields) -> str:
    return "the whole space was searched" if result.is_exhausted else "n_trials=math.inf would use it all"


def _trials_without_fits(result: ResultFields) -> list[tuple[str, str]]:
    """Explain why there are more trials than were asked for."""
    free = [trial for trial in result.trials if trial.is_free]
    if not free:
        return []
    by_number = {trial.number: trial for trial in result.trials}
    source = by_number.get(free[0].family, free[0]).params
    names = [short_name(result, name) for name, value in free[0].params.items() if _differ(value, source.get(name))]
    changed = f"another {' and '.join(names)}" if names else "other values"
    n_proposed = len(result.trials) - len(free)
    return [("Trials", f"{n_proposed:,} were proposed, and their fits also scored {len(free):,} with {changed}")]


def _differ(value: object, other: object) -> bool:
    return show_value(value) != show_value(other)


def _fits(result: ResultFields) -> str:
    if result.stopped == "unfinished":
        return f"{result.n_stored:,} stored so far"
    proposed = (trial for trial in result.trials if not trial.is_free and result.stopped in ("finished", "patience"))
    skipped = sum(not trial.has(split, 1) for trial in proposed for split in range(trial.n_splits))
    on_fewer_rows = (
        f", some on fewer {result.resource}," if any(trial.fractions[0] < 1 for trial in result.trials) else ""
    )
    savings = {"by sharing": result.n_shared, "by dropping trials": skipped, "by the store": result.n_stored}
    saved = ", ".join(f"{count:,} {how}" for how, count in savings.items() if count)
    run = f"{result.n_fits:,} run{on_fewer_rows} in {result.seconds:.1f} s"
    return f"{run}; saved {saved}" if saved else run


def as_plain_text(result: ResultFields) -> str:
    """Lay the summary out for a terminal."""
    lines = [printable(title(result)), "", *_table(*leaders(result)), ""]
    findings = [(printable(f"! {one.code}"), printable(one.message)) for one in result.findings]
    for label, text in facts(result) + findings:
        lines += textwrap.wrap(text, _WIDTH, initial_indent=f"{label} ".ljust(12), subsequent_indent=" " * 12)
    return "\n".join(lines)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Align the columns, cutting the widest until they fit."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    while sum(widths) + 2 * len(widths) > _WIDTH and max(widths[3:], default=0) > 8:
        widths[widths.index(max(widths[3:]), 3)] -= 1
    cells = (
        [cut(cell, width).ljust(width) for cell, width in zip(row, widths, strict=True)] for row in (header, *rows)
    )
    return [cut("  ".join(row).rstrip(), _WIDTH) for row in cells] if rows else []
