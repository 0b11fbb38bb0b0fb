"""The work that the driver hands to a worker."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tuner_core.probes.probe import Probe
from tuner_core.sharing.graph import TrialGraph

# A task's errand is such a function. It takes the job, and each answer that it yields comes back as an outcome.
JobFunction = Callable[[Any], Iterator[Any]]

# An errand's outcomes have this in place of a trial's number. The outcomes of probes have lower numbers still.
CALL_NUMBER = -1


class Unit(NamedTuple):
    """A bundle on one split. A bundle is the candidates that share their first fit, such as a pipeline's first step.

    Attributes
    ----------
    bundle : int
        The bundle's place in its round.
    n_done : int
        How many of its cells earlier tasks have run. A unit that is left unfinished is queued again.
    shortcuts : bool
        Whether shortcuts may be used. It turns False if a shortcut may have crashed or hung, and each candidate is then
        fitted alone.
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
    fraction : float
        The share of the training rows, or of the job's resource, that its cells get.
    units : tuple of Unit
        Its cells, by bundle and split.
    errand : callable or None
        A function to call on the worker, in place of units. It takes the job, and yields the `answer` of each outcome.
    verdicts : tuple of (str, bool)
        The shortcuts that the search has checked, and whether each passed.
    n_planned : int
        About how many cells the search runs in all, which decides whether a shortcut is worth checking.
    probes : tuple of (int or None, Probe)
        Small fits that show whether this worker does what the driver would. Each is paired with a trial's number,
        and runs just before that trial's first cell. One that is paired with None runs before all cells.
    timeout : float or None
        Seconds within which its first outcome must come. A backend that can't stop it lets it run.
    """

    id: int
    fraction: float
    units: tuple[Unit, ...]
    errand: JobFunction | None = None
    verdicts: tuple[tuple[str, bool], ...] = ()
    n_planned: int = 0
    probes: tuple[tuple[int | None, Probe], ...] = ()
    timeout: float | None = None

    def cells(self) -> Iterator[tuple[int, int]]:
        """Yield each cell's trial number and split, in the order in which they run.

        The errand counts as a cell too, and so does each probe. Their numbers are below zero, and a probe has the
        task's id in place of a split.
        """
        if self.errand:
            yield CALL_NUMBER, 0

        probes = self.probes_by_trial()
        for probe in probes.pop(None, ()):
            yield probe.number, self.id
        for unit in self.units:
            for graph in unit.graphs:
                for probe in probes.pop(graph.number, ()):
                    yield probe.number, self.id
                yield graph.number, unit.split

    def probes_by_trial(self) -> dict[int | None, list[Probe]]:
        """Return the probes in a new dict, by the number of the trial that they precede."""
        probes: dict[int | None, list[Probe]] = {}
        for trial, probe in self.probes:
            probes.setdefault(trial, []).append(probe)
        return probes
