"""Pick the winner, or explain why there is none."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from sklearn.exceptions import FitFailedWarning

from tuner_core.basics.values import as_text, counted
from tuner_core.contracts.records import Finding
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.prepare.problem import Problem
from tuner_core.process.fit_warnings import warn, without_numbers
from tuner_core.trials.evidence import most_promising
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import Limit, Trial

_MOST_CAUSES = 3
_LONGEST_CAUSE = 200  # This is in characters.

# These are the errors that most often make every candidate fail, each with its usual cure.
_ADVICE_BY_PATTERN = {
    r"could not convert string to float|dtypes (for data )?must be int|Cannot convert .* to float": (
        "X has a column of text, which this model can't read. Put an encoder before it, such as a ColumnTransformer "
        "with OneHotEncoder, or skrub's tabular_pipeline(model)."
    ),
    r"Input X contains NaN": (
        "X has missing values, which this model can't take. Write make_pipeline(SimpleImputer(), model)."
    ),
    r"Input y contains NaN": "y has missing values. Leave those rows out.",
    r"pos_label=1 is not a valid label": (
        "The metric takes the class 1 for the positive one. Name yours, as in "
        'scoring=make_scorer(f1_score, pos_label="yes"), or choose a metric such as "f1_macro".'
    ),
    r"Target is multiclass but average='binary'|multi_class must be in": (
        'The metric is for two classes. Choose one for several, such as "f1_macro" or "roc_auc_ovr".'
    ),
    r"Unknown label type: .?continuous": "y holds continuous numbers. Use a regressor, or make classes of them.",
    r"Found unknown categories": (
        'A fold has a category that its training rows lack. Give OneHotEncoder handle_unknown="ignore", or '
        'OrdinalEncoder handle_unknown="use_encoded_value".'
    ),
    r"Invalid classes inferred from unique values": (
        "This model needs the classes 0, 1 and so on. Pass LabelEncoder().fit_transform(y)."
    ),
    r"[Ss]parse data was passed.*dense data is required": (
        "This model needs dense rows. Give the step before it sparse_output=False, or sparse_threshold=0."
    ),
}


def choose_winner(problem: Problem, result: ResultFields) -> None:
    """Set a result's `best_index` by the selection rule, or raise an error that explains why nothing can win.

    Failed candidates and an unfinished winner each give a warning, and are the result's first `findings`.
    """
    complete = [trial for trial in result.trials if can_win(trial)]
    winner = problem.select(complete) if complete else leader_of(result)
    failures = _failures_finding(result.trials)
    result.findings = [failures] if failures else []
    if winner is None:
        raise ValueError(explain_no_winner(result))

    result.best_index = result.trials.index(winner)
    if failures:
        warn(failures.message, FitFailedWarning)
    if not complete:
        incomplete = _incomplete_finding(winner)
        result.findings.append(incomplete)
        warn(incomplete.message, UserWarning)


def leader_of(result: ResultFields) -> Trial | None:
    """Return the best complete trial. If the time ran out before there was one, return the most promising."""
    if result.best_index is not None:  # The search sets this, even before `choose_winner` applies the selection rule.
        return result.trials[result.best_index]
    if result.stopped != "time":
        return None
    for trial in most_promising(result.trials):
        if trial.is_within_limits:
            return trial
    return None


def explain_no_winner(result: ResultFields) -> str:
    """Say why no trial can win."""
    outside_limits = [trial for trial in result.trials if trial.status != "failed" and not trial.is_within_limits]
    if outside_limits:
        nearest = min(outside_limits, key=lambda trial: trial.excess)
        return _explain_limits(result, nearest)

    errors = _errors_of(result.trials)
    headline = _no_winner_headline(result, has_errors=bool(errors))
    if not errors:
        return headline

    first_error = errors[0]
    text = f"{headline} {counted(len(errors), 'fit')} failed, the first with:\n{first_error}"
    causes = _commonest_causes(errors)
    if len(causes) == 1:  # The traceback has told it already.
        text = text.rstrip()
    else:
        text += "\nBy cause:\n"
        text += "\n".join(causes)
    advice = _advice_for(first_error)
    if advice is not None:
        text += f"\n\n{advice}"
    return text


def _no_winner_headline(result: ResultFields, has_errors: bool) -> str:
    if result.stopped == "time":
        return "No trial had a score when the time_budget ran out: raise it, use fewer rows, or check for workers."
    if result.stopped == "error":
        n_failed = _count_failed(result.trials)
        return f"The search ended after {counted(n_failed, 'candidate')}, as all that were tried fail in the same way."
    if has_errors:
        return f"None of the {len(result.trials)} candidates has a score on every fold."
    return "No trial is complete: the sampler proposed nothing, or the scheduler finished no candidate."


def _explain_limits(result: ResultFields, nearest: Trial) -> str:
    settings = [f"{name}={as_text(value)}" for name, value in nearest.params.items()]
    breaches = [_describe_breach(limit, nearest) for limit in result.limits if limit.excess(nearest)]
    return (
        f"None of the {len(result.trials)} trials is within the limits. The nearest, trial {nearest.number} "
        f"({', '.join(settings)}), has {' and '.join(breaches)}. "
        "Loosen the limits, or extend the space beyond that setting."
    )


def _describe_breach(limit: Limit, trial: Trial) -> str:
    value = limit.value(trial)
    if math.isnan(value):
        return f"no value for {limit.name}"
    is_for_final_model = bool(limit.growth)  # Only a limit on size has factors by which the final model is larger.
    when = " once fitted on all rows" if is_for_final_model else ""
    side = f"below {limit.low:g}" if value < limit.low else f"above {limit.high:g}"
    return f"{limit.name} {value:.6g}{when}, {side}"


def _failures_finding(trials: Sequence[Trial]) -> Finding | None:
    n_failed = _count_failed(trials)
    if not n_failed:
        return None
    causes = _commonest_causes(_errors_of(trials))
    message = (
        f"{n_failed} of {len(trials)} candidates failed ({'; '.join(causes)}), "
        "so read their trial.error, then mend the cause or leave those values out."
    )
    return Finding("failures", message)


def _incomplete_finding(winner: Trial) -> Finding:
    """Return the finding for a winner that the time budget left unfinished."""
    rows = "" if winner.fraction == 1 else f", with {winner.fraction:.0%} of the rows"
    message = (
        f"No trial was complete when the time_budget ran out, so the winner is the leader after {len(winner.splits)} "
        f"of {winner.n_splits} folds{rows}: for a surer choice, raise the budget, or use fewer folds or rows."
    )
    return Finding("time", message)


def _count_failed(trials: Sequence[Trial]) -> int:
    failed = [trial for trial in trials if trial.status == "failed"]
    return len(failed)


def _errors_of(trials: Sequence[Trial]) -> list[str]:
    """Return the error of each fit that failed."""
    errors = []
    for trial in trials:
        for failure in trial.failures().values():
            errors.append(failure.error)
    return errors


def _commonest_causes(errors: Sequence[str]) -> list[str]:
    """Return a line for each of the commonest causes. Errors that differ only in their figures have the same cause."""
    n_fits_by_cause: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for error, n_fits in Counter(errors).items():
        message = _message_line(error).rstrip(".")
        cause = without_numbers(message)
        n_fits_by_cause[cause] += n_fits
        if len(message) >= _LONGEST_CAUSE:
            message = f"{message[:_LONGEST_CAUSE]}…"
        examples.setdefault(cause, message)

    lines = []
    for cause, n_fits in n_fits_by_cause.most_common(_MOST_CAUSES):
        lines.append(f"{counted(n_fits, 'fit')}: {examples[cause]}")
    n_others = len(n_fits_by_cause) - _MOST_CAUSES
    if n_others > 0:
        lines.append(counted(n_others, "other cause"))
    return lines


def _message_line(error: str) -> str:
    """Return the first line of an error's text that isn't part of a traceback, or else all of it."""
    for line in error.splitlines():
        if line.strip() and not line.startswith((" ", "Traceback")):
            return line
    return error


def _advice_for(error: str) -> str | None:
    """Return the advice for an error's text, if it is a well-known one."""
    for pattern, advice in _ADVICE_BY_PATTERN.items():
        if re.search(pattern, error):
            return advice
    return None
