"""Ask a stage's sampler for batches of candidates, and turn those into trials."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner_core.adapters.curves import BestRounds
from tuner_core.basics.errors import PluginError, blame
from tuner_core.contracts.protocols import Sampler, Scheduler
from tuner_core.engine.history import CurveParameter, History
from tuner_core.sharing.grouping import free_values
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.flat import FlatView
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial

Family = list[Trial]  # A proposed trial, followed by the smaller sizes that its fits score for free.

_DEFAULT_TRIALS = 60
_SURE_TRIALS = 100  # Up to this many, a time budget has no effect on the size of batches.
_LARGEST_CHUNK = 10_000  # A batch of more families reaches the scheduler in chunks, so that fits start at once.

# A proposal is useless if it is forbidden or has been tried. A sampler is exhausted once it makes this many useless
# proposals in a row, plus one for each trial so far.
_MOST_USELESS = 1000
# It is also exhausted once this many batches in a row hold only useless proposals.
_MOST_ASKS = 100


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
        n_trials = self.n_trials or _DEFAULT_TRIALS
        return int(min(n_trials, space.size))


class Proposals:
    """Turns what one stage's sampler proposes into trials.

    A sampler with a `propose_ahead` method sizes its batches by the budget, and may propose the next batch before the
    last has scores. Idle workers can then start on it.

    Samplers work on a `FlatView` of the space, in which each range inside a tuple or a dict is a parameter of its own.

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
        What is left of the budget. Each family takes one from it, as soon as it is proposed.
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
        self._stage = stage
        self._space = space
        self._whole_space = whole_space
        self._history = history
        self._sharing = sharing
        self._may_end_early = may_end_early
        self._flat = FlatView(space)
        self._proposes_ahead = hasattr(stage.sampler, "propose_ahead")
        self.trials: dict[Trial, None] = {}
        self.n_left = 0
        self.upcoming: list[Trial] = []

    @property
    def has_more(self) -> bool:
        """Whether another batch may follow the one last yielded."""
        return bool(self.n_left or self.upcoming)

    def batches(self, budget: int, seed: list[int]) -> Iterator[list[Trial]]:
        """Yield batches until the budget is spent or the sampler is exhausted. `seed` is this stage's own."""
        self.n_left = budget
        while self.n_left > 0:
            n_left_before = self.n_left
            if self._proposes_ahead:
                yield from self._overlapping_batches(seed)
            else:
                yield from self._ask("propose", seed)
            if self.n_left == n_left_before:  # The sampler is exhausted.
                return

    def _overlapping_batches(self, seed: list[int]) -> Iterator[list[Trial]]:
        """Yield batches for as long as the sampler will propose the next before it sees the scores."""
        for chunk in self._ask("propose", seed):
            if len(chunk) >= _LARGEST_CHUNK:
                # Nothing is proposed ahead: so many trials keep any cluster busy, and more chunks may be still to come.
                yield chunk
                continue

            # This ends once the sampler wants scores first. `batches` then calls its `propose` again.
            batch = chunk
            while batch:
                next_chunks = self._ask("propose_ahead", seed)
                self.upcoming = list(itertools.chain.from_iterable(next_chunks))
                yield batch
                batch = self.upcoming

    def _ask(self, method: str, seed: list[int]) -> Iterator[list[Trial]]:
        """Yield the batch that a method of the sampler proposes, in chunks if it is huge."""
        rng = np.random.default_rng([*seed, len(self._history.trials)])
        budget = self._budget_to_offer()
        families = self._families(method, budget, rng)
        families = itertools.islice(families, min(budget, sys.maxsize))  # A grid may be larger than islice can count.
        while chunk := self._next_chunk(families):
            self.n_left -= len(chunk)
            yield list(itertools.chain.from_iterable(chunk))

    def _budget_to_offer(self) -> int:
        """Return the budget that the sampler is told of.

        Under a time budget, `n_trials` may never be reached. A sampler that sized its batches by `n_trials` could
        spend all the time on its first batch. So the offer is at most `_SURE_TRIALS`, or the number of the stage's
        trials so far if that is larger, and the batches grow as the stage goes on. A budget that covers the space is
        offered whole, so that the sampler can see that it does.
        """
        covers_the_space = self.n_left + len(self.trials) >= self._space.size
        if self._may_end_early and self._proposes_ahead and not covers_the_space:
            return min(self.n_left, max(_SURE_TRIALS, len(self.trials)))
        return self.n_left

    def _next_chunk(self, families: Iterator[Family]) -> list[Family]:
        with blame(self._stage.sampler_label):
            # Patience is checked after each chunk. A sampler that doesn't size its batches may propose a whole grid.
            size = _LARGEST_CHUNK
            if self._stage.patience and not self._proposes_ahead:
                size = min(self._stage.patience, _LARGEST_CHUNK)
            return list(itertools.islice(families, size))

    def _families(self, method: str, budget: int, rng: np.random.Generator) -> Iterator[Family]:
        """Yield the family of each useful proposal of one batch. If there are only useless ones, ask again."""
        history = self._history
        in_space = history.for_sampler(self._space, is_whole=self._space is self._whole_space)
        flat_trials = self._flat.trials(in_space, history.limits)
        propose = getattr(self._stage.sampler, method)

        n_useless = 0
        for _ in range(_MOST_ASKS):
            has_yielded = False
            for proposal in propose(self._flat.space, budget, flat_trials, rng):
                family = self._family_of(proposal)
                if family is None:
                    n_useless += 1
                    if n_useless >= _MOST_USELESS + len(history.trials):
                        return
                    continue
                has_yielded = True
                n_useless = 0
                self.trials |= dict.fromkeys(family)
                yield family

            was_all_useless = n_useless > 0 and not has_yielded
            if not was_all_useless:
                return

    def _family_of(self, proposal: Params) -> Family | None:
        """Return the trials for a proposal, or None if it is useless: `where` forbids it, or it has been tried."""
        params, curve = _without_curve(self._flat.assembled(proposal))
        if params not in self._space and params not in self._whole_space:
            raise PluginError(f"The {self._stage.sampler_label} proposed {params!r}, which is not in the space.")
        key = self._space.key(params)
        if curve:  # This tells it apart from a candidate with the same values whose rounds are fixed.
            key += f" by {curve.rounds}"
        if not self._space.allows(params):
            return None

        known = self._history.by_key.get(key)
        if known is None:
            trial = self._history.add_trial(params, key, curve=curve)
            return self._with_free_values(trial)
        if known not in self.trials and known.status == "dropped":  # What an earlier stage dropped gets another chance.
            return [known]
        return None

    def _with_free_values(self, trial: Trial) -> Family:
        """Return a new trial's family. If the sampler wants them, add trials for the sizes that its fits give free."""
        family = [trial]
        wants_free_values = getattr(self._stage.sampler, "free_values", False)
        # The sizes come from the stage's space. If that is narrowed, a proposal may lie outside it.
        if not wants_free_values or trial.params not in self._space:
            return family

        root = self._sharing.root_of(trial.params)
        for params in free_values(root, self._space):
            key = self._space.key(params)
            if key not in self._history.by_key and self._space.allows(params):
                family.append(self._history.add_trial(params, key, family=trial.number))
        return family


def _without_curve(proposal: Any) -> tuple[Params, CurveParameter | None]:
    """Replace a proposal's `BestRounds` by the most rounds that it allows, and return also which parameter had it.

    With `BestRounds`, a sampler leaves a booster's number of rounds to be found on the first fold.
    """
    if not isinstance(proposal, dict):  # The caller refuses it, as not being in the space.
        return proposal, None
    for name, value in proposal.items():
        if isinstance(value, BestRounds):
            return proposal | {name: value.most}, CurveParameter(name, value)
    return proposal, None
