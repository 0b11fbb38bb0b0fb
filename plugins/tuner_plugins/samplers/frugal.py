"""The recommended plan's sampler."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core import Dimension, Evidence, Int, Params, Space, Trial, compare_trials
from tuner_plugins.samplers.batches import LAST_BATCH, next_size
from tuner_plugins.samplers.bayes import Bayes
from tuner_plugins.samplers.designs import LatinHypercube

# An alternative gets this many times the trials of the one ranked above it, if they have equally many parameters.
_FACTOR_PER_RANK = 0.5
_MOST_BY_DEFAULT = 60  # The default number of candidates is never larger.


class Frugal(Bayes):
    """`Bayes`, but with more exploration, a shorter start, free values and a budget that follows the dimensions.

    The *start* is the initial candidates, which are spread over the space without regard to any score.
    Alternatives, such as several models, are each searched on their own. The better ones get more of each batch.
    """

    free_values = True  # A forest of 100 trees, say, is also scored at smaller sizes, which takes no further fit.
    _exploration = 1.3
    # The start has this many more candidates than the space has dimensions. It can be short, because the few batches
    # after it are wide, and so explore for themselves.
    _extra_initial = 4

    def count(self, space: Space) -> int:
        """Return the default number of candidates."""
        subspaces = space.split()
        n_parameters = max(_n_varied(subspace) for subspace in subspaces)
        n_initial = sum(_n_initial(subspace) for subspace in subspaces)
        # The second term leaves room, after the alternatives' starts, for three batches of the last batch's size.
        wanted = max(20 + 2 * n_parameters, n_initial + 3 * LAST_BATCH)
        return int(min(wanted, _MOST_BY_DEFAULT, space.size))

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch."""
        space = _with_log_counts(space)
        if len(space.alternatives) == 1:
            return super().propose(space, n, history, rng)
        return self._among_alternatives(space, n, history, rng)

    def _among_alternatives(
        self, space: Space, n_left: int, history: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Params]:
        """Share a batch out among the alternatives, and yield their candidates. `n_left` is the budget left."""
        subspaces = space.split()
        all_evidence = compare_trials(history)
        evidences = _by_alternative(space, all_evidence)

        # These arrays have an entry for each alternative.
        n_tried = np.array([len(evidence.trials) for evidence in evidences])
        n_untried = np.array([_n_untried(subspace, history) for subspace in subspaces])
        n_initial = np.array([self.n_initial or _n_initial(subspace) for subspace in subspaces])
        n_missing = np.minimum(n_initial - n_tried, n_untried).clip(min=0)  # Each start still lacks this many.

        is_starting = n_missing.any()
        if is_starting:
            size = min(n_left, int(n_missing.sum()))
            counts = _apportion(size, weights=n_initial, n_tried=n_tried, most=n_missing)
        else:
            total_initial = min(int(n_initial.sum()), len(all_evidence.trials))
            size = next_size(n_left, history, total_initial, n_missing=0, fixed_size=self.batch_size)
            weights = n_initial * _FACTOR_PER_RANK ** _ranks(evidences)
            counts = _apportion(size, weights, n_tried, most=n_untried)

        for subspace, evidence, count in zip(subspaces, evidences, counts, strict=True):
            if count == 0:
                continue
            if is_starting or np.ptp(evidence.scores) == 0:  # Equal scores give the model nothing to learn from.
                yield from LatinHypercube().propose(subspace, count, history, rng)
            else:
                yield from self._by_improvement(subspace, count, evidence, history, rng, is_last=n_left <= LAST_BATCH)


def _with_log_counts(space: Space) -> Space:
    """Return a space of the same candidates, in which wide ranges of counts that start near one have a log scale.

    From 1 to 2 rows in a leaf is a larger step than from 30 to 40. Small counts are often the cheaper fits, too.
    """
    alternatives = []
    for alternative in space.alternatives:
        rescaled = {name: _rescaled(dimension) for name, dimension in alternative.items()}
        alternatives.append(rescaled)
    return space.like(alternatives)


def _rescaled(dimension: Dimension) -> Dimension:
    if not isinstance(dimension, Int):
        return dimension
    starts_near_one = 1 <= dimension.low <= 3
    if starts_near_one and dimension.high >= 10 * dimension.low:
        return Int(dimension.low, dimension.high, log=True)
    return dimension


def _by_alternative(space: Space, evidence: Evidence) -> list[Evidence]:
    """Return the evidence on the trials of each alternative."""
    alternative_of_trial = np.array([space.alternative_of(trial.params) for trial in evidence.trials])
    evidences = []
    for index in range(len(space.alternatives)):
        rows = np.flatnonzero(alternative_of_trial == index)
        evidences.append(evidence.take(rows))
    return evidences


def _ranks(evidences: Sequence[Evidence]) -> NDArray[np.int_]:
    """Return for each alternative how many others have a higher best score."""
    best_scores = np.array([evidence.scores.max(initial=-np.inf) for evidence in evidences])
    return np.array([np.count_nonzero(best_scores > score) for score in best_scores])


def _n_varied(space: Space) -> int:
    """Return the number of parameters that have more than one value."""
    return sum(dimension.size > 1 for dimension in space.dimensions.values())


def _n_initial(space: Space) -> int:
    """Return the number of candidates that an alternative gets before it is ranked."""
    return int(min(_n_varied(space) + 2, space.size))


def _n_untried(space: Space, history: Sequence[Trial]) -> float:
    """Return how many of an alternative's candidates are left."""
    if space.size == math.inf:
        return math.inf
    n_tried = sum(trial.params in space for trial in history)
    return space.size - n_tried


def _apportion(size: int, weights: NDArray[Any], n_tried: NDArray[Any], most: NDArray[Any]) -> list[int]:
    """Share a batch out among the alternatives, so that their totals of trials become proportional to `weights`.

    This is the Sainte-Laguë method: candidates go one by one to the alternative that is furthest below its weight.
    One without any trial comes first, and none gets more than its entry of `most`.
    """
    counts = np.zeros(len(weights), int)
    for _ in range(int(min(size, most.sum()))):
        totals = n_tried + counts
        priorities = weights / (totals + 0.5)
        priorities[totals == 0] = np.inf
        priorities[counts >= most] = -1
        counts[priorities.argmax()] += 1
    return [int(count) for count in counts]
