"""Tell when more candidates are unlikely to pay."""

from collections.abc import Collection, Sequence

from tuner_core.trials.evidence import compare_trials, is_clear_gain
from tuner_core.trials.trial import Trial


def n_without_gain(trials: Sequence[Trial], of_stage: Collection[Trial]) -> int:
    """Return how many of a stage's latest candidates in a row have brought no clear gain."""
    evidence = compare_trials(trials)
    in_order = sorted(zip(evidence.trials, evidence.scores, strict=True), key=lambda pair: pair[0].family)
    best = None
    count = 0
    for trial, score in in_order:
        can_gain = trial.status != "failed"
        if can_gain and (best is None or is_clear_gain(score, best)):
            best = score
            count = 0
        elif trial in of_stage and best is not None:
            count += 1
    return count
