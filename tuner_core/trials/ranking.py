"""Which trials can win, and which of them are best."""

import math
from collections.abc import Iterable
from typing import Any

from tuner_core.basics.values import is_estimator, is_number
from tuner_core.trials.trial import Trial

_TIE_TOLERANCE = 1e-13  # Means that differ only by rounding count as tied.


def can_win(trial: Trial) -> bool:
    """Tell whether a trial is complete and within the limits."""
    return trial.status == "complete" and trial.is_within_limits


def tied_for_best(trials: Iterable[Trial]) -> list[Trial]:
    """Return the best of the trials that can win, in an order that doesn't depend on how they were listed."""
    scored = [(trial.mean_score, trial) for trial in trials if can_win(trial)]
    if not scored:
        return []
    best_score = max(score for score, _ in scored)
    tied = [trial for score, trial in scored if math.isclose(score, best_score, rel_tol=_TIE_TOLERANCE)]
    return sorted(tied, key=lambda trial: (_order(trial.params), trial.key))


def _order(value: Any) -> tuple[Any, ...]:
    """Return a key that sorts any values: small numbers first, and None, which mostly means no limit, last.

    Its first item ranks the kind of value, so that only values of one kind are ever compared.
    """
    if is_number(value) and math.isnan(value):  # It can't be compared with other numbers, and goes with None.
        return (5,)
    if is_number(value) or isinstance(value, bool):
        return 0, value
    if isinstance(value, str):
        return 1, value
    if isinstance(value, tuple | list):
        return 2, [_order(item) for item in value]
    if isinstance(value, dict):
        return 3, sorted((str(name), _order(item)) for name, item in value.items())
    if is_estimator(value):
        return 4, type(value).__name__, _order(value.get_params(deep=False))
    return (5,)
