"""Hold back each outcome until probes have shown that its worker computes what the driver would.

The user's code may depend on something that doesn't reach a worker, such as a cached setting. The worker's scores would
then be wrong, without any error. Such things can't be listed, so they are looked for by their effect:

1. A trial's *traits* are its values that aren't numbers, such as `kernel="rbf"`, and `probe_choice.py` picks a probe
   for each trait. A task brings the probes for its trials' traits, and the worker runs them just before those trials.
   Two more things count as traits: a kind of failure, and being one particular candidate.
2. A probe comes back as a *reading*: a few figures that sum up its predictions and scores. The driver then runs the
   same fit, and raises `WorkersDiffer` if its own reading differs.
3. A probe is *open* until it has either agreed or been given up, and *settled* from then on. An outcome is *held* until
   the probes of all its traits are settled. Then it is *admitted*, and may be recorded.

Unless all the code is scikit-learn's, it may have settings that act only on some numbers or on many rows. So there are
also *search-wide* probes, which every outcome waits for: a second trial that has other numbers, and one cell at full
size once that costs little.

A store keeps the probes that agreed, and with each outcome the ids of those that it waited for. A later search runs
them again before it reuses the outcome.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tuner_core.basics.errors import WorkerError
from tuner_core.basics.values import as_text
from tuner_core.engine.history import History
from tuner_core.engine.probe_choice import ProbeChooser, ProbeState
from tuner_core.probes.probe import Probe, ProbeFit, Reading
from tuner_core.probes.sample import is_small
from tuner_core.probes.traits import Traits, candidate_trait, failure_trait, is_all_scikit_learn
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.space import Space
from tuner_core.store.database import Store
from tuner_core.trials.outcomes import MOST_KILLS, Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.driver_readings import DriverReadings
from tuner_core.worker.failures import headline_of, kind_of_failure, lacked_memory
from tuner_core.worker.job import Job

# A whole cell is probed once that takes no longer than these seconds, plus this share of the fits so far.
_WHOLE_CELL_SECONDS = 0.5
_WHOLE_CELL_SHARE = 0.03
_ADVICE = (
    "Your code depends on something that doesn't reach them: a cached setting, a context variable, a change that your "
    "script makes to a library, the order of a set, or on a cluster a file or an environment variable. Make it a "
    "parameter or a module's variable, or set it up when a module is imported."
)


class WorkersDiffer(WorkerError):
    """A worker's reading of a probe differs from the driver's.

    Attributes
    ----------
    is_one_workers_fault : bool
        Whether another worker's reading of the same probe has agreed.
    """

    is_one_workers_fault = False


class _HeldOutcome(NamedTuple):
    """An outcome with its fraction of the training rows, and the traits whose probes it waits for."""

    outcome: Outcome
    fraction: float
    traits: Traits


class ProbeTracker:
    """Says which probes a task needs, compares their readings with the driver's, and holds outcomes meanwhile.

    Parameters
    ----------
    reference : DriverReadings
        Runs probes on the driver.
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
        self._history = history
        self._reference = reference
        self._store = store
        self._is_in_driver = is_in_driver
        self._is_needed = store is not None or not is_in_driver
        self._chooser = ProbeChooser(job, space, sharing, history)

        self.held: dict[tuple[int, int], _HeldOutcome] = {}
        self._settled: dict[Traits, tuple[int, ...]] = {}  # Traits whose probes are settled, with those probes' ids.
        self._should_review_held = False

        needs_search_wide_probes = self._is_needed and _may_have_hidden_settings(job)
        self._needs_other_numbers = needs_search_wide_probes
        self._needs_whole_cell = needs_search_wide_probes
        self._search_wide: list[ProbeState] = []
        self._sample_has_all_rows = is_small(job.data)
        self._seconds_of_fits = 0.0

        if store:
            self._add_stored(store.probes)

    def begin_round(self, trials: Iterable[Trial], fraction: float) -> None:
        """Choose the probes that these trials need, if they haven't been in a round before."""
        if not self._is_needed:
            return
        new_trials = [trial for trial in trials if trial.number not in self._chooser.trial_traits]
        self._chooser.add_for_trials(new_trials, fraction)
        if len(new_trials) > 1 and self._needs_other_numbers:
            self._needs_other_numbers = False
            self._add_other_numbers(new_trials, fraction)

    def probes_for(self, trials: Iterable[int]) -> tuple[tuple[int, Probe], ...]:
        """Return the probes of a task with these trials, as pairs of the first trial that needs one and the probe."""
        if not self._is_needed:
            return ()
        trial_traits = self._chooser.trial_traits
        first_with_traits: dict[Traits, int] = {}
        for number in trials:
            first_with_traits.setdefault(trial_traits[number], number)

        first_to_need: dict[ProbeState, int] = {}
        for traits, number in first_with_traits.items():
            for state in self._chooser.probes_of(traits):
                if self._goes_with_cells(state):
                    first_to_need.setdefault(state, number)
        return tuple((number, state.probe) for state, number in first_to_need.items())

    def awaited(self) -> list[Probe]:
        """Return the open probes of the held outcomes' traits, and then the open search-wide ones."""
        trait_sets = {held.traits for held in self.held.values()}
        traits = itertools.chain.from_iterable(trait_sets)
        states = self._chooser.probes_of(traits) + self._search_wide
        return [state.probe for state in states if state.is_open]

    def receive(self, outcome: Outcome) -> None:
        """Take in the outcome of a probe. Raise WorkersDiffer if the same fit ends otherwise in this process."""
        probe_number = outcome.trial  # A probe's outcome has that in place of a trial's number.
        state = self._chooser.by_number[probe_number]
        if state.is_open:
            self._should_review_held = True

        reading: Reading | None = outcome.answer
        if reading is None:  # Its process has died. Only after a kill from outside is it worth another try.
            state.n_kills += 1
            if outcome.cause != "killed" or state.n_kills >= MOST_KILLS:
                state.is_given_up = True
        elif reading.error and lacked_memory(reading.error):  # The driver might not survive that fit.
            state.is_given_up = True
        else:
            self._compare(state, reading)
            if state.is_open:
                self._settle(state, reading)

    def admit(self, outcomes: Sequence[Outcome], fraction: float) -> Mapping[float, Sequence[Outcome]]:
        """Take in the outcomes of cells, and hold those that must wait for a probe.

        Return the others by their fraction of the rows, together with any held earlier that need wait no longer.
        """
        if not self._is_needed:
            return {fraction: outcomes}
        for outcome in outcomes:
            self.held[outcome.trial, outcome.split] = _HeldOutcome(outcome, fraction, self._traits_of(outcome))
            if self._needs_whole_cell and not outcome.error:
                self._consider_whole_cell(outcome, fraction)
        if any(state.is_open for state in self._search_wide):
            return {}

        # Outcomes that were held before can be let go only once a probe has been settled.
        if self._should_review_held:
            cells = list(self.held)
        else:
            cells = [(outcome.trial, outcome.split) for outcome in outcomes]
        self._should_review_held = False
        return self._release(cells)

    def drop_search_wide_probes(self) -> None:
        """Have outcomes wait only for the probes of their own traits, as the time is up."""
        self._search_wide = []
        self._needs_other_numbers = False
        self._needs_whole_cell = False
        self._should_review_held = True

    def _compare(self, state: ProbeState, reading: Reading) -> None:
        """Raise WorkersDiffer if a reading differs from the driver's."""
        fit = state.probe.fit
        if self._is_in_driver:  # Then this is the driver's reading.
            self._reference.add(fit, reading)
            return

        difference = self._reference.difference(fit, reading)
        if difference:
            error = WorkersDiffer(_explain(fit, difference, reading))
            error.is_one_workers_fault = state.has_agreed
            raise error

    def _settle(self, state: ProbeState, reading: Reading) -> None:
        """Close a probe whose readings don't differ. It counts, and is stored, only if both ended as expected."""
        fit = state.probe.fit
        driver_reading = self._reference.reading(fit)
        driver_failure = kind_of_failure(driver_reading.error)
        worker_failure = kind_of_failure(reading.error)
        if driver_failure != state.expected_failure or worker_failure != state.expected_failure:
            state.is_given_up = True
            return

        state.has_agreed = True
        if self._store and state.store_id is None and not driver_reading.is_transient:
            state.store_id = self._store.add_probe(fit, driver_reading)

    def _traits_of(self, outcome: Outcome) -> Traits:
        """Return the traits whose probes an outcome must wait for: its trial's, or else that of its failure."""
        if outcome.error is None:
            return self._chooser.trial_traits[outcome.trial]
        if outcome.cause in ("crash", "timeout") or lacked_memory(outcome.error):  # The driver mustn't try that fit.
            return frozenset()
        return frozenset([failure_trait(kind_of_failure(outcome.error))])

    def _release(self, cells: Sequence[tuple[int, int]]) -> dict[float, list[Outcome]]:
        """Stop holding each of these cells if its probes are settled, and return those outcomes by fraction.

        A trait whose probe is missing or was given up first gets a new one, for which the cell then waits.
        """
        released: dict[float, list[Outcome]] = {}
        for cell in cells:
            outcome, fraction, traits = self.held[cell]
            if traits not in self._settled:
                self._chooser.add_for_outcome(outcome, fraction, traits)
                states = self._chooser.probes_of(traits)
                if any(state.is_open for state in states):
                    continue
                self._settled[traits] = tuple(state.store_id for state in states if state.store_id is not None)

            del self.held[cell]
            outcome.probes = self._settled[traits]
            released.setdefault(fraction, []).append(outcome)
        return released

    def _add_other_numbers(self, trials: Sequence[Trial], fraction: float) -> None:
        for trial, state in self._chooser.add_other_numbers(trials, fraction):
            if self._is_in_driver:
                # The fit may be very slow, and can't be stopped here. So it runs only when its own trial's turn comes,
                # which is arranged by giving that trial the trait of being itself.
                self._chooser.trial_traits[trial.number] |= {candidate_trait(trial.key)}
            else:
                self._search_wide.append(state)

    def _consider_whole_cell(self, outcome: Outcome, fraction: float) -> None:
        """Probe the cell that has just ended, if a worker and the driver can both run it again at little cost."""
        cell_seconds = outcome.values["fit_time"] + outcome.values["score_time"]
        if outcome.fitted:
            self._seconds_of_fits += cell_seconds
        probe_seconds = 2 * cell_seconds  # It runs once on a worker, and once on the driver.
        affordable_seconds = _WHOLE_CELL_SECONDS + _WHOLE_CELL_SHARE * self._seconds_of_fits
        if fraction < 1 or probe_seconds > affordable_seconds:
            return

        self._needs_whole_cell = False
        trial = self._history.trials[outcome.trial]
        if self._sample_has_all_rows and not self._chooser.small_fit(trial, fraction).reduced_params:
            return  # The small fits are of full size already.
        self._search_wide.append(self._chooser.add_whole_cell(outcome, fraction))

    def _add_stored(self, fits_by_id: Mapping[int, ProbeFit]) -> None:
        """Make the store's probes, which the driver has just confirmed, those of this search too."""
        for store_id, fit in fits_by_id.items():
            failure = kind_of_failure(self._reference.reading(fit).error)
            state = self._chooser.add_stored(fit, failure)
            state.store_id = store_id
            state.has_agreed = self._is_in_driver  # Workers, if there are any, have yet to run it.
            if fit.is_whole_cell and not failure:
                self._needs_whole_cell = False
                self._search_wide.append(state)

    def _goes_with_cells(self, state: ProbeState) -> bool:
        """Tell whether a probe is sent with each task that has its traits. Any worker may differ from the others."""
        if self._is_in_driver:
            return state.is_open
        # A whole cell costs as much as the work that it checks, so one worker runs it, in a task of its own.
        return not state.is_given_up and not state.probe.fit.is_whole_cell


def _may_have_hidden_settings(job: Job) -> bool:
    """Tell whether a search runs any code that isn't scikit-learn's."""
    has_own_scorer = any(metric.is_custom for metric in job.metrics)
    return has_own_scorer or not is_all_scikit_learn([job.estimator, job.objects])


def _explain(fit: ProbeFit, difference: str, reading: Reading) -> str:
    settings = ", ".join(f"{name}={as_text(value):.60}" for name, value in fit.params.items())
    subject = f"A fit with {settings}" if settings else "A fit"
    if reading.error:
        return f"{subject} works here, but fails in workers ({headline_of(reading.error):.300}). {_ADVICE}"
    return f"{subject} differs in workers, in {difference}. {_ADVICE}"
