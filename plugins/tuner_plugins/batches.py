"""How many candidates a Bayesian sampler proposes at once. That follows the budget, and never the workers."""

import math
from collections.abc import Sequence

from tuner_core import Trial

LAST_BATCH = 4  # these proposals are the best informed, so `rotate` races them all
WIDE = 24  # batches of this size overlap, so the first two are both the start

_FEWEST, _MOST = 2, 15  # batches between the start and the last
_WIDEST = 256  # which bounds the cost of choosing one


def usual_size(n_left: int, history: Sequence[Trial], n_initial: int) -> int:
    """Return the size of the batches between the start and the last. Past 100 trials, their number stays the same."""
    budget = n_left + sum(not trial.is_free for trial in history)
    n_batches = min(max((budget - 24) // 5, _FEWEST), _MOST)  # the fewest up to 38 trials, the most from 99
    return max(LAST_BATCH, min(math.ceil((budget - n_initial - LAST_BATCH) / n_batches), _WIDEST))


def next_size(n_left: int, history: Sequence[Trial], n_initial: int, n_missing: int, fixed: int | None) -> int:
    """Return the size of the next batch, given what is missing of the start, and any size that the user has fixed."""
    if n_left <= max(LAST_BATCH, n_missing):
        return n_left
    room = n_left - LAST_BATCH
    size = fixed or usual_size(n_left, history, n_initial)
    if fixed:
        return min(max(n_missing, size), room)
    if size < WIDE:
        return min(n_missing if n_missing > 0 else size, room)
    return room if room <= 1.25 * size else min(max(n_missing, size), room)  # a narrow rest would cost a round
