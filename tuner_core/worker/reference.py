"""Judge a reading from another process, or from an earlier one, by the same fit in this process."""

from collections.abc import Iterator

from tuner_core.probes.probe import ProbeFit
from tuner_core.probes.readings import Reading
from tuner_core.worker.job import Job
from tuner_core.worker.prober import Prober

_REPEATS = 5  # fits that must agree with the first, before a difference from it counts
_TOLERANCE = 1e-6
# Processors and builds of BLAS round otherwise, and solvers magnify that, mostly to less than this.
_TOLERANCE_BETWEEN_MACHINES = 1e-2
_TOLERANCE_FOR_A_NUDGE = 1e-3


class Reference:
    """The driver's own readings, by which those of workers and stores are judged."""

    def __init__(self, job: Job) -> None:
        self._prober = Prober(job)
        self._readings: dict[ProbeFit, Reading] = {}
        self._repeats: dict[tuple[ProbeFit, int, bool], Reading] = {}

    def reading(self, fit: ProbeFit) -> Reading:
        """Return the first reading of a fit, which is taken now if there is none."""
        if fit not in self._readings:
            self._readings[fit] = self._prober.read(fit)
        return self._readings[fit]

    def add(self, fit: ProbeFit, reading: Reading) -> None:
        """Keep a reading that this very thread has taken."""
        self._readings.setdefault(fit, reading)

    def difference(self, fit: ProbeFit, other: Reading) -> str | None:
        """Return the name of the first thing that another reading has otherwise, or None.

        A fit that differs from itself proves nothing, from the first of its figures that does so. For a reading from
        a machine that rounds otherwise, the same holds of a fit that differs once the last digits of X do.
        """
        own = self.reading(fit)
        rounds_otherwise = own.arithmetic != other.arithmetic
        differing = own.differences(other, _TOLERANCE_BETWEEN_MACHINES if rounds_otherwise else _TOLERANCE)
        if other.error and not own.error:
            always_works = not any(again.error for again in self._repeat(fit, is_nudged=False))
            return "its failure" if always_works else None
        if not differing:
            return None
        names = list(own.figures)
        up_to_the_difference = set(names[: names.index(differing[0]) + 1])
        tolerance = _TOLERANCE_FOR_A_NUDGE if rounds_otherwise else _TOLERANCE
        for again in self._repeat(fit, is_nudged=rounds_otherwise):
            if up_to_the_difference.intersection(own.differences(again, tolerance)):
                return None
        return differing[0]

    def _repeat(self, fit: ProbeFit, is_nudged: bool) -> Iterator[Reading]:
        for turn in range(_REPEATS):
            if (fit, turn, is_nudged) not in self._repeats:
                self._repeats[fit, turn, is_nudged] = self._prober.read(fit, turn if is_nudged else None)
            yield self._repeats[fit, turn, is_nudged]
