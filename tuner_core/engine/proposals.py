"""A stage as the engine takes it, and the asking of its sampler."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner_core.adapters.curves import BestRounds
from tuner_core.basics.errors import PluginError, blame
from tuner_core.contracts.protocols import Sampler, Scheduler
from tuner_core.engine.history import History
from tuner_core.sharing.free_values import free_values
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.flat import FlatView
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial

Family = list[Trial]  # a proposed trial, followed by its free values

_DEFAULT_TRIALS = 60
_SURE_TRIALS = 100  # up to this many, a time budget has no effect on the size of batches
_WINDOW = 10_000  # a longer batch reaches the scheduler in parts, so that fits start at once
_REPEATS = 1000  # a sampler that proposes this many known points in a row is exhausted...
_ASKS = 100  # ...as is one that proposes nothing new in this many batches


@dataclass(frozen=True)
class CheckedStage:
    """A `Stage` whose sampler and scheduler are objects, each with the label by which errors name it."""

    sampler: Sampler
    scheduler: Scheduler
    n_trials: float | None
    narrow: bool
    sampler_label: str
    scheduler_label: str
    patience: int | None = None

    def budget(self, space: Space) -> int:
        """Return the number of candidates to try."""
        if self.n_trials is None and hasattr(self.sampler, "count"):
            with blame(self.sampler_label):
                return int(self.sampler.count(FlatView(space).space))
        return int(min(self.n_trials or _DEFAULT_TRIALS, space.size))


class Proposals:
    """Turns what one stage's sampler proposes into trials.

    Parameters
    ----------
    space, whole_space : Space
        The stage's own space, which may be narrowed, and the search's.
    may_end_early : bool
        Whether there is a time budget, so that `n_trials` may be far more than will be tried.

    Attributes
    ----------
    trials : dict
        The stage's trials so far, as an ordered set.
    n_left : int
        What is left of the budget.
    upcoming : list of Trial
        The batch after the one last yielded, if the sampler has proposed that ahead.
    """

    def __init__(
        self,
        stage: CheckedStage,
        space: Space,
        whole_space: Space,
        history: History,
        sharing: SharingPlanner,
        may_end_early: bool,
    ) -> None:
        self._stage, self._space, self._whole_space = stage, space, whole_space
        self._history, self._sharing = history, sharing
        self._may_end_early = may_end_early
        self._flat = FlatView(space)
        self._sizes_by_budget = hasattr(stage.sampler, "propose_ahead")
        self.trials: dict[Trial, None] = {}
        self.n_left = 0
        self.upcoming: list[Trial] = []

    def batches(self, budget: int, seed: list[int]) -> Iterator[list[Trial]]:
        """Yield batches until the budget is spent or the sampler is exhausted."""
        self.n_left = budget
        while self.n_left > 0:
            left = self.n_left
            yield from self._overlapping(seed) if self._sizes_by_budget else self._ask("propose", seed)
            if self.n_left == left:
                return

    def _overlapping(self, seed: list[int]) -> Iterator[list[Trial]]:
        """Yield batches for as long as the sampler will propose the next before it sees the scores."""
        for batch in self._ask("propose", seed):
            if len(batch) >= _WINDOW:  # it keeps any cluster busy, and its other parts are still to come
                yield batch
                continue
            while batch:
                self.upcoming = [trial for window in self._ask("propose_ahead", seed) for trial in window]
                yield batch
                batch = self.upcoming

    def _ask(self, method: str, seed: list[int]) -> Iterator[list[Trial]]:
        """Yield one batch, in parts if it is huge."""
        rng, left = np.random.default_rng([*seed, len(self._history.trials)]), self._offer()
        families = itertools.islice(self._families(method, left, rng), min(left, sys.maxsize))  # a grid may be larger
        while window := self._window(families):
            self.n_left -= len(window)
            yield [trial for family in window for trial in family]

    def _offer(self) -> int:
        """Return the budget that the sampler is told of. If it sized batches by too much, time would end its start."""
        is_sampled = self._space.size > self.n_left + len(self.trials)
        if self._may_end_early and self._sizes_by_budget and is_sampled:
            return min(self.n_left, max(_SURE_TRIALS, len(self.trials)))
        return self.n_left

    def _window(self, families: Iterator[Family]) -> list[Family]:
        with blame(self._stage.sampler_label):
            # A sampler that sizes its own batches is judged after each. Any other may propose a whole grid at once.
            size = _WINDOW if self._sizes_by_budget else min(self._stage.patience or _WINDOW, _WINDOW)
            return list(itertools.islice(families, size))

    def _families(self, method: str, n: int, rng: np.random.Generator) -> Iterator[Family]:
        """Yield the family of each proposal of one batch. A batch of known points alone is asked for again."""
        history, space, repeats = self._history, self._space, 0
        earlier = self._flat.trials(history.for_sampler(space, is_whole=space is self._whole_space), history.limits)
        for _ in range(_ASKS):
            found = False
            for proposal in getattr(self._stage.sampler, method)(self._flat.space, n, earlier, rng):
                params, curve = _without_curve(self._flat.assembled(proposal))
                if params not in space and params not in self._whole_space:
                    raise PluginError(
                        f"The {self._stage.sampler_label} proposed {params!r}, which is not in the space."
                    )
                key = space.key(params) + (f" by {curve[1]}" if curve else "")
                known = history.by_key.get(key)
                # What an earlier stage dropped gets another chance.
                if not space.allows(params) or (known and (known in self.trials or known.status != "dropped")):
                    repeats += 1
                    if repeats >= _REPEATS + len(history.trials):
                        return
                    continue
                found, repeats = True, 0
                family = [known] if known else self._with_free_values(history.add_trial(params, key, curve=curve))
                self.trials |= dict.fromkeys(family)
                yield family
            if found or not repeats:
                return

    def _with_free_values(self, trial: Trial) -> Family:
        family = [trial]
        if getattr(self._stage.sampler, "free_values", False) and trial.params in self._space:
            for params in free_values(self._sharing.root_of(trial.params), self._space):
                if (key := self._space.key(params)) not in self._history.by_key and self._space.allows(params):
                    family.append(self._history.add_trial(params, key, trial.number))
        return family


def _without_curve(proposal: Any) -> tuple[Params, tuple[str, BestRounds] | None]:
    """Return a proposal with the most rounds in place of any `BestRounds`, and that after its parameter's name."""
    for name, value in proposal.items() if isinstance(proposal, dict) else ():
        if isinstance(value, BestRounds):
            return proposal | {name: value.most}, (name, value)
    return proposal, None
