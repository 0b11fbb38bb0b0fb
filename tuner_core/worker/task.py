"""The work that the driver hands to a worker."""

from collections.abc import Iterator
from typing import NamedTuple

from tuner_core.sharing.graph import TrialGraph


class Unit(NamedTuple):
    """A bundle of candidates that share work, on one split.

    Attributes
    ----------
    bundle : int
        The bundle's place in its round.
    n_done : int
        How many of its cells had been run when it was last given back.
    shortcuts : bool
        False once a shortcut's work has crashed or hung, so that each candidate answers for itself.
    """

    bundle: int
    n_done: int
    split: int
    graphs: tuple[TrialGraph, ...]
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
        return ((graph.number, unit.split) for unit in self.units for graph in unit.graphs)
