"""What is to be fitted in order to check a worker or a store."""

from dataclasses import dataclass
from typing import NamedTuple

from tuner_core.space.space import Params


@dataclass(frozen=True, eq=False)
class ProbeFit:
    """One fit of a candidate.

    Attributes
    ----------
    params : dict
        The candidate's parameters.
    smaller : dict
        Parameters that overrule those to save time, as with fewer trees.
    cell : (int, float) or None
        A split and a fraction of its training rows. None stands for the search's small sample of rows.
    rehearsal_fraction : float
        The fraction of the first fold on which the user's own steps are fitted as a warm-up, before the sample.
    """

    params: Params
    smaller: Params
    cell: tuple[int, float] | None = None
    rehearsal_fraction: float = 1.0


class Probe(NamedTuple):
    """A fit for a worker to run. Its `number` is below zero, so that its outcome is told from those of trials."""

    number: int
    fit: ProbeFit
