"""Notice candidates that score alike."""

import math
from collections.abc import Iterator, Sequence

from tuner_core import Feature, Finding, Holdout, Params, Result, Search, Trial


class Tie(Feature):
    """Several candidates share the best score."""

    order = 50

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name the parameters in which they differ."""
        tied = tied_with_winner(result)
        if len(tied) < 2:
            return
        varied = [name for name in sorted(search.space.dimensions) if _varies(search, tied, name)]
        names = ", ".join(shown_name(search, name) for name in varied)
        if len(tied) == len(result.trials):
            advice = "the search had no effect: try values that matter, or a finer metric"
        else:
            advice = "take the cheapest, or tell them apart with more folds or a finer metric"
        yield Finding("tie", f"{len(tied)} candidates that differ in {names} share the best score, so {advice}.")


class NoEffect(Feature):
    """On account of one parameter, half of the candidates or more merely repeat another's scores."""

    order = 60
    serves_drop_ins = True

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name each such parameter, unless the finding of a tie says it all."""
        if not any(finding.code == "tie" for finding in result.findings) or len(_best(result)) < len(result.trials):
            yield from _without_effect(search, result.trials)


def tied_with_winner(result: Result) -> list[Trial]:
    """Return the trials with the best score, the winner first, or none if a rule has picked another."""
    winner = result.trials[result.best_index]
    best = _best(result)
    return sorted(best, key=lambda trial: trial is not winner) if winner in best else []


def shown_name(search: Search, name: str) -> str:
    """Return a parameter's name, without the steps that hold one of several models."""
    return name.rpartition("__")[2] if search.chooses_model else name


def _best(result: Result) -> list[Trial]:
    scores = {trial: trial.mean_score for trial in result.trials if trial.status == "complete" and not trial.excess}
    top = max(scores.values(), default=0.0)
    return [trial for trial, score in scores.items() if math.isclose(score, top, rel_tol=1e-13)]


def _varies(search: Search, trials: Sequence[Trial], name: str) -> bool:
    return len({search.space.name_of(trial.params.get(name, ())) for trial in trials[:200]}) > 1


def _without_effect(search: Search, trials: Sequence[Trial]) -> Iterator[Finding]:
    complete = [trial for trial in trials if trial.status == "complete" and not trial.is_free]
    by_scores: dict[tuple[float, ...], list[Params]] = {}
    for trial in complete:
        by_scores.setdefault(trial.scores, []).append(trial.params)
    if not complete or len(by_scores) > len(complete) / 2:
        return
    for name in sorted(search.space.dimensions):
        distinct = {
            (scores, search.space.key({key: value for key, value in params.items() if key != name}))
            for scores, alike in by_scores.items()
            for params in alike
        }
        if (repeats := len(complete) - len(distinct)) >= len(complete) / 2:
            message = (
                f"{shown_name(search, name)} had no effect on {repeats} of {len(complete)} candidates, which differ "
                "from another only in it and score the same on every fold, so leave it out, or give it values that "
                "matter."
            )
            yield Finding("no_effect", message)
