"""Compare a probe's reading, from a worker or from a store, with that of the same fit in this process.

A *reading* holds a few figures for each step's output, for the predictions and for each score, under their names.
"""

from collections.abc import Iterator

from tuner_core.probes.probe import SCORE, ProbeFit, Reading
from tuner_core.worker.job_fields import JobFields
from tuner_core.worker.prober import Prober

_N_REPEATS = 8
_ALLOWED_SPREADS = 20
_TOLERANCE = 1e-6
# Processors and builds of BLAS round differently, and solvers magnify that, mostly to less than this.
_TOLERANCE_BETWEEN_MACHINES = 1e-2


class DriverReadings:
    """The driver's own readings, with which those of workers and stores are compared.

    Some models differ from themselves from one fit to the next, so a gap between two readings proves nothing yet. When
    there is one, the driver repeats its fit a few times. The largest gap between those repeats and its first reading
    is the spread, and the other reading differs only if it lies many spreads away.
    """

    def __init__(self, job: JobFields) -> None:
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
        """Return the first name under which another reading differs from the driver's, or None."""
        own = self.reading(fit)
        if other.error and not own.error:
            fails_here_too = any(repeat.error for repeat in self._repeated(fit, is_nudged=False))
            return None if fails_here_too else "its failure"

        # `arithmetic` is a checksum that is equal on machines that round alike.
        is_rounding_different = own.arithmetic != other.arithmetic
        tolerance = _TOLERANCE_BETWEEN_MACHINES if is_rounding_different else _TOLERANCE
        if all(own.distance(other, name) <= tolerance for name in own.figures):
            return None

        # To *nudge* is to change the last digits of X. That shows how far the fit magnifies another machine's rounding.
        repeats = list(self._repeated(fit, is_nudged=is_rounding_different))
        return _first_beyond_spread(own, other, repeats, tolerance)

    def _repeated(self, fit: ProbeFit, is_nudged: bool) -> Iterator[Reading]:
        """Yield further readings of a fit. Each is taken only when it is first needed."""
        for number in range(_N_REPEATS):
            key = (fit, number, is_nudged)
            if key not in self._repeats:
                nudge_seed = number if is_nudged else None
                self._repeats[key] = self._prober.read(fit, nudge_seed)
            yield self._repeats[key]


def _first_beyond_spread(own: Reading, other: Reading, repeats: list[Reading], tolerance: float) -> str | None:
    """Return the first name under which `other` lies much farther from `own` than the repeats do."""
    prediction_spread = 0.0
    for name in own.figures:
        spread = max(own.distance(repeat, name) for repeat in repeats)
        if not name.startswith(SCORE):
            prediction_spread = spread  # The predictions are the last figures before the scores.
        elif spread > _TOLERANCE and prediction_spread <= _TOLERANCE:
            # A score that varies while the predictions don't is a timing, which may be far off in a cold worker.
            continue

        # A random model's accuracy is often steady by chance, so its scores may lie as far off as its predictions.
        allowed_gap = _ALLOWED_SPREADS * max(spread, prediction_spread)
        if own.distance(other, name) > max(tolerance, allowed_gap):
            return name
    return None
