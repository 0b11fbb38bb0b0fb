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

SPACES: list[Any] = [
    {"x": Real(0, 1), "rate": Real(1e-4, 10, log=True)},
    {"depth": Int(1, 30), "kind": ["a", "b", None], "x": Real(-1, 1)},
    [{"model": ["linear"], "C": Real(0.01, 100, log=True)}, {"model": ["tree"], "depth": Int(1, 8)}],
    {"a": [1, 2, 3], "b": [(1, 1), (1, 2)]},
]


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
        history: list[Trial] = []
        with must_not_raise("sampler"):
            for turn, n in enumerate((1, 7, 8, 8, 3)):
                batch = _batch(sampler, space, n, history, turn)
                require(len(batch) <= n, f"The sampler proposes too many: more than n={n}.")
                require(batch or history, "The sampler proposes nothing, although nothing has been tried.")
                for params in batch:
                    require(params in space, f"The sampler leaves the space: it proposed {params!r}.")
                require(
                    batch == _batch(sampler, space, n, history, turn),
                    "The sampler ignores rng or keeps state: the same rng and history gave another batch. To wrap an "
                    "optimiser that has a state, derive from tuner_core.StatefulSampler, and seed it with its seed.",
                )
                new = {space.key(params): params for params in batch}
                for key in sorted(new.keys() - {trial.key for trial in history}):
                    history.append(_made_up_trial(len(history), new[key], space))
            # One that knows its own length, such as a grid, has no need of chance.
            if space.size == math.inf and not hasattr(sampler, "count"):
                batches = [_batch(sampler, space, 8, [], seed) for seed in range(3)]
                require(batches[1:] != batches[:-1], "The sampler ignores rng: every seed gave the same batch.")


def _batch(sampler: Sampler, space: Space, n: int, history: Sequence[Trial], seed: int) -> list[Params]:
    return list(itertools.islice(sampler.propose(space, n, tuple(history), np.random.default_rng(seed)), n + 1))


def _made_up_trial(number: int, params: Params, space: Space) -> Trial:
    log = TrialLog("score", n_splits=2)
    score = -float(((space.encode(params) - 0.3) ** 2).sum())
    if number % 5 == 4:
        log.add(Outcome(number, 0, error="ValueError: made up", cause="fit"), 1.0)
    else:
        for split in range(1 if number % 5 == 2 else 2):
            log.add(Outcome(number, split, {"test_score": score}), 1.0)
    return Trial(number, params, space.key(params), number, log)
