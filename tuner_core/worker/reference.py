"""Judge a reading from another process, or from an earlier one, by the same fit in this process."""

from collections.abc import Iterator

from tuner_core.probes.probe import ProbeFit
from tuner_core.probes.readings import Reading
from tuner_core.worker.job import Job
from tuner_core.worker.prober import Prober

_REPEATS = 5  # fits that must agree with the first, before a difference from it counts


class Reference:
    """The driver's own readings, by which those of workers and stores are judged."""

    def __init__(self, job: Job) -> None:
        self._prober = Prober(job)
        self._readings: dict[ProbeFit, list[Reading]] = {}

    def reading(self, fit: ProbeFit) -> Reading:
        """Return the first reading of a fit, which is taken now if there is none."""
        if fit not in self._readings:
            self._readings[fit] = [self._prober.read(fit)]
        return self._readings[fit][0]

    def add(self, fit: ProbeFit, reading: Reading) -> None:
        """Keep a reading that this very thread has taken."""
        self._readings.setdefault(fit, [reading])

    def difference(self, fit: ProbeFit, other: Reading) -> str | None:
        """Return the name of the first thing that another reading has otherwise, or None.

        A fit that differs from itself proves nothing, from the first of its figures that does so.
        """
        own = self.reading(fit)
        differing = own.differences(other)
        fails_only_there = bool(other.error and not own.error)
        if not differing and not fails_only_there:
            return None
        names = list(own.figures)
        for again in self._repeats(fit):
            if again.error and not own.error:
                return None
            unsteady = own.differences(again)
            if unsteady and not fails_only_there and names.index(unsteady[0]) <= names.index(differing[0]):
                return None
        return differing[0] if differing else "the result"

    def _repeats(self, fit: ProbeFit) -> Iterator[Reading]:
        readings = self._readings[fit]
        for place in range(1, 1 + _REPEATS):
            if place == len(readings):
                readings.append(self._prober.read(fit))
            yield readings[place]
