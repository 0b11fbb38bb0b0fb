"""What halving and racing share: whom to keep, and what to do when all who were kept fail."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tuner_core import Trial


def best_families(trials: Sequence[Trial], scores: NDArray[np.float64], count: int) -> list[Trial]:
    """Return the `count` best families, and all that tie with the last: a tie drops nobody.

    Members of a family cost one fit between them, so together they take one place.
    """
    families: dict[int, float] = {}
    for trial, score in zip(trials, scores, strict=True):
        if not math.isnan(score):
            families[trial.family] = max(score, families.get(trial.family, -math.inf))
    if not families:
        return []
    cutoff = sorted(families.values(), reverse=True)[:count][-1]
    kept = {family for family, score in families.items() if score >= cutoff - 1e-12 * abs(cutoff)}
    return [
        trial for trial, score in zip(trials, scores, strict=True) if trial.family in kept and not math.isnan(score)
    ]


def until_one_completes(candidates: Sequence[Trial]) -> Iterator[list[Trial]]:
    """Yield the field, and then those still unfinished for as long as every finalist fails."""
    field = list(candidates)
    while field:
        yield field
        if any(trial.status == "complete" for trial in field):
            return
        left = [trial for trial in field if trial.status == "dropped"]
        field = left if len(left) < len(field) else []
