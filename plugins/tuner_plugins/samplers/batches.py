"""How many candidates a Bayesian sampler proposes at once.

A search begins with some initial candidates, goes on in batches of equal size, and ends with a last batch of four. The
sizes follow the budget and never the number of workers, so that the result is the same on every machine.
"""

import math
from collections.abc import Sequence

from tuner_core import Trial

# The last proposals are the best informed, so the scheduler `rotate` puts the whole last batch in its final race.
LAST_BATCH = 4
# From this size, a batch is proposed while the one before it runs. There are no scores yet when the second batch is
# proposed, so it consists of initial candidates, like the first.
WIDE_BATCH = 24

_FEWEST_BATCHES = 2
_MOST_BATCHES = 15
_WIDEST_BATCH = 256  # This bounds the cost of choosing a batch.


def usual_size(n_left: int, history: Sequence[Trial], n_initial: int) -> int:
    """Return the size of the batches between the initial candidates and the last batch."""
    n_proposed = sum(not trial.is_free for trial in history)  # A free trial came along with a proposed one.
    budget = n_proposed + n_left

    # A budget of up to 38 trials gets the fewest batches, and one of 99 or more gets the most.
    n_batches = (budget - 24) // 5
    n_batches = min(max(n_batches, _FEWEST_BATCHES), _MOST_BATCHES)

    n_in_batches = budget - n_initial - LAST_BATCH
    size = math.ceil(n_in_batches / n_batches)
    return max(LAST_BATCH, min(size, _WIDEST_BATCH))


def next_size(n_left: int, history: Sequence[Trial], n_initial: int, n_missing: int, fixed_size: int | None) -> int:
    """Return the size of the next batch.

    Parameters
    ----------
    n_left : int
        The candidates that remain of the budget.
    history : list of Trial
        The trials so far.
    n_initial : int
        The number of initial candidates.
    n_missing : int
        How many of those are still to be proposed. Zero or less means none.
    fixed_size : int or None
        The user's `batch_size`.
    """
    if n_left <= max(LAST_BATCH, n_missing):
        return n_left
    n_before_last = n_left - LAST_BATCH
    if fixed_size:
        return min(max(n_missing, fixed_size), n_before_last)

    size = usual_size(n_left, history, n_initial)
    if size >= WIDE_BATCH:
        if n_before_last <= 1.25 * size:
            # A small remainder joins this batch, or it would cost a round of its own.
            return n_before_last
        size = max(n_missing, size)
    elif n_missing > 0:
        size = n_missing
    return min(size, n_before_last)
