"""Check a sampler."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tuner_core.contracts.protocols import Sampler
from tuner_core.space.dimensions import Int, Real
from tuner_core.space.space import Params, Space
from tuner_core.testing.rules import must_not_raise, require, require_instance
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial, TrialLog

# These have real numbers, a mixture of types, alternatives, and only a few candidates.
SPACES: list[Any] = [
    {"x": Real(0, 1), "rate": Real(1e-4, 10, log=True)},
    {"depth": Int(1, 30), "kind": ["a", "b", None], "x": Real(-1, 1)},
    [{"model": ["linear"], "C": Real(0.01, 100, log=True)}, {"model": ["tree"], "depth": Int(1, 8)}],
    {"a": [1, 2, 3], "b": [(1, 1), (1, 2)]},
]
_BATCH_SIZES = (1, 7, 8, 8, 3)


def check_sampler(sampler: Sampler) -> None:
    """Run a sampler on several kinds of space, with complete, dropped and failed trials as its history.

    Parameters
    ----------
    sampler : Sampler
        An instance.

    Raises
    ------
    AssertionError
        If it ignores `rng` or keeps state, proposes too many or nothing, leaves the space, or raises.
    """
    require_instance(sampler, "sampler")
    for space in map(Space, SPACES):
        with must_not_raise("sampler"):
            _check_search(sampler, space)
            # A sampler that can `count` its candidates, such as a grid, has no need of random numbers.
            if space.size == math.inf and not hasattr(sampler, "count"):
                _check_seeds_matter(sampler, space)


def _check_search(sampler: Sampler, space: Space) -> None:
    """Ask for several batches, and add each to the history with made-up scores."""
    history: list[Trial] = []
    for seed, n in enumerate(_BATCH_SIZES):
        batch = _propose(sampler, space, n, history, seed)
        require(len(batch) <= n, f"The sampler proposes too many: more than n={n}.")
        if not history:
            require(batch, "The sampler proposes nothing, although nothing has been tried.")
        for params in batch:
            require(params in space, f"The sampler leaves the space: it proposed {params!r}.")
        require(
            batch == _propose(sampler, space, n, history, seed),
            "The sampler ignores rng or keeps state: the same rng and history gave another batch. To wrap an "
            "optimiser that has a state, derive from tuner_core.StatefulSampler, and seed it with its seed.",
        )

        params_by_key = {space.key(params): params for params in batch}
        tried_keys = {trial.key for trial in history}
        for key in sorted(params_by_key.keys() - tried_keys):
            history.append(_made_up_trial(len(history), params_by_key[key], space))


def _check_seeds_matter(sampler: Sampler, space: Space) -> None:
    first, second, third = [_propose(sampler, space, n=8, history=[], seed=seed) for seed in range(3)]
    require(first != second or second != third, "The sampler ignores rng: every seed gave the same batch.")


def _propose(sampler: Sampler, space: Space, n: int, history: Sequence[Trial], seed: int) -> list[Params]:
    """Return a batch. It is cut off one past `n`, which is enough to show that a sampler proposes too many."""
    proposals = sampler.propose(space, n, tuple(history), np.random.default_rng(seed))
    return list(itertools.islice(proposals, n + 1))


def _made_up_trial(number: int, params: Params, space: Space) -> Trial:
    """Return a trial of a search with two folds. Of every five, one has failed and one was dropped after one fold."""
    # The best score is at the point whose coordinates are all 0.3.
    offsets = space.encode(params) - 0.3
    score = -float((offsets**2).sum())

    log = TrialLog("score", n_splits=2)
    has_failed = number % 5 == 4
    is_dropped = number % 5 == 2
    if has_failed:
        log.add(Outcome(number, split=0, error="ValueError: made up", cause="fit"), fraction=1.0)
    else:
        n_scored_splits = 1 if is_dropped else 2
        for split in range(n_scored_splits):
            log.add(Outcome(number, split, {"test_score": score}), fraction=1.0)
    return Trial(number, params, space.key(params), family=number, log=log)
