"""The settings that a search tries first, and what it may learn from the searches that they come from."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tuner_core.engine.history import History
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial


class Start(NamedTuple):
    """A setting to try first.

    Attributes
    ----------
    winner : Trial or None
        The trial that had it in an earlier search.
    earlier : callable
        Returns all trials of that search, each after its parameters as this search would have them.
    """

    params: Params
    winner: Trial | None = None
    earlier: Callable[[], Iterable[tuple[Params, Trial]]] = tuple


def add_starts(starts: Sequence[Start], space: Space, history: History) -> list[Trial]:
    """Return a trial for each start. Equal settings share one."""
    keys = [space.key(start.params) for start in starts]
    return [
        history.by_key.get(key) or history.add_trial(one.params, key) for one, key in zip(starts, keys, strict=True)
    ]


def earlier_trials(starts: Sequence[Start], trials: Sequence[Trial], space: Space, history: History) -> list[Trial]:
    """Return the earlier searches' trials that lie in this space, numbered below zero.

    A search was on the same problem if its winner has just scored the same again on every fold.
    """
    found: dict[str, Trial] = {}
    families: dict[tuple[int, int], int] = {}
    for place, (start, trial) in enumerate(zip(starts, trials, strict=True)):
        if not start.winner or not _scores_alike(start.winner, trial):
            continue
        for params, old in start.earlier():
            if params in space and (key := space.key(params)) not in found and key not in history.by_key:
                number = -1 - len(found)
                family = families.setdefault((place, old.family), number)
                found[key] = old.renamed(number, params, key, family, history.limits)
    return list(found.values())


def _scores_alike(first: Trial, second: Trial) -> bool:
    is_comparable = (first.metric, first.n_splits) == (second.metric, second.n_splits)
    return is_comparable and bool(np.allclose(first.scores, second.scores, rtol=1e-9, atol=0))
