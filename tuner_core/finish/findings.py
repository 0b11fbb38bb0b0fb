"""What a careful reader would notice in a result."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from tuner_core.model.building import configure
from tuner_core.model.early_stopping import most_rounds
from tuner_core.model.rows import n_columns
from tuner_core.prepare.problem import Problem
from tuner_core.process.fit_warnings import without_figures
from tuner_core.ranking import tied_for_best
from tuner_core.records import Finding
from tuner_core.result_fields import ResultFields
from tuner_core.space.dimensions import Dimension, Distribution
from tuner_core.space.space import Params
from tuner_core.trials import ROUNDS, Trial
from tuner_core.values import as_text, counted

_LEAST_RIVALS = 8  # among fewer draws from a long range, the best often lies near an end by chance
_MARGIN = 0.05  # the share of a long range that counts as its end


def search_findings(problem: Problem, trials: Sequence[Trial], winner: Trial | None) -> list[Finding]:
    """Return the `edge`, `tie`, `no_effect` and `failures` findings that apply."""
    findings: list[Finding] = []
    tied = tied_for_best(trials)
    is_everyone = len(tied) == len(trials)
    if winner in tied and winner is not None:
        findings += _edges(problem, trials, tied, winner)
        if len(tied) > 1:
            findings.append(_tie(problem, tied, is_everyone))
    if winner is not None and ROUNDS in winner.columns:
        findings += _out_of_rounds(problem, winner)
    if not is_everyone:
        findings += without_effect(problem, trials)
    if n_failed := sum(trial.status == "failed" for trial in trials):
        message = (
            f"{n_failed} of {len(trials)} candidates failed ({'; '.join(failure_causes(trials))}), "
            "so read their trial.error, then mend the cause or leave those values out."
        )
        findings.append(Finding("failures", message))
    return findings


NO_BETTER_THAN_DUMMY = Finding(
    "baseline",
    "The winner is not clearly better on the test rows than a dummy that ignores X, "
    "so check the features and labels, or get more rows, before you rely on it.",
)
WORSE_THAN_DUMMY = Finding(
    "baseline",
    "The winner scores lower on the test rows than a dummy that ignores X, so the sign of the scoring function may be "
    "wrong: higher must be better, so negate a loss. If the sign is right, check the features and labels.",
)
REWARDS_ERRORS = Finding(
    "baseline",
    "The scoring function gives perfect predictions a lower score than a dummy that ignores X, so its sign may be "
    "wrong and the worst candidate may have won: higher must be better, so negate a loss and search again.",
)
UNTUNED_IS_BETTER = Finding(
    "untuned",
    "The estimator as you gave it is clearly better on the test rows than the winner, "
    "so keep it, or widen the space to hold its settings and search again.",
)


def incomplete(winner: Trial) -> Finding:
    """Return the finding for a winner that the time budget left unfinished."""
    rows = "" if winner.fraction == 1 else f", with {winner.fraction:.0%} of the rows"
    message = (
        f"No trial was complete when the time_budget ran out, so the winner is the leader after {len(winner.splits)} "
        f"of {winner.n_splits} folds{rows}: for a surer choice, raise the budget, or use fewer folds or rows."
    )
    return Finding("time", message)


def broken_limits(result: ResultFields) -> Iterator[Finding]:
    """Name each limit that the winner kept in the folds, and that the final model breaks in the test."""
    for limit in result.limits:
        value = limit.sign * result.test_scores.get(limit.column.removeprefix("test_"), math.nan)
        if value < limit.low or value > limit.high:
            message = (
                f"The final model, fitted on more rows and scored on others, has a {limit.name} of {value:.6g} in the "
                "test. That is outside the limit, so tighten it for a margin and search again."
            )
            yield Finding("limits", message)


def threshold_would_gain(result: ResultFields, before: float, after: float) -> Finding:
    """Return the finding that a tuned threshold would take the CV score from one value to another."""
    sign = -1 if result.negated else 1
    message = (
        f"A tuned decision threshold would take the CV score from {sign * before:.4g} to about {sign * after:.4g}, "
        "so pass threshold=True, unless you need the model's own labels."
    )
    return Finding("threshold", message)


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


def _tie(problem: Problem, tied: Sequence[Trial], is_everyone: bool) -> Finding:
    varied = (name for name in sorted(problem.space.dimensions) if _varies(problem, tied, name))
    names = ", ".join(_shown(problem, name) for name in varied)
    message = f"{len(tied)} candidates that differ in {names} share the best score, so "
    if is_everyone:
        return Finding("tie", f"{message}the search had no effect: try values that matter, or a finer metric.")
    return Finding("tie", f"{message}take the cheapest, or tell them apart with more folds or a finer metric.")


def _shown(problem: Problem, name: str) -> str:
    """Return a parameter's name, without the steps that hold one of several models."""
    return name.rpartition("__")[2] if problem.job.chooses_model else name


def _varies(problem: Problem, trials: Sequence[Trial], name: str) -> bool:
    return len({problem.space.name_of(trial.params.get(name, ())) for trial in trials[:200]}) > 1


def without_effect(problem: Problem, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Name each parameter on account of which half of the candidates or more merely repeat another's scores."""
    complete = [trial for trial in trials if trial.status == "complete" and not trial.is_free]
    by_scores: dict[tuple[float, ...], list[Params]] = {}
    for trial in complete:
        by_scores.setdefault(trial.scores, []).append(trial.params)
    if not complete or len(by_scores) > len(complete) / 2:
        return
    for name in sorted(problem.space.dimensions):
        distinct = {
            (scores, problem.space.key({key: value for key, value in params.items() if key != name}))
            for scores, alike in by_scores.items()
            for params in alike
        }
        if (repeats := len(complete) - len(distinct)) >= len(complete) / 2:
            message = (
                f"{_shown(problem, name)} had no effect on {repeats} of {len(complete)} candidates, which differ from "
                "another only in it and score the same on every fold, so leave it out, or give it values that matter."
            )
            yield Finding("no_effect", message)


def _edges(problem: Problem, trials: Sequence[Trial], tied: Sequence[Trial], winner: Trial) -> Iterator[Finding]:
    if (place := problem.space.alternative_of(winner.params)) is None:  # a start that lies outside the space
        return
    scored = [trial for trial in trials if trial.status != "failed" and not trial.excess]
    for name, dimension in problem.space.alternatives[place].items():
        if not dimension.numeric or dimension.size < 3 or isinstance(dimension, Distribution):
            continue
        rivals = [trial for trial in scored if trial.params.get(name) in dimension]
        for end, side in enumerate(("lower", "upper")):
            if _presses(end, name, dimension, tied, rivals) and not _is_limit(problem, winner, name, dimension, end):
                yield _edge(problem, name, winner.params[name], side)


def _edge(problem: Problem, name: str, value: Any, side: str) -> Finding:
    way = "upwards" if side == "upper" else "downwards"
    is_built_in = isinstance(problem.options.space, str)
    advice = f"give a space of your own that goes further {way}" if is_built_in else f"extend the range {way}"
    message = (
        f"The best {_shown(problem, name)}, {f'{value:.4g}' if isinstance(value, float) else as_text(value)}, is at "
        f"the {side} end of its range, so {advice} and search again."
    )
    return Finding("edge", message)


def _out_of_rounds(problem: Problem, winner: Trial) -> Iterator[Finding]:
    limit = most_rounds(configure(problem.job.estimator, winner.params, None), problem.job.data.fit_params)
    if limit is None:
        return
    name, most = limit
    if winner.mean(ROUNDS) >= (1 - _MARGIN) * most:
        message = f"The winner was still improving after all {most} rounds, so raise {name} and search again."
        yield Finding("edge", message)


def _presses(end: int, name: str, dimension: Dimension, tied: Sequence[Trial], rivals: Sequence[Trial]) -> bool:
    """Tell whether the best scores press against an end. A parameter that doesn't matter lands there by chance."""

    def gap(trial: Trial) -> float:
        value = trial.params.get(name)
        return abs(end - dimension.encode(value)) if value in dimension else 1.0

    outermost = min(rivals, key=gap)
    if any(gap(trial) > max(_MARGIN, min(gap(outermost), 0.25)) for trial in tied):
        return False
    if dimension.size <= 1 / _MARGIN:
        inner = [trial for trial in rivals if trial.params[name] != dimension.decode(end)]
        return all(trial.params[name] == dimension.decode(end) for trial in tied) and _beats_any(tied[0], inner)
    leaders = sorted(rivals, key=lambda trial: (trial.status != "complete", -trial.mean_score))[: len(rivals) // 5 + 1]
    is_near = bool(np.median([gap(trial) for trial in leaders]) < 0.25)
    return is_near and len(rivals) >= _LEAST_RIVALS and _beats_any(tied[0], [one for one in rivals if gap(one) > 0.25])


def _beats_any(winner: Trial, others: Sequence[Trial]) -> bool:
    """Tell whether the winner is ahead of some other trial by more than the folds disagree."""
    for other in others:
        gains = np.subtract(winner.scores, other.scores)[other.splits]
        if gains.mean() > 2 * (gains.std(ddof=1) if len(gains) > 1 else winner.std_score) / math.sqrt(len(gains)):
            return True
    return not others


def _is_limit(problem: Problem, winner: Trial, name: str, dimension: Dimension, end: int) -> bool:
    """Tell whether the range ends where the parameter itself does."""
    value, (path, _, own) = dimension.decode(end), name.rpartition("__")
    if end and own in ("max_features", "n_components", "k") and value == n_columns(problem.job.data.X):
        return True
    model = configure(problem.job.estimator, winner.params, None)
    owner = model.get_params().get(path) if path else model
    # scikit-learn's estimators declare their ranges, though not in public. For the others, go by custom.
    ranges = [one for one in getattr(owner, "_parameter_constraints", {}).get(own, ()) if hasattr(one, "closed")]
    if ranges:
        return any(one.is_satisfied_by(value) and not one.is_satisfied_by(_beyond(value, end)) for one in ranges)
    if end:
        return not isinstance(value, Integral) and value == 1 and dimension.decode(0) >= 0 and not dimension.log
    return bool(value == 0 or (isinstance(value, Integral) and value == 1))


def _beyond(value: Any, end: int) -> Any:
    step = 1 if end else -1
    return value + step if isinstance(value, Integral) else math.nextafter(value, step * math.inf)
