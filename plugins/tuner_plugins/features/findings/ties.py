"""Notice candidates that score alike."""

import math
from collections.abc import Iterator, Sequence

from tuner_core import Feature, Finding, Holdout, Result, Search, Trial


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
    """For half of the candidates or more, no value of one parameter changes any score."""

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
    if len({trial.scores for trial in complete}) > len(complete) * 3 / 4:  # Too few repeat another's scores.
        return
    for name in sorted(search.space.dimensions):
        lines: dict[str, list[Trial]] = {}
        for trial in complete:
            others = {key: value for key, value in trial.params.items() if key != name}
            lines.setdefault(search.space.key(others), []).append(trial)
        lines_of_several = [line for line in lines.values() if len(line) > 1]
        # A parameter that only stops mattering from some value on, as a depth does, has an effect.
        flat = [line for line in lines_of_several if len({trial.scores for trial in line}) == 1]
        n_unaffected = sum(map(len, flat))
        if not flat or n_unaffected < len(complete) / 2:
            continue
        shown = shown_name(search, name)
        if len(flat) == len(lines_of_several):
            advice = "so leave it out, or give it values that matter"
        elif len(flat) > 1 and len({line[0].scores for line in flat}) == 1:
            continue  # Nothing tells these apart, as when too strong a penalty leaves them all predicting one class.
        else:
            advice = "so search it only with the settings where it matters, by making the space a list of dicts"
        yield Finding(
            "no_effect",
            f"{shown} had no effect on {n_unaffected} of {len(complete)} candidates, which score the same on every "
            f"fold whatever its value, {advice}.",
        )
