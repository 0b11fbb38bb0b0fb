"""Choose the probes of a search, judge their readings, and hold back each outcome until probes vouch for it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tuner_core.errors import WorkerError
from tuner_core.outcomes import Outcome
from tuner_core.probes.probe import Probe, ProbeFit
from tuner_core.probes.readings import Reading
from tuner_core.probes.traits import Traits, candidate_trait, failure_trait, is_all_scikit_learn, traits_of
from tuner_core.sharing.sharing import Sharing
from tuner_core.space.space import Space
from tuner_core.store.database import Store
from tuner_core.trials import Trial
from tuner_core.values import as_text
from tuner_core.worker.failures import headline_of, kind_of_failure, lacked_memory
from tuner_core.worker.job import Job
from tuner_core.worker.reference import Reference

_SMALL_SIZE = 10  # trees, rounds or epochs
_KILLS = 3
_ADVICE = (
    "Something that your code reads doesn't reach them, such as a cached setting, a context variable or a change to a "
    "library. Make it a parameter or a module's variable, or set it up in the module that uses it."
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
    is_first_try : bool
        Whether it was chosen before its candidate had an outcome. If it fails everywhere, another will be chosen.
    state : {"open", "agreed", "void"}
        A void one proves nothing, as it crashed, or failed in the driver.
    stored_as : int or None
        Its id in the store.
    """

    probe: Probe
    is_first_try: bool
    state: Literal["open", "agreed", "void"] = "open"
    stored_as: int | None = None
    is_confirmed: bool = False  # by a worker of this search
    n_kills: int = 0


class _Waiting(NamedTuple):
    """An outcome with its fraction of the training rows, and the traits that probes must vouch for."""

    outcome: Outcome
    fraction: float
    traits: Traits


class Probing:
    """A task brings the probes for its trials' traits, so a worker that differs is found before its cells count.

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
        self, job: Job, space: Space, sharing: Sharing, reference: Reference, store: Store | None, is_in_driver: bool
    ) -> None:
        self._space = space
        self._sharing = sharing
        self._reference = reference
        self._store = store
        self._is_in_driver = is_in_driver
        self._is_needed = bool(store) or not is_in_driver
        self._numbers = itertools.count(-2, -1)  # an errand has -1
        self._checks: dict[int, _Check] = {}
        self._by_trait: dict[str, _Check | None] = {}  # None after a first try that was void
        self._trials: dict[int, Trial] = {}
        self._traits: dict[int, Traits] = {}
        self._vouchers: dict[Traits, tuple[int, ...]] = {}  # the stored ids, for traits that are all settled
        self.held: dict[tuple[int, int], _Waiting] = {}
        # A setting may act only on high numbers, or only on low ones. scikit-learn itself has no such settings.
        has_own_scorer = any(metric.scorer and not metric.standard for metric in job.metrics)
        self._needs_both_ends = has_own_scorer or not is_all_scikit_learn([job.estimator, job.objects])
        if store:
            self._take_over(store.probes)

    def begin_round(self, trials: Iterable[Trial]) -> None:
        """Choose a few of these trials as probes, which between them have every trait that is new."""
        new = [trial for trial in trials if trial.number not in self._trials] if self._is_needed else []
        examples: dict[Traits, tuple[Traits, Trial]] = {}
        for trial in new:
            traits = traits_of(trial.params, self._space.name_of)
            self._trials[trial.number] = trial
            self._traits[trial.number] = examples.setdefault(traits, (traits, trial))[0]
        if len(new) > 1 and self._needs_both_ends:  # of a grid, the first and the last are opposite corners
            self._needs_both_ends = False
            self._traits[new[-1].number] |= {candidate_trait(new[-1].key)}
            for trial in (new[0], new[-1]):
                self._try(trial)
        waiting = [trial for _, trial in examples.values()]
        while waiting := list(filter(self._new_traits, waiting)):
            self._try(max(waiting, key=lambda trial: len(self._new_traits(trial))))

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
        skipped = ("void", "agreed") if self._is_in_driver else ("void",)
        return tuple((number, check.probe) for check, number in first_to_need.items() if check.state not in skipped)

    def awaited(self) -> list[Probe]:
        """Return the probes that outcomes are waiting for."""
        distinct = {waiting.traits for waiting in self.held.values()}
        checks = self._checks_for(itertools.chain.from_iterable(distinct))
        return [check.probe for check in checks if check.state == "open"]

    def hear(self, outcome: Outcome) -> None:
        """Judge the outcome of a probe. Raise WorkersDiffer if the same fit ends otherwise in this process."""
        check = self._checks[outcome.trial]
        if outcome.answer is None:  # its process has died
            check.n_kills += 1
            if outcome.cause != "killed" or check.n_kills >= _KILLS:
                self._give_up(check)
            return
        place, reading = outcome.answer
        if lacked_memory(reading.error or ""):  # the driver might not survive that
            self._give_up(check)
            return
        fit = check.probe.fits[place]
        if self._is_in_driver:
            self._reference.add(fit, reading)
        elif difference := self._reference.difference(fit, reading):
            error = WorkersDiffer(_explain(fit, difference, reading))
            error.is_one_workers_fault = check.is_confirmed
            raise error
        check.is_confirmed = True
        if check.state == "open":
            self._settle(check, fit, reading)

    def admit(self, outcomes: Sequence[Outcome], fraction: float) -> Mapping[float, Sequence[Outcome]]:
        """Return, by fraction, the outcomes that probes vouch for, with any that were held. Hold the others."""
        if not self._is_needed:
            return {fraction: outcomes}
        for outcome in outcomes:
            self.held[outcome.trial, outcome.split] = _Waiting(outcome, fraction, self._traits_of(outcome))
        admitted: dict[float, list[Outcome]] = {}
        for cell, waiting in list(self.held.items()):
            if waiting.traits in self._vouchers or self._vouch(*waiting):
                del self.held[cell]
                waiting.outcome.probes = self._vouchers[waiting.traits]
                admitted.setdefault(waiting.fraction, []).append(waiting.outcome)
        return admitted

    def _traits_of(self, outcome: Outcome) -> Traits:
        if outcome.error is None:
            return self._traits[outcome.trial]
        if outcome.cause in ("crash", "timeout") or lacked_memory(outcome.error):  # the driver mustn't try that
            return frozenset()
        return frozenset([failure_trait(kind_of_failure(outcome.error))])

    def _vouch(self, outcome: Outcome, fraction: float, traits: Traits) -> bool:
        """Tell whether each of an outcome's traits is settled. For any that has no probe, its own cell becomes one."""
        if unprobed := [trait for trait in traits if not self._by_trait.get(trait)]:
            trial = self._trials[outcome.trial]
            fits = self._small_fit(trial), ProbeFit(trial.params, {}, (outcome.split, fraction))
            self._add(fits, unprobed, is_first_try=False, failure=kind_of_failure(outcome.error))
        checks = self._checks_for(traits)
        if any(check.state == "open" for check in checks):
            return False
        self._vouchers[traits] = tuple(check.stored_as for check in checks if check.stored_as is not None)
        return True

    def _settle(self, check: _Check, fit: ProbeFit, reading: Reading) -> None:
        """Note what a probe has shown, now that a worker's reading doesn't contradict the driver's."""
        own = self._reference.reading(fit)
        failure = kind_of_failure(reading.error)
        if own.error and not failure:  # as when only the workers have a GPU
            check.state = "void"
            return
        is_as_expected = failure == check.probe.failure
        if failure and not is_as_expected:
            self._give_up(check)
            # It still vouches for cells that fail in the same way.
            if self._by_trait.get(failure_trait(failure)):
                return
            check = self._add((fit,), [failure_trait(failure)], is_first_try=False, failure=failure)
        check.state = "agreed"
        if self._store and not own.is_transient:
            check.stored_as = self._store.add_probe(fit, own)

    def _give_up(self, check: _Check) -> None:
        if check.state == "open" and check.is_first_try:
            self._by_trait |= {trait: None for trait, other in self._by_trait.items() if other is check}
        check.state = "void"

    def _take_over(self, stored: Mapping[int, ProbeFit]) -> None:
        """Make the store's probes, which the driver has just confirmed, those of this search too."""
        for stored_as, fit in stored.items():
            failure = kind_of_failure(self._reference.reading(fit).error)
            if failure:
                traits = {failure_trait(failure)}
            else:
                traits = {*traits_of(fit.params, self._space.name_of), candidate_trait(self._space.key(fit.params))}
            check = self._add((fit,), traits - self._by_trait.keys(), is_first_try=False, failure=failure)
            check.state = "agreed"
            check.stored_as = stored_as

    def _try(self, trial: Trial) -> None:
        if traits := self._new_traits(trial):
            self._add((self._small_fit(trial),), traits, is_first_try=True)

    def _new_traits(self, trial: Trial) -> list[str]:
        return [trait for trait in self._traits[trial.number] if trait not in self._by_trait]

    def _small_fit(self, trial: Trial) -> ProbeFit:
        return ProbeFit(trial.params, self._sharing.sizes_cut_to(_SMALL_SIZE, trial.params))

    def _add(
        self, fits: tuple[ProbeFit, ...], traits: Iterable[str], is_first_try: bool, failure: str | None = None
    ) -> _Check:
        check = _Check(Probe(next(self._numbers), fits, failure), is_first_try)
        self._checks[check.probe.number] = check
        self._by_trait |= dict.fromkeys(traits, check)
        return check

    def _checks_for(self, traits: Iterable[str]) -> list[_Check]:
        """Return the checks of some traits, each once, in the order in which they were chosen."""
        checks = {check for trait in traits if (check := self._by_trait.get(trait))}
        return sorted(checks, key=lambda check: -check.probe.number)


def _explain(fit: ProbeFit, difference: str, reading: Reading) -> str:
    settings = ", ".join(f"{name}={as_text(value):.60}" for name, value in fit.params.items())
    subject = f"A fit with {settings}" if settings else "A fit"
    if reading.error:
        return f"{subject} works here, but fails in workers ({headline_of(reading.error):.300}). {_ADVICE}"
    return f"{subject} differs in workers, in {difference}. {_ADVICE}"
