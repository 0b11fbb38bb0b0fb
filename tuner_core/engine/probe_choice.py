"""Choose a few probes that between them take every path through the user's code that the search's trials take.

To probe every candidate would cost as much as the search. So probes are chosen by *trait*: a parameter's value that
isn't a number, or a kind of failure. The grid {"kernel": ["linear", "rbf"], "C": [1, 10, 100]} has six candidates but
only two traits, and so needs two probes.

A trait's first probe is a small fit, on a sample of the rows, of any trial that has the trait. A probe may be given up,
for instance because the trial fails on so few rows. Then the next outcome with the trait supplies up to two more, one
after the other: a small fit of the outcome's trial, and then its whole cell. If those are given up too, the trait goes
without a verdict.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tuner_core.adapters.curves import ROUNDS_KEPT
from tuner_core.engine.history import History
from tuner_core.probes.probe import Probe, ProbeFit
from tuner_core.probes.traits import Traits, candidate_trait, failure_trait, traits_of
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.space import Space
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.failures import kind_of_failure
from tuner_core.worker.job import Job

_SMALL_SIZE = 10  # A small fit has this many trees, rounds or epochs.
_MOST_RETRIES = 2  # A small fit of the outcome's own trial, and then its whole cell.


@dataclass(eq=False)
class ProbeState:
    """A probe, and what has come of it. It is open until it has either agreed or been given up.

    Attributes
    ----------
    expected_failure : str or None
        The kind of failure that it is meant to reproduce, or None if it is meant to succeed.
    has_agreed : bool
        Whether a worker and the driver have ended it alike, and as expected.
    is_given_up : bool
        Whether it has ended otherwise than expected, or killed its worker. It is then sent no more. This can also
        happen after it has agreed, as further workers run it.
    store_id : int or None
        Its id in the store.
    n_kills : int
        How often its process has died.
    """

    probe: Probe
    expected_failure: str | None = None
    has_agreed: bool = False
    is_given_up: bool = False
    store_id: int | None = None
    n_kills: int = 0

    @property
    def is_open(self) -> bool:
        """Whether it has yet to agree or to be given up."""
        return not self.has_agreed and not self.is_given_up


class ProbeChooser:
    """Holds the probes of a search, and adds one whenever a trait has none.

    A method's `fraction` is that of the cells that the probe stands for. It reduces their training rows or, if the
    search has a `resource`, that parameter.

    Attributes
    ----------
    by_number : dict
        The state of each probe, by the probe's number.
    trial_traits : dict
        The traits of each trial that `add_for_trials` has seen, by the trial's number.
    """

    def __init__(self, job: Job, space: Space, sharing: SharingPlanner, history: History) -> None:
        self._job = job
        self._space = space
        self._sharing = sharing
        self._history = history
        # Probes are numbered down from -2, as trials count up from 0 and a call on a worker has -1.
        self._numbers = itertools.count(-2, -1)
        self._by_trait: dict[str, ProbeState] = {}
        self._n_retries: Counter[str] = Counter()
        self.by_number: dict[int, ProbeState] = {}
        self.trial_traits: dict[int, Traits] = {}

    def probes_of(self, traits: Iterable[str]) -> list[ProbeState]:
        """Return the probes of some traits, each once, in the order in which they were chosen."""
        states = {self._by_trait[trait] for trait in traits if trait in self._by_trait}
        return sorted(states, key=lambda state: -state.probe.number)

    def add_for_trials(self, trials: Sequence[Trial], fraction: float) -> None:
        """Choose a few of these new trials as probes, which between them have every trait that has no probe yet."""
        first_with_traits: dict[Traits, Trial] = {}
        for trial in trials:
            traits = traits_of(trial.params, self._space.name_of)
            first = first_with_traits.setdefault(traits, trial)
            # Trials with equal traits share one object, to save memory.
            self.trial_traits[trial.number] = self.trial_traits.get(first.number, traits)

        # To keep the probes few, always take the trial that has the most unprobed traits.
        eligible = list(first_with_traits.values())
        while True:
            eligible = [trial for trial in eligible if self._unprobed_traits(trial)]
            if not eligible:
                return
            chosen = max(eligible, key=lambda trial: len(self._unprobed_traits(trial)))
            covered = [*self._unprobed_traits(chosen), candidate_trait(chosen.key)]
            self._add(self.small_fit(chosen, fraction), covered)

    def add_other_numbers(self, trials: Sequence[Trial], fraction: float) -> list[tuple[Trial, ProbeState]]:
        """Add a probe for the last of these trials that differs from the first in numbers alone.

        Traits ignore numbers, so the grid {"C": [1, 10, 100]} would be probed only at 1. This adds 100. A space that is
        a list of dicts gets such a probe for each dict. Return each probe with its trial.
        """
        last_with_traits = {self.trial_traits[trial.number]: trial for trial in trials}
        # Trials from one dict of the space have the same parameter names.
        first_of_alternative = {frozenset(trial.params): trial for trial in reversed(trials)}

        added = []
        for first in first_of_alternative.values():
            last = last_with_traits[self.trial_traits[first.number]]
            if last is first:
                continue
            trait = candidate_trait(last.key)
            if trait not in self._by_trait:
                self._add(self.small_fit(last, fraction), [trait])
            added.append((last, self._by_trait[trait]))
        return added

    def add_for_outcome(self, outcome: Outcome, fraction: float, traits: Traits) -> None:
        """Add a probe for those of an outcome's traits whose probe is missing or was given up.

        The first such probe is a small fit of the outcome's trial, and the second is the outcome's whole cell.
        """
        lacking = [trait for trait in traits if self._needs_another_probe(trait)]
        if not lacking:
            return

        is_last_try = any(self._n_retries[trait] for trait in lacking)
        if is_last_try:
            fit = self._whole_fit(outcome, fraction)
        else:
            fit = self.small_fit(self._history.trials[outcome.trial], fraction)
        self._add(fit, lacking, kind_of_failure(outcome.error))
        self._n_retries.update(lacking)

    def add_whole_cell(self, outcome: Outcome, fraction: float) -> ProbeState:
        """Add a probe that repeats an outcome's cell at full size, and belongs to no trait."""
        return self._add(self._whole_fit(outcome, fraction), traits=[])

    def add_stored(self, fit: ProbeFit, failure: str | None) -> ProbeState:
        """Add a probe from the store, for those of its traits that have none. `failure` is its kind of error."""
        if failure:
            traits = {failure_trait(failure)}
        else:
            traits = set(traits_of(fit.params, self._space.name_of))
            traits.add(candidate_trait(self._space.key(fit.params)))
        return self._add(fit, traits - self._by_trait.keys(), failure)

    def small_fit(self, trial: Trial, fraction: float) -> ProbeFit:
        """Return a fit of a trial on the sample of rows, with few trees, rounds or epochs."""
        reduced_params = self._sharing.sizes_cut_to(_SMALL_SIZE, trial.params)
        unsettled_rounds = self._history.unsettled_curve(trial)
        if unsettled_rounds:  # The trial has no number of rounds until its first fold has found one.
            reduced_params = reduced_params | {unsettled_rounds.parameter: _SMALL_SIZE}
        reduced_params = self._job.share_of_resource(fraction) | reduced_params
        return ProbeFit(trial.params, reduced_params, warm_up_fraction=self._job.share_of_rows(fraction))

    def _whole_fit(self, outcome: Outcome, fraction: float) -> ProbeFit:
        """Return the fit that gave an outcome."""
        trial = self._history.trials[outcome.trial]
        reduced_params = self._job.share_of_resource(fraction)
        unsettled_rounds = self._history.unsettled_curve(trial)
        if unsettled_rounds:
            n_rounds = int(outcome.values.get(ROUNDS_KEPT, _SMALL_SIZE))
            reduced_params = reduced_params | {unsettled_rounds.parameter: n_rounds}
        cell = (outcome.split, self._job.share_of_rows(fraction))
        return ProbeFit(trial.params, reduced_params, cell)

    def _add(self, fit: ProbeFit, traits: Iterable[str], expected_failure: str | None = None) -> ProbeState:
        probe = Probe(next(self._numbers), fit)
        state = ProbeState(probe, expected_failure)
        self.by_number[probe.number] = state
        for trait in traits:
            self._by_trait[trait] = state
        return state

    def _unprobed_traits(self, trial: Trial) -> list[str]:
        return [trait for trait in self.trial_traits[trial.number] if trait not in self._by_trait]

    def _needs_another_probe(self, trait: str) -> bool:
        if self._n_retries[trait] >= _MOST_RETRIES:
            return False
        state = self._by_trait.get(trait)
        if state is None:
            return True
        return state.is_given_up and not state.has_agreed
