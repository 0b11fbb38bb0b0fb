"""Pick the winner, or explain why there is none."""

from sklearn.exceptions import FitFailedWarning

from tuner_core.evidence import most_promising
from tuner_core.finish import findings
from tuner_core.finish.selection import Rule
from tuner_core.prepare.problem import Problem
from tuner_core.process.fit_warnings import warn
from tuner_core.ranking import can_win
from tuner_core.result_fields import ResultFields
from tuner_core.trials import Limit, Trial
from tuner_core.values import as_text


def choose_winner(problem: Problem, result: ResultFields, rule: Rule) -> None:
    """Apply the selection rule and add the findings, or explain why nothing can win."""
    complete = [trial for trial in result.trials if can_win(trial)]
    winner = rule(complete) if complete else leader_of(result)
    result.findings = findings.search_findings(problem, result.trials, winner)
    if winner is None:
        raise ValueError(explain_no_winner(result))
    result.best_index = result.trials.index(winner)
    if not complete:
        result.findings.append(findings.incomplete(winner))
    for finding in result.findings:
        if finding.code in ("failures", "time"):
            warn(finding.message, FitFailedWarning if finding.code == "failures" else UserWarning)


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
    elif errors:
        text = f"None of the {len(result.trials)} candidates has a score on every fold."
    else:
        text = "No trial is complete: the sampler proposed nothing, or the scheduler finished no candidate."
    if not errors:
        return text
    causes = findings.failure_causes(result.trials)
    # Each cause is told once: the first one by its traceback.
    first = f"{text} {len(errors)} fits failed, the first with:\n{errors[0]}"
    return first if len(causes) == 1 else "\n".join([first, "By cause:", *causes])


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
