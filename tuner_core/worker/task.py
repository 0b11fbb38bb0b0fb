"""The work that the driver hands to a worker."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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
    errand : callable or None
        In place of units: a function of the job, whose result comes back as the `answer` of one outcome.
    verdicts : tuple of (str, bool)
        The shortcuts that the search has checked, and whether each passed.
    n_planned : int
        About how many cells the search runs in all, which says whether a check can pay.
    """

    id: int
    fraction: float
    units: tuple[Unit, ...]
    errand: Callable[[Any], Any] | None = None
    verdicts: tuple[tuple[str, bool], ...] = ()
    n_planned: int = 0

    def cells(self) -> Iterator[tuple[int, int]]:
        """Yield each cell's trial number and split, in the order in which they run."""
        if self.errand:
            return iter([(-1, 0)])
        return ((graph.number, unit.split) for unit in self.units for graph in unit.graphs)
