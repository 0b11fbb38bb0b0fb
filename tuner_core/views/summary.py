"""The one-screen summary, as a title and labelled lines that the terminal and the pages both lay out."""

import math
import textwrap
from collections import Counter

from tuner_core.basics.values import counted, printable
from tuner_core.contracts.records import Line
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import MODEL, ROUNDS, Trial
from tuner_core.views.leaderboard import Leaderboard, short_leaderboard
from tuner_core.views.tables import winner_of
from tuner_core.views.texts import (
    COLUMN_GAP,
    aligned,
    column_widths,
    cut,
    short_name,
    show_figure,
    show_metric,
    show_param,
    show_score,
    show_settings,
    show_test_interval,
    show_value,
)
from tuner_core.views.tradeoffs import Measure, other_measures

_WIDTH = 100
_LABEL_WIDTH = 12
_N_UNCUT_COLUMNS = 3  # These are the rank, the score and its spread.
_MIN_CUT_WIDTH = 8
_LEFTOVER_SHARE = 0.1  # More of the time budget than this must be left for the summary to say so.

_STATUSES = ("complete", "pending", "dropped", "failed")
_ENDINGS = {
    "patience": "stopped as more search didn't pay",
    "time": "stopped by the time budget",
    "interrupted": "interrupted",
    "error": "ended by an error",
    "unfinished": "still going, or killed",
}


def as_plain_text(result: ResultFields) -> str:
    """Lay the summary out for a terminal."""
    lines = [printable(title(result)), ""]
    lines += _table_lines(short_leaderboard(result))
    lines.append("")

    labelled_lines = facts(result)
    for finding in result.findings:
        labelled_lines.append(Line(printable(f"! {finding.code}"), printable(finding.message)))
    for label, text in labelled_lines:
        first_indent = f"{label} ".ljust(_LABEL_WIDTH)
        lines += textwrap.wrap(text, _WIDTH, initial_indent=first_indent, subsequent_indent=" " * _LABEL_WIDTH)
    return "\n".join(lines)


def _table_lines(table: Leaderboard) -> list[str]:
    """Align the columns, cutting the widest until they fit."""
    if not table.rows:
        return []
    rows = [table.header, *table.rows]
    widths = column_widths(rows)

    gaps = len(COLUMN_GAP) * len(widths)
    while sum(widths) + gaps > _WIDTH:
        widest = max(widths[_N_UNCUT_COLUMNS:], default=0)
        if widest <= _MIN_CUT_WIDTH:
            break
        column = widths.index(widest, _N_UNCUT_COLUMNS)
        widths[column] -= 1
    return [cut(aligned(row, widths), _WIDTH) for row in rows]


def title(result: ResultFields) -> str:
    """Return the headline, as in "SVC: 30 trials (9 complete, 21 dropped), interrupted"."""
    text = f"{result.model}: {counted(len(result.trials), 'trial')}"

    counts = Counter[str](trial.status for trial in result.trials)
    if counts["complete"] < len(result.trials):
        statuses = [f"{counts[status]:,} {status}" for status in _STATUSES if counts[status]]
        text += f" ({', '.join(statuses)})"
    if result.stopped in _ENDINGS:
        text += f", {_ENDINGS[result.stopped]}"
    return text


def facts(result: ResultFields) -> list[Line]:
    """Return the labelled lines below the leaderboard."""
    lines = [Line("Metric", show_metric(result))]
    lines += _winner_lines(result)
    lines += _ensemble_lines(result)
    lines += _threshold_lines(result)
    lines += _test_lines(result)
    lines += _other_measure_lines(result)
    lines += _limit_lines(result)
    lines += _start_lines(result)
    lines += result.lines
    lines.append(Line("Split", result.splitting))
    lines += _free_trial_lines(result)
    lines.append(Line("Fits", _describe_fits(result)))
    lines += _time_lines(result)

    if result.fallback_note:
        lines.append(Line("Workers", f"not used, so the fits ran in this process. {result.fallback_note}"))
    if result.store_changed:
        differences = ", ".join(result.store_changed)
        lines.append(Line("Store", f"began another run, as the stored ones differ in: {differences}"))
    return [Line(printable(label), printable(text)) for label, text in lines]


def _winner_lines(result: ResultFields) -> list[Line]:
    winner = winner_of(result)
    if winner is None:
        return []
    lines = [Line("Best", _describe_params(result, winner))]
    if ROUNDS in winner.columns:
        lines.append(Line("Rounds", f"{winner.mean(ROUNDS):.0f}, the mean of its folds' best"))
    cv_score = show_score(result, result.cv_score)
    lines.append(Line("CV score", f"{cv_score} (optimistic: the winner was picked by it)"))
    return lines


def _describe_params(result: ResultFields, trial: Trial) -> str:
    if result.models:
        texts = [show_param(result, trial, MODEL), show_settings(trial)]
        return ": ".join(text for text in texts if text)
    return ", ".join(f"{name}={show_value(value, width=80)}" for name, value in trial.params.items())


def _ensemble_lines(result: ResultFields) -> list[Line]:
    n_members = len(result.members)
    if n_members == 0:
        return []
    if n_members == 1:
        families = {trial.family for trial in result.trials if trial.status == "complete"}
        reason = "no average of finalists did better" if len(families) > 1 else "there was no other finalist"
        return [Line("Ensemble", f"the winner alone, as {reason}")]

    remark = "optimistic"
    if result.ensemble_cv_score <= result.cv_score:
        remark += "; picked for better probabilities"
    cv_score = show_score(result, result.ensemble_cv_score)
    text = f"{n_members} members, with a CV score of {cv_score} ({remark})"

    if result.predict_seconds:
        # Seconds for a row become milliseconds for a thousand rows.
        ensemble_ms, winner_ms = (1e6 * seconds for seconds in result.predict_seconds)
        text += f". 1,000 rows take {ensemble_ms:,.1f} ms to predict, "
        text += f"{ensemble_ms / winner_ms:.1f} times the winner's {winner_ms:,.1f} ms"

    lines = [Line("Ensemble", text)]
    for weight, trial in result.ensemble:
        lines.append(Line(f"  {weight:.0%}", _describe_params(result, trial)))
    return lines


def _threshold_lines(result: ResultFields) -> list[Line]:
    if result.threshold is None:
        return []
    return [Line("Threshold", f"{result.threshold:.4g} and up is class {result.threshold_class} (tuned out of fold)")]


def _test_lines(result: ResultFields) -> list[Line]:
    """Return the scores on the test rows: of the final model, of the untuned one and of a dummy."""
    lines = []
    if result.test_score is not None:
        if result.test_interval:
            interval = f"95% interval {show_test_interval(result)}"
        else:
            interval = "no interval: these test rows can't show how far off it may be"
        lines.append(Line("Test score", f"{show_score(result, result.test_score)} ({interval})"))

    if result.untuned_score is not None:
        lines.append(Line("Untuned", _describe_untuned(result)))
    elif result.untuned_note:
        lines.append(Line("Untuned", f"no score, as {result.untuned_note}"))

    if result.baseline_score is not None:
        lines.append(Line("Baseline", f"{show_score(result, result.baseline_score)} (a dummy that ignores X)"))
    return lines


def _describe_untuned(result: ResultFields) -> str:
    remark = "the best model as given" if result.models else "the estimator as given"
    if result.threshold is not None:
        remark += ", at its usual threshold"
    if result.limits:
        remark += ", not held to the limits"

    gain = result.test_score - result.untuned_score
    remark += f"; tuning gained {_show_gain(result, gain)}"
    if result.gain_interval:
        ends = [_show_gain(result, end) for end in result.gain_interval]
        remark += f", 95% interval {' to '.join(ends)}"
    return f"{show_score(result, result.untuned_score)} ({remark})"


def _show_gain(result: ResultFields, gain: float) -> str:
    """Return a difference of scores with "+" for an improvement, also where the metric is an error."""
    sign = "-" if gain < 0 else "+"
    return sign + show_score(result, gain).lstrip("-")


def _other_measure_lines(result: ResultFields) -> list[Line]:
    """Return a line for each of the winner's other metrics and limited times. Only the first has a label."""
    winner = winner_of(result)
    if winner is None:
        return []
    lines: list[Line] = []
    for measure in other_measures(result):
        label = "" if lines else "Also"
        lines.append(Line(label, _describe_measure(result, measure, winner)))
    return lines


def _describe_measure(result: ResultFields, measure: Measure, winner: Trial) -> str:
    text = f"{measure.name}: {show_figure(measure.value(winner))}"
    is_for_final_model = bool(measure.growth)  # Under a limit on size, the value is scaled up to the final model's.
    if is_for_final_model:
        return f"{text} for the final model"

    test_score = result.test_scores.get(measure.column.removeprefix("test_"))
    if test_score is None:
        return f"{text} in CV"
    return f"{text} in CV, {show_figure(measure.sign * test_score)} in the test"


def _limit_lines(result: ResultFields) -> list[Line]:
    if not result.limits:
        return []
    bounds = []
    for limit in result.limits:
        if math.isfinite(limit.low):
            bounds.append(f"{limit.name} at least {limit.low:,.12g}")
        if math.isfinite(limit.high):
            bounds.append(f"{limit.name} at most {limit.high:,.12g}")

    # A trial's `excess` is how far it lies outside the limits.
    scored = [trial for trial in result.trials if trial.status != "failed"]
    families_outside = {trial.family for trial in scored if not trial.is_within_limits}
    trials_outside = counted(len(families_outside), "trial")
    return [Line("Limits", f"{', '.join(bounds)} ({trials_outside} outside)")]


def _start_lines(result: ResultFields) -> list[Line]:
    """Return a line on the settings of `start_from`."""
    starts = [trial for trial in result.trials if trial.number < result.n_starts]
    best_starts = tied_for_best(starts)
    if not best_starts:
        return []
    settings = counted(len(starts), "known setting")
    best_score = show_score(result, best_starts[0].mean_score)
    return [Line("Started", f"from {settings}, with a best CV score of {best_score}")]


def _free_trial_lines(result: ResultFields) -> list[Line]:
    """Explain why there are more trials than were asked for."""
    free = [trial for trial in result.trials if trial.is_free]
    if not free:
        return []

    # The first free trial serves to show which parameters differ between free trials and proposed ones.
    example = free[0]
    by_number = {trial.number: trial for trial in result.trials}
    proposed_params = by_number.get(example.family, example).params  # `family` is the proposed trial's number.
    names = []
    for name, value in example.params.items():
        if show_value(value) != show_value(proposed_params.get(name)):
            names.append(short_name(result, name))

    difference = f"another {' and '.join(names)}" if names else "other values"
    n_proposed = len(result.trials) - len(free)
    return [Line("Trials", f"{n_proposed:,} were proposed, and their fits also scored {len(free):,} with {difference}")]


def _describe_fits(result: ResultFields) -> str:
    if result.stopped == "unfinished":
        return f"{result.n_stored:,} stored so far"

    text = f"{result.n_fits:,} run"
    if any(trial.fractions[0] < 1 for trial in result.trials):
        text += f", some on fewer {result.resource},"
    text += f" in {result.seconds:.1f} s"

    n_saved_by_reason = {
        "by sharing": result.n_shared,
        "by dropping trials": _count_dropped_fits(result),
        "by the store": result.n_stored,
    }
    savings = [f"{count:,} {reason}" for reason, count in n_saved_by_reason.items() if count]
    if savings:
        text += f"; saved {', '.join(savings)}"
    return text


def _count_dropped_fits(result: ResultFields) -> int:
    """Count the folds on which proposed trials had no fit with all rows. Return 0 if the search was cut short."""
    if result.stopped not in ("finished", "patience"):
        return 0
    count = 0
    for trial in result.trials:
        if trial.is_free:
            continue
        for split in range(trial.n_splits):
            if not trial.has(split, fraction=1):
                count += 1
    return count


def _time_lines(result: ResultFields) -> list[Line]:
    """Explain why a search has ended well before its time budget."""
    if not result.time_budget or result.stopped != "finished":
        return []
    seconds_left = result.time_budget - result.seconds
    if seconds_left > _LEFTOVER_SHARE * result.time_budget:
        remark = "the whole space was searched" if result.is_exhausted else "n_trials=math.inf would use it all"
        return [Line("Time", f"{seconds_left:,.1f} s of the budget were left over; {remark}")]
    return []
