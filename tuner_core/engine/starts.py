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
        If the setting won an earlier search, its trial there.
    earlier : callable
        Returns a (params, trial) pair for each trial of that search, with the parameters as this search would have
        them. By default it returns no pairs.
    """

    params: Params
    winner: Trial | None = None
    earlier: Callable[[], Iterable[tuple[Params, Trial]]] = tuple


def add_starts(starts: Sequence[Start], space: Space, history: History) -> list[Trial]:
    """Return a trial for each start. Equal settings share one."""
    keys = [space.key(start.params) for start in starts]
    trials = []
    for start, key in zip(starts, keys, strict=True):
        if key not in history.by_key:
            history.add_trial(start.params, key)
        trials.append(history.by_key[key])
    return trials


def earlier_trials(starts: Sequence[Start], trials: Sequence[Trial], space: Space, history: History) -> list[Trial]:
    """Return the trials of earlier searches on the same problem that lie in this space, numbered below zero.

    `trials` has this search's trial for each start. An earlier search counts as being on the same problem if its
    winner, tried again in this search, has scored the same on every fold.
    """
    by_key: dict[str, Trial] = {}
    # This maps a start's position, and a family's number in that start's search, to the family's number here.
    new_families: dict[tuple[int, int], int] = {}
    for place, (start, trial) in enumerate(zip(starts, trials, strict=True)):
        if not start.winner or not _scores_alike(start.winner, trial):
            continue
        for params, earlier in start.earlier():
            if params not in space:
                continue
            key = space.key(params)
            if key in by_key or key in history.by_key:
                continue
            number = -1 - len(by_key)
            family = new_families.setdefault((place, earlier.family), number)
            by_key[key] = earlier.renamed(number, params, key, family, history.limits)
    return list(by_key.values())


def _scores_alike(first: Trial, second: Trial) -> bool:
    if first.metric != second.metric or first.n_splits != second.n_splits:
        return False
    return bool(np.allclose(first.scores, second.scores, rtol=1e-9, atol=0))
