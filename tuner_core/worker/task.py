"""The work that the driver hands to a worker."""

from collections.abc import Iterator
from typing import NamedTuple

from tuner_core.sharing.graph import Candidate


class Unit(NamedTuple):
    """A cluster of candidates that share work, on one split.

    Attributes
    ----------
    cluster : int
        The cluster's place in its round.
    progress : int
        How many of its cells had been run when it was last given back.
    shortcuts : bool
        False once a shortcut's work has crashed or hung, so that each candidate answers for itself.
    """

    cluster: int
    progress: int
    split: int
    candidates: tuple[Candidate, ...]
    shortcuts: bool = True


class Task(NamedTuple):
    """Some cells for one worker to run. It pickles with cloudpickle.

    Attributes
    ----------
    id : int
        A number that tells it apart from the search's other tasks.
    """

    id: int
    fraction: float
    units: tuple[Unit, ...]

    def cells(self) -> Iterator[tuple[int, int]]:
        """Yield each cell's trial number and split, in the order in which they run."""
        return ((candidate.number, unit.split) for unit in self.units for candidate in unit.candidates)
