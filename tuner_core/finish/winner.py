"""Pick the winner, or explain why there is none."""

from sklearn.exceptions import FitFailedWarning

from tuner_core.finish import findings
from tuner_core.finish.selection import Rule
from tuner_core.prepare.problem import Problem
from tuner_core.process.fit_warnings import warn
from tuner_core.result_fields import ResultFields


def choose_winner(problem: Problem, result: ResultFields, rule: Rule) -> None:
    """Apply the selection rule and add the findings, or explain why nothing can win."""
    complete = [trial for trial in result.trials if trial.status == "complete"]
    winner = rule(complete) if complete else None
    result.findings = findings.search_findings(problem, result.trials, winner)
    if winner is None:
        raise ValueError(explain_no_winner(result))
    result.best_index = result.trials.index(winner)
    for finding in result.findings:
        if finding.code == "failures":
            warn(finding.message, FitFailedWarning)


def explain_no_winner(result: ResultFields) -> str:
    """Say why no trial is complete."""
    errors = [failure.error for trial in result.trials for failure in trial.failures().values()]
    if result.stopped == "time":
        text = "No trial was complete when the time_budget ran out: raise it, or use fewer folds or rows."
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
