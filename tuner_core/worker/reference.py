"""Judge a reading from another process, or from an earlier one, by the same fit in this process."""

from collections.abc import Iterator

from tuner_core.probes.probe import ProbeFit
from tuner_core.probes.readings import SCORE, Reading
from tuner_core.worker.job import Job
from tuner_core.worker.prober import Prober

_REPEATS = 8  # fits that show how far one differs from itself, before a difference from it counts
_SPREADS = 20  # how many times as far another reading may lie
_TOLERANCE = 1e-6
# Processors and builds of BLAS round otherwise, and solvers magnify that, mostly to less than this.
_TOLERANCE_BETWEEN_MACHINES = 1e-2


class DriverReadings:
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

        That must lie far outside what the fit gives if it is repeated. For a reading from a machine that rounds
        otherwise, it is repeated with other last digits in X.
        """
        own = self.reading(fit)
        if other.error and not own.error:
            always_works = not any(again.error for again in self._repeat(fit, is_nudged=False))
            return "its failure" if always_works else None
        rounds_otherwise = own.arithmetic != other.arithmetic
        tolerance = _TOLERANCE_BETWEEN_MACHINES if rounds_otherwise else _TOLERANCE
        if all(own.distance(other, name) <= tolerance for name in own.figures):
            return None
        repeats = list(self._repeat(fit, is_nudged=rounds_otherwise))
        model_spread = 0.0  # of the predictions, which come before the scores
        for name in own.figures:
            spread = max(own.distance(again, name) for again in repeats)
            if not name.startswith(SCORE):
                model_spread = spread
            elif spread > _TOLERANCE >= model_spread:  # it is a timing, which may be far off in a cold worker
                continue
            # A random model's accuracy is often steady by chance, so its scores may lie as far off as its predictions.
            if own.distance(other, name) > max(tolerance, _SPREADS * max(spread, model_spread)):
                return name
        return None

    def _repeat(self, fit: ProbeFit, is_nudged: bool) -> Iterator[Reading]:
        for turn in range(_REPEATS):
            if (fit, turn, is_nudged) not in self._repeats:
                self._repeats[fit, turn, is_nudged] = self._prober.read(fit, turn if is_nudged else None)
            yield self._repeats[fit, turn, is_nudged]
