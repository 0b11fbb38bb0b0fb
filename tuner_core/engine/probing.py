"""Choose the probes of a search, judge their readings, and hold back each outcome until probes vouch for it."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tuner_core.adapters.curves import ROUNDS_KEPT
from tuner_core.basics.errors import WorkerError
from tuner_core.basics.values import as_text
from tuner_core.engine.history import History
from tuner_core.probes.probe import Probe, ProbeFit
from tuner_core.probes.readings import Reading
from tuner_core.probes.sample import is_small
from tuner_core.probes.traits import Traits, candidate_trait, failure_trait, is_all_scikit_learn, traits_of
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.space import Space
from tuner_core.store.database import Store
from tuner_core.trials.outcomes import MOST_KILLS, Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.failures import headline_of, kind_of_failure, lacked_memory
from tuner_core.worker.job import Job
from tuner_core.worker.reference import DriverReadings

_SMALL_SIZE = 10  # trees, rounds or epochs
_WHOLE_CELL_SECONDS = 0.5  # a whole cell is probed once that takes no longer than this...
_WHOLE_CELL_SHARE = 0.03  # ...and this share of the fits so far
_ADVICE = (
    "Your code depends on something that doesn't reach them: a cached setting, a context variable, a change that your "
    "script makes to a library, the order of a set, or on a cluster a file or an environment variable. Make it a "
    "parameter or a module's variable, or set it up when a module is imported."
)


class WorkersDiffer(WorkerError):
    """A worker's reading isn't the driver's.

    Attributes
    ----------
    is_one_workers_fault : bool
        Whether another worker's reading of the same probe has agreed.
    """

    is_one_workers_fault = False


@dataclass(eq=False)
class _Check:
    """A probe, and what has come of it.

    Attributes
    ----------
    failure : str or None
        The kind of failure that it is to vouch for, if any.
    has_agreed : bool
        Whether a worker and the driver have ended it alike, and as expected.
    is_dropped : bool
        Whether it has failed otherwise than expected, or killed its worker. It is then sent no more.
    stored_as : int or None
        Its id in the store.
    """

    probe: Probe
    failure: str | None = None
    has_agreed: bool = False
    is_dropped: bool = False
    stored_as: int | None = None
    n_kills: int = 0

    @property
    def is_open(self) -> bool:
        return not self.has_agreed and not self.is_dropped


class _Waiting(NamedTuple):
    """An outcome with its fraction of the training rows, and the traits that probes must vouch for."""

    outcome: Outcome
    fraction: float
    traits: Traits


class ProbeTracker:
    """A task brings the probes for its trials' traits, so a worker that differs is found before its cells count.

    A trait's first probe is a small fit of any trial that has it. If that is dropped, the next outcome with the trait
    gives two more in turn: a small fit of its trial, and then its whole cell. After those, there is no verdict.

    Unless all the code is scikit-learn's, it may have settings that act only on high numbers or on many rows. So the
    whole search also waits for a probe at the far end of its numbers, and for one whole cell once that costs little.

    Parameters
    ----------
    is_in_driver : bool
        Whether the fits run in this very thread. Then only a store has any use for probes.

    Attributes
    ----------
    held : dict
        By trial and split, the outcomes that wait for a probe.
    """

    def __init__(
        self,
        job: Job,
        space: Space,
        sharing: SharingPlanner,
        history: History,
        reference: DriverReadings,
        store: Store | None,
        is_in_driver: bool,
    ) -> None:
        self._job = job
        self._history = history
        self._space = space
        self._sharing = sharing
        self._reference = reference
        self._store = store
        self._is_in_driver = is_in_driver
        self._is_needed = bool(store) or not is_in_driver
        self._numbers = itertools.count(-2, -1)  # an errand has -1
        self._checks: dict[int, _Check] = {}
        self._by_trait: dict[str, _Check] = {}
        self._n_retries: Counter[str] = Counter()
        self._trials: dict[int, Trial] = {}
        self._traits: dict[int, Traits] = {}
        self._vouchers: dict[Traits, tuple[int, ...]] = {}  # the stored ids, for traits that are all settled
        self.held: dict[tuple[int, int], _Waiting] = {}
        self._needs_far_ends = self._needs_whole_cell = self._is_needed and _may_have_settings(job)
        self._has_all_rows = is_small(job.data)
        self._fit_seconds = 0.0
        self._for_all: list[_Check] = []  # every outcome waits for these
        self._has_news = False
        if store:
            self._take_over(store.probes)

    def begin_round(self, trials: Iterable[Trial], fraction: float) -> None:
        """Choose a few of these trials as probes, which between them have every trait that is new."""
        new = [trial for trial in trials if trial.number not in self._trials] if self._is_needed else []
        examples: dict[Traits, Trial] = {}
        for trial in new:
            traits = traits_of(trial.params, self._space.name_of)
            example = examples.setdefault(traits, trial)
            self._trials[trial.number] = trial
            self._traits[trial.number] = self._traits.get(example.number, traits)  # one object, to save memory
        waiting = list(examples.values())
        while waiting := list(filter(self._new_traits, waiting)):
            trial = max(waiting, key=lambda trial: len(self._new_traits(trial)))
            self._add(self._small_fit(trial, fraction), [*self._new_traits(trial), candidate_trait(trial.key)])
        if len(new) > 1 and self._needs_far_ends:
            self._needs_far_ends = False
            self._add_far_ends(new, fraction)

    def probes_for(self, trials: Iterable[int]) -> tuple[tuple[int, Probe], ...]:
        """Return the probes of a task with these trials, each after the first trial that needs it."""
        if not self._is_needed:
            return ()
        first_with: dict[Traits, int] = {}
        for number in trials:
            first_with.setdefault(self._traits[number], number)
        first_to_need: dict[_Check, int] = {}
        for traits, number in first_with.items():
            for check in self._checks_for(traits):
                first_to_need.setdefault(check, number)
        return tuple((number, check.probe) for check, number in first_to_need.items() if self._goes_with_cells(check))

    def awaited(self) -> list[Probe]:
        """Return the probes that outcomes are waiting for."""
        distinct = {waiting.traits for waiting in self.held.values()}
        checks = self._checks_for(itertools.chain.from_iterable(distinct))
        return [check.probe for check in [*checks, *self._for_all] if check.is_open]

    def hear(self, outcome: Outcome) -> None:
        """Judge the outcome of a probe. Raise WorkersDiffer if the same fit ends otherwise in this process."""
        check = self._checks[outcome.trial]
        self._has_news |= check.is_open
        reading: Reading | None = outcome.answer
        if reading is None:  # its process has died
            check.n_kills += 1
            check.is_dropped |= outcome.cause != "killed" or check.n_kills >= MOST_KILLS
        elif lacked_memory(reading.error or ""):  # the driver might not survive that
            check.is_dropped = True
        else:
            self._judge(check, reading)

    def admit(self, outcomes: Sequence[Outcome], fraction: float) -> Mapping[float, Sequence[Outcome]]:
        """Return, by fraction, the outcomes that probes vouch for, with any that were held. Hold the others."""
        if not self._is_needed:
            return {fraction: outcomes}
        for outcome in outcomes:
            self.held[outcome.trial, outcome.split] = _Waiting(outcome, fraction, self._traits_of(outcome))
            if self._needs_whole_cell and not outcome.error:
                self._consider_whole_cell(outcome, fraction)
        if any(check.is_open for check in self._for_all):
            return {}
        # Outcomes that were held before can be let go only once a probe has been settled.
        cells = list(self.held) if self._has_news else [(outcome.trial, outcome.split) for outcome in outcomes]
        self._has_news = False
        admitted: dict[float, list[Outcome]] = {}
        for cell in cells:
            waiting = self.held[cell]
            if waiting.traits in self._vouchers or self._vouch(waiting):
                del self.held[cell]
                waiting.outcome.probes = self._vouchers[waiting.traits]
                admitted.setdefault(waiting.fraction, []).append(waiting.outcome)
        return admitted

    def hurry(self) -> None:
        """Let outcomes go on the strength of their own traits' probes, as the time is up."""
        self._for_all = []
        self._has_news = True
        self._needs_far_ends = self._needs_whole_cell = False

    def _judge(self, check: _Check, reading: Reading) -> None:
        fit = check.probe.fit
        if self._is_in_driver:
            self._reference.add(fit, reading)
        elif difference := self._reference.difference(fit, reading):
            error = WorkersDiffer(_explain(fit, difference, reading))
            error.is_one_workers_fault = check.has_agreed
            raise error
        if not check.is_open:
            return
        own = self._reference.reading(fit)
        check.has_agreed = kind_of_failure(own.error) == kind_of_failure(reading.error) == check.failure
        check.is_dropped = not check.has_agreed
        if check.has_agreed and self._store and check.stored_as is None and not own.is_transient:
            check.stored_as = self._store.add_probe(fit, own)

    def _traits_of(self, outcome: Outcome) -> Traits:
        if outcome.error is None:
            return self._traits[outcome.trial]
        if outcome.cause in ("crash", "timeout") or lacked_memory(outcome.error):  # the driver mustn't try that
            return frozenset()
        return frozenset([failure_trait(kind_of_failure(outcome.error))])

    def _vouch(self, waiting: _Waiting) -> bool:
        """Tell whether each of an outcome's traits is settled. Those that lack a probe get one from its own cell."""
        if unproven := [trait for trait in waiting.traits if self._needs_another_probe(trait)]:
            outcome = waiting.outcome
            trial = self._trials[outcome.trial]
            is_last_try = any(self._n_retries[trait] for trait in unproven)
            whole = self._whole_fit(trial, outcome, waiting.fraction)
            fit = whole if is_last_try else self._small_fit(trial, waiting.fraction)
            self._add(fit, unproven, kind_of_failure(outcome.error))
            self._n_retries.update(unproven)
        checks = self._checks_for(waiting.traits)
        if any(check.is_open for check in checks):
            return False
        self._vouchers[waiting.traits] = tuple(check.stored_as for check in checks if check.stored_as is not None)
        return True

    def _needs_another_probe(self, trait: str) -> bool:
        check = self._by_trait.get(trait)
        is_fruitless = check is None or (check.is_dropped and not check.has_agreed)
        return is_fruitless and self._n_retries[trait] < 2

    def _add_far_ends(self, trials: Sequence[Trial], fraction: float) -> None:
        """Probe, for each alternative, the last trial that differs from the first in numbers alone."""
        last_with = {self._traits[trial.number]: trial for trial in trials}
        firsts = {frozenset(trial.params): trial for trial in reversed(trials)}
        for first in firsts.values():
            last = last_with[self._traits[first.number]]
            if last is first:
                continue
            trait = candidate_trait(last.key)
            if trait not in self._by_trait:
                self._add(self._small_fit(last, fraction), [trait])
            if self._is_in_driver:  # it may be very slow, and can't be stopped here, so it waits for its turn
                self._traits[last.number] |= {trait}
            else:
                self._for_all.append(self._by_trait[trait])

    def _consider_whole_cell(self, outcome: Outcome, fraction: float) -> None:
        """Probe the cell that has just ended, if a worker and the driver can both run it again at little cost."""
        seconds = outcome.values["fit_time"] + outcome.values["score_time"]
        self._fit_seconds += seconds * outcome.fitted
        if fraction < 1 or 2 * seconds > _WHOLE_CELL_SECONDS + _WHOLE_CELL_SHARE * self._fit_seconds:
            return
        self._needs_whole_cell = False
        trial = self._trials[outcome.trial]
        if not self._has_all_rows or self._small_fit(trial, fraction).smaller:
            self._for_all.append(self._add(self._whole_fit(trial, outcome, fraction), []))

    def _take_over(self, stored: Mapping[int, ProbeFit]) -> None:
        """Make the store's probes, which the driver has just confirmed, those of this search too."""
        for stored_as, fit in stored.items():
            failure = kind_of_failure(self._reference.reading(fit).error)
            if failure:
                traits = {failure_trait(failure)}
            else:
                traits = {*traits_of(fit.params, self._space.name_of), candidate_trait(self._space.key(fit.params))}
            check = self._add(fit, traits - self._by_trait.keys(), failure)
            check.stored_as = stored_as
            check.has_agreed = self._is_in_driver
            if fit.cell and not failure:
                self._needs_whole_cell = False
                self._for_all.append(check)

    def _goes_with_cells(self, check: _Check) -> bool:
        if self._is_in_driver:
            return check.is_open
        # A whole cell costs as much as the work that it checks, so one worker runs it, in a task of its own.
        return not check.is_dropped and check.probe.fit.cell is None

    def _new_traits(self, trial: Trial) -> list[str]:
        return [trait for trait in self._traits[trial.number] if trait not in self._by_trait]

    def _small_fit(self, trial: Trial, fraction: float) -> ProbeFit:
        smaller = self._sharing.sizes_cut_to(_SMALL_SIZE, trial.params)
        if curve := self._history.open_curve(trial):
            smaller = smaller | {curve[0]: _SMALL_SIZE}
        smaller = self._job.share_of_resource(fraction) | smaller
        return ProbeFit(trial.params, smaller, rehearsal_fraction=self._job.share_of_rows(fraction))

    def _whole_fit(self, trial: Trial, outcome: Outcome, fraction: float) -> ProbeFit:
        curve = self._history.open_curve(trial)
        rounds = {curve[0]: int(outcome.values.get(ROUNDS_KEPT, _SMALL_SIZE))} if curve else {}
        smaller = self._job.share_of_resource(fraction) | rounds
        return ProbeFit(trial.params, smaller, (outcome.split, self._job.share_of_rows(fraction)))

    def _add(self, fit: ProbeFit, traits: Iterable[str], failure: str | None = None) -> _Check:
        check = _Check(Probe(next(self._numbers), fit), failure)
        self._checks[check.probe.number] = check
        self._by_trait |= dict.fromkeys(traits, check)
        return check

    def _checks_for(self, traits: Iterable[str]) -> list[_Check]:
        """Return the checks of some traits, each once, in the order in which they were chosen."""
        checks = {self._by_trait[trait] for trait in traits if trait in self._by_trait}
        return sorted(checks, key=lambda check: -check.probe.number)


def _may_have_settings(job: Job) -> bool:
    has_own_scorer = any(metric.scorer and not metric.standard for metric in job.metrics)
    return has_own_scorer or not is_all_scikit_learn([job.estimator, job.objects])


def _explain(fit: ProbeFit, difference: str, reading: Reading) -> str:
    settings = ", ".join(f"{name}={as_text(value):.60}" for name, value in fit.params.items())
    subject = f"A fit with {settings}" if settings else "A fit"
    if reading.error:
        return f"{subject} works here, but fails in workers ({headline_of(reading.error):.300}). {_ADVICE}"
    return f"{subject} differs in workers, in {difference}. {_ADVICE}"
