"""Notice candidates that score alike."""

import math
from collections.abc import Iterator, Sequence

from tuner_core import Feature, Finding, Holdout, Result, Search, Trial

_MOST_TIED_TRIALS = 200  # This many are looked at, to name the parameters in which they differ.


class Tie(Feature):
    """Says when several candidates share the best score."""

    order = 50

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name the parameters in which the tied candidates differ."""
        tied = tied_with_winner(result)
        if len(tied) < 2:
            return
        varied = [name for name in sorted(search.space.dimensions) if _varies(search, tied, name)]
        if not varied:  # One of them is from `start_from`, and only spells out values that the space leaves alone.
            return
        names = ", ".join(shown_name(search, name) for name in varied)
        if len(tied) == len(result.trials):
            advice = "the search had no effect: try values that matter, or a finer metric"
        else:
            advice = "take the cheapest, or tell them apart with more folds or a finer metric"
        yield Finding("tie", f"{len(tied)} candidates that differ in {names} share the best score, so {advice}.")


class NoEffect(Feature):
    """Says when, for half of the candidates or more, no value of one parameter changes any score."""

    order = 60
    serves_drop_ins = True

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name each such parameter, unless a tie among all the trials has been reported already."""
        has_reported_tie = any(finding.code == "tie" for finding in result.findings)
        if has_reported_tie and len(_best_trials(result)) == len(result.trials):
            return

        # A free trial wasn't proposed by the sampler: another trial's fits have scored it.
        complete = [trial for trial in result.trials if trial.status == "complete" and not trial.is_free]
        # This is a quick check. With such a parameter, half of the trials fall into groups of two or more with equal
        # scores, so at most three quarters of the trials have distinct scores.
        distinct_scores = {trial.scores for trial in complete}
        if len(distinct_scores) > len(complete) * 3 / 4:
            return
        for name in sorted(search.space.dimensions):
            finding = _no_effect_finding(search, complete, name)
            if finding:
                yield finding


def tied_with_winner(result: Result) -> list[Trial]:
    """Return the trials with the best score, the winner first. Return none if `select` has picked another winner."""
    winner = result.trials[result.best_index]
    best_trials = _best_trials(result)
    if winner not in best_trials:
        return []
    others = [trial for trial in best_trials if trial is not winner]
    return [winner, *others]


def shown_name(search: Search, name: str) -> str:
    """Return a parameter's name for a message. Among several models, "model__svc__C" is shown as "C"."""
    if not search.chooses_model:
        return name
    _, _, own_name = name.rpartition("__")
    return own_name


def _best_trials(result: Result) -> list[Trial]:
    """Return the complete trials within the limits that have the highest mean score, ignoring rounding errors."""
    within_limits = [trial for trial in result.trials if trial.status == "complete" and trial.is_within_limits]
    scores = {trial: trial.mean_score for trial in within_limits}
    best_score = max(scores.values(), default=0.0)
    return [trial for trial, score in scores.items() if math.isclose(score, best_score, rel_tol=1e-13)]


def _varies(search: Search, trials: Sequence[Trial], name: str) -> bool:
    """Tell whether some trials differ in a parameter. An empty tuple stands for its value in a trial that lacks it."""
    values = [trial.params.get(name, ()) for trial in trials[:_MOST_TIED_TRIALS]]
    value_names = set(map(search.space.name_of, values))
    return len(value_names) > 1


def _no_effect_finding(search: Search, trials: Sequence[Trial], name: str) -> Finding | None:
    """Return a finding if a parameter has no effect on at least half of `trials`, which are all complete."""
    groups = _groups_differing_only_in(search, trials, name)
    # The whole group must score alike: a parameter that only stops mattering from some value on, as a depth does, has
    # an effect.
    unaffected_groups = [group for group in groups if _score_alike(group)]
    n_unaffected = sum(map(len, unaffected_groups))
    if not unaffected_groups or n_unaffected < len(trials) / 2:
        return None

    first_of_each_group = [group[0] for group in unaffected_groups]
    if len(unaffected_groups) == len(groups):
        advice = "so leave it out, or give it values that matter"
    elif len(unaffected_groups) > 1 and _score_alike(first_of_each_group):
        # No other parameter tells these apart either, as when too strong a penalty has them all predict one class.
        return None
    else:
        advice = "so search it only with the settings where it matters, by making the space a list of dicts"
    return Finding(
        "no_effect",
        f"{shown_name(search, name)} had no effect on {n_unaffected} of {len(trials)} candidates, which score the same "
        f"on every fold whatever its value, {advice}.",
    )


def _groups_differing_only_in(search: Search, trials: Sequence[Trial], name: str) -> list[list[Trial]]:
    """Return the groups of two or more trials that agree in every parameter but one."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        other_params = {other: value for other, value in trial.params.items() if other != name}
        key = search.space.key(other_params)
        groups.setdefault(key, []).append(trial)
    return [group for group in groups.values() if len(group) > 1]


def _score_alike(trials: Sequence[Trial]) -> bool:
    """Tell whether the trials all score the same as each other, fold by fold."""
    return len({trial.scores for trial in trials}) == 1
