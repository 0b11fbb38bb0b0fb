"""Pick the winner, or explain why there is none."""

from collections import Counter
from collections.abc import Sequence

from sklearn.exceptions import FitFailedWarning

from tuner_core.basics.values import as_text, counted
from tuner_core.contracts.records import Finding
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.finish.ways_out import way_out
from tuner_core.prepare.problem import Problem
from tuner_core.process.fit_warnings import warn, without_figures
from tuner_core.trials.evidence import most_promising
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import Limit, Trial


def choose_winner(problem: Problem, result: ResultFields) -> None:
    """Apply the selection rule and warn of work that is missing, or explain why nothing can win."""
    complete = [trial for trial in result.trials if can_win(trial)]
    winner = problem.select(complete) if complete else leader_of(result)
    failures = _failures(result.trials)
    result.findings = [failures] if failures else []
    if winner is None:
        raise ValueError(explain_no_winner(result))
    result.best_index = result.trials.index(winner)
    if failures:
        warn(failures.message, FitFailedWarning)
    if not complete:
        result.findings.append(_incomplete(winner))
        warn(result.findings[-1].message, UserWarning)


def _failures(trials: Sequence[Trial]) -> Finding | None:
    n_failed = sum(trial.status == "failed" for trial in trials)
    if not n_failed:
        return None
    message = (
        f"{n_failed} of {len(trials)} candidates failed ({'; '.join(failure_causes(trials))}), "
        "so read their trial.error, then mend the cause or leave those values out."
    )
    return Finding("failures", message)


def _incomplete(winner: Trial) -> Finding:
    """Return the finding for a winner that the time budget left unfinished."""
    rows = "" if winner.fraction == 1 else f", with {winner.fraction:.0%} of the rows"
    message = (
        f"No trial was complete when the time_budget ran out, so the winner is the leader after {len(winner.splits)} "
        f"of {winner.n_splits} folds{rows}: for a surer choice, raise the budget, or use fewer folds or rows."
    )
    return Finding("time", message)


def failure_causes(trials: Sequence[Trial], most: int = 3) -> list[str]:
    """Return the commonest causes of failure, each with its count of fits."""
    errors = Counter(failure.error for trial in trials for failure in trial.failures().values())
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for error, count in errors.items():
        lines = [line for line in error.splitlines() if line.strip() and not line.startswith((" ", "Traceback"))]
        line = (lines or [error])[0].rstrip(".")
        counts[without_figures(line)] += count
        examples.setdefault(without_figures(line), line if len(line) < 200 else f"{line[:200]}…")
    causes = [f"{counted(n, 'fit')}: {examples[cause]}" for cause, n in counts.most_common(most)]
    if len(counts) > most:
        causes.append(f"{len(counts) - most} other causes")
    return causes


def leader_of(result: ResultFields) -> Trial | None:
    """Return the best complete trial. If the time ran out before there was one, return the most promising."""
    if result.best_index is not None:
        return result.trials[result.best_index]
    if result.stopped != "time":
        return None
    return next((one for one in most_promising(result.trials) if not one.excess), None)


def explain_no_winner(result: ResultFields) -> str:
    """Say why no trial can win."""
    if outside := [trial for trial in result.trials if trial.status != "failed" and trial.excess]:
        return _explain_limits(result, min(outside, key=lambda trial: trial.excess))
    errors = [failure.error for trial in result.trials for failure in trial.failures().values()]
    if result.stopped == "time":
        text = "No trial had a score when the time_budget ran out: raise it, use fewer rows, or check for workers."
    elif result.stopped == "error":
        n_failed = sum(trial.status == "failed" for trial in result.trials)
        text = f"The search ended after {counted(n_failed, 'candidate')}, as all that were tried fail in the same way."
    elif errors:
        text = f"None of the {len(result.trials)} candidates has a score on every fold."
    else:
        text = "No trial is complete: the sampler proposed nothing, or the scheduler finished no candidate."
    if not errors:
        return text
    causes = failure_causes(result.trials)
    # Each cause is told once: the first one by its traceback.
    first = f"{text} {counted(len(errors), 'fit')} failed, the first with:\n{errors[0]}"
    lines = [first.rstrip()] if len(causes) == 1 else [first, "By cause:", *causes]
    if advice := way_out(errors[0]):
        lines += ["", advice]
    return "\n".join(lines)


def _explain_limits(result: ResultFields, nearest: Trial) -> str:
    def breach(limit: Limit) -> str:
        value = limit.value(nearest)
        side = f"below {limit.low:g}" if value < limit.low else f"above {limit.high:g}"
        return f"{limit.name} {value:.6g}{' once fitted on all rows' if limit.growth else ''}, {side}"

    setting = ", ".join(f"{name}={as_text(value)}" for name, value in nearest.params.items())
    breaches = " and ".join(breach(limit) for limit in result.limits if limit.excess(nearest))
    return (
        f"None of the {len(result.trials)} trials is within the limits. The nearest, trial {nearest.number} "
        f"({setting}), has {breaches}. Loosen the limits, or extend the space beyond that setting."
    )
