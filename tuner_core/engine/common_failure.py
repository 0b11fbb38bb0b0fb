"""Notice that every candidate fails in the same way, so that the search can end before it has tried them all."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tuner_core.outcomes import Outcome
from tuner_core.sharing.graph import TrialGraph
from tuner_core.space.dimensions import Dimension
from tuner_core.space.flat import FlatView
from tuner_core.space.space import Params, Space, combinations
from tuner_core.trials import Trial
from tuner_core.worker.job import Job
from tuner_core.worker.task import Errand, Task, Unit
from tuner_core.worker.worker import Worker

_LEAST_FAILURES = 2  # candidates, before a fold is checked
_SPREAD = 8  # values of each number that a check tries, both ends among them
_FINE_SPREAD = 64  # values of a distribution, of which the outermost count as its ends
_MOST_COMBINATIONS = 32  # of the values that aren't numbers. With more, a check would cost as much as a search.
_SHARE_OF_BUDGET = 0.1  # All checks together may take this much of a time budget.
_LEAST_SECONDS = 10.0  # A fit of the check may take this long...
_SLOWEST_FITS = 20  # ...or as long as this many of the slowest failed fit.


class AllFail(BaseException):
    """Ends the search. It isn't an Exception, so that it passes through a scheduler's code."""


class CommonFailure:
    """Follows the folds on which every fit so far has raised an error, and checks whether any candidate can escape it.

    The check fits candidates of its own. They are no trials, so a search that goes on has the result that it would
    have had without them.

    Attributes
    ----------
    promising : list of Trial
        The user's starts, and the first trial with a score on any fold. A check tries these first, since they may lie
        in a narrow part of the space that works.
    """

    def __init__(self, job: Job, space: Space, run_errand: Callable[[Errand, float], Any]) -> None:
        self._job = job
        self._space = space
        self._run_errand = run_errand
        self._failed_families: dict[int, set[int]] = defaultdict(set)
        self._cleared: set[int] = set()
        self._slowest_seconds = 0.0
        self._seconds_left = _SHARE_OF_BUDGET * (job.time_budget or math.inf)
        self._has_a_score = False
        self.promising: list[Trial] = []

    def hear(self, trial: Trial, outcome: Outcome, fraction: float) -> None:
        """Take note of an outcome."""
        if outcome.error is None and not self._has_a_score:
            self._has_a_score = True
            self.promising.append(trial)
        if outcome.split in self._cleared:
            return
        # A crash or a timeout says the same whatever its cause, and a cheaper candidate may escape it.
        if outcome.error is None or outcome.cause in ("crash", "timeout"):
            self._clear(outcome.split)
            return
        self._failed_families[outcome.split].add(trial.family)
        seconds = outcome.values.get("fit_time", 0) + outcome.values.get("score_time", 0)
        self._slowest_seconds = max(self._slowest_seconds, seconds)

    def suspects(self) -> list[int]:
        """Return the folds that should be checked."""
        return [split for split, families in self._failed_families.items() if len(families) >= _LEAST_FAILURES]

    def check(self) -> None:
        """Raise AllFail if unlike candidates all fail with one error on a suspect fold. The workers must be idle."""
        for split in sorted(self.suspects()):
            if self._all_fail_on(split):
                raise AllFail
            self._clear(split)

    def _clear(self, split: int) -> None:
        self._cleared.add(split)
        self._failed_families.pop(split, None)

    def _all_fail_on(self, split: int) -> bool:
        unlike = _unlike_candidates(self._space)
        if not unlike:
            return False
        seconds = max(_LEAST_SECONDS, _SLOWEST_FITS * self._slowest_seconds)
        seconds = min(seconds, self._job.fit_timeout or math.inf)
        errors = set()
        for params in [*(dict(trial.params) for trial in self.promising), *unlike]:
            if self._seconds_left <= 0:
                return False
            start = time.monotonic()
            try:
                error = self._run_errand(partial(_try_candidate, params, split), min(seconds, self._seconds_left))
            except TimeoutError:
                error = None
            self._seconds_left -= time.monotonic() - start
            errors.add(error)
            if error is None or len(errors) > 1:
                return False
        return True


def _try_candidate(params: Params, split: int, job: Job) -> Iterator[str | None]:
    """Yield a candidate's error on a fold, without the frames of its traceback, or None if it has a score."""
    unit = Unit(bundle=0, n_done=0, split=split, graphs=(TrialGraph.whole(0, params),))
    (outcome,) = Worker(job).run(Task(0, 1.0, (unit,)))
    if outcome.error is None:
        yield None
    else:
        yield "\n".join(line for line in outcome.error.splitlines() if not line.startswith(" "))


def _unlike_candidates(space: Space) -> list[Params]:
    """Return all candidates of a small space, or some from every part of a large one. Return none if no few will do."""
    view = FlatView(space)
    alternatives = view.space.alternatives
    n_combinations = 0.0
    for alternative in alternatives:
        n_combinations += math.prod(dimension.size for dimension in alternative.values() if not dimension.numeric)
    if n_combinations > _MOST_COMBINATIONS:
        return []

    candidates_of = combinations if space.size <= _MOST_COMBINATIONS else _spread_over
    candidates = {}
    wanted, reached = set(), set()
    # The alternatives take turns, so that one which works is reached soon.
    for turn in itertools.zip_longest(*map(candidates_of, alternatives)):
        for place, flat in enumerate(turn):
            if flat is None:
                continue
            params = view.assembled(flat)
            others = {name: value for name, value in flat.items() if not alternatives[place][name].numeric}
            part = place, view.space.key(others)
            wanted.add(part)
            with suppress(ValueError):  # `where` may fail on a value that no sampler would draw, such as exactly 0.
                if space.allows(params):
                    candidates[space.key(params)] = params
                    reached.add(part)
    # `where` may have left too few to go by, or none from a part that works.
    misses_a_part = candidates_of is _spread_over and reached != wanted
    if misses_a_part or len(candidates) < min(_SPREAD / 2, space.size):
        return []
    return list(candidates.values())


def _from_end_to_end(dimension: Dimension) -> list[Any]:
    """Return a few numbers in order. The ends of a distribution are rare values, but such as a sampler does draw."""
    inner = sorted(dimension.spread(_SPREAD))[1:-1]
    fine = dimension.spread(_FINE_SPREAD)
    return [min(fine), *inner, max(fine)]


def _spread_over(alternative: Mapping[str, Dimension]) -> Iterator[Params]:
    """Yield candidates that step through each number, and then each combination of the other values at both ends.

    The ends come last because a fit may be very slow there.
    """
    numbers = {name: _from_end_to_end(dimension) for name, dimension in alternative.items() if dimension.numeric}
    others = {name: dimension for name, dimension in alternative.items() if not dimension.numeric}
    choices = list(combinations(others))

    rng = np.random.default_rng(0)
    inner = {}
    for name, values in numbers.items():
        between = list(values[1:-1]) or list(values)
        inner[name] = [between[place % len(between)] for place in rng.permutation(_SPREAD - 2)]
    for step, combination in zip(range(_SPREAD - 2), itertools.cycle(choices)):
        yield combination | {name: values[step] for name, values in inner.items()}
    for end in 0, -1:
        for combination in choices:
            yield combination | {name: values[end] for name, values in numbers.items()}
