"""Turn a task into outcomes."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from tuner_core.model.building import configure, is_pairwise
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.rows import n_columns
from tuner_core.probes.probe import Probe
from tuner_core.probes.readings import Reading
from tuner_core.process import interrupts
from tuner_core.process.fit_warnings import WarningRecorder
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker import cache
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import FoldCache
from tuner_core.worker.cell import Cell
from tuner_core.worker.fold import Fold
from tuner_core.worker.groups import Groups
from tuner_core.worker.prober import Prober
from tuner_core.worker.repeats import Repeats
from tuner_core.worker.shortcuts import Shortcuts
from tuner_core.worker.task import Task, Unit

if TYPE_CHECKING:
    from tuner_core.worker.job import Job

_CUTOFF_SECONDS = 1.0  # no new unit starts after this, which bounds what a kill loses
_UNIT_SECONDS = 2.0  # a unit then gives way to its bundle's other folds, so that trials complete early...
_SHARED_FACTOR = 10  # ...unless its shared work is so slow that doing it again would cost over a tenth
_MAX_FOLDS = 32


class Worker:
    """Runs tasks, one at a time. It keeps recent folds and their fitted parts while they are small."""

    def __init__(self, job: "Job") -> None:
        self._job = job
        self._recorder = WarningRecorder(job.warning_filters)
        self._builder = PartBuilder(job.estimator, job.seed, job.pinned)
        self._shortcuts, self._repeats = Shortcuts(job), Repeats(job)
        self._caches: dict[tuple[int, float, bool, bool], FoldCache] = {}
        self._prober = Prober(job)
        self._readings: dict[int, Reading] = {}
        self._is_square = n_columns(job.data.X) == len(job.data)

    def run(self, task: Task) -> Iterator[Outcome]:
        """Yield an outcome for each cell in order. A long task ends early, and the engine hands the rest out again."""
        if task.errand:
            for answer in task.errand(self._job):
                yield Outcome(*next(task.cells()), answer=answer)
        probes = task.probes_by_trial()
        yield from self._run_probes(probes.pop(None, []), task)
        if self._shortcuts.begin(task):
            self._caches, self._repeats = {}, Repeats(self._job)
        start = time.monotonic()
        for unit in task.units:
            try:
                yield from self._run_unit(unit, task, probes, start)
            finally:
                self._release_memory()
            if time.monotonic() - start > min(_CUTOFF_SECONDS, self._turn_seconds()):
                return

    def _run_probes(self, probes: list[Probe], task: Task) -> Iterator[Outcome]:
        """Yield the reading of each probe. It is taken once, and told each time, as reports don't name their worker."""
        for probe in probes:
            start = time.perf_counter()
            if probe.number not in self._readings:
                self._readings[probe.number] = self._prober.read(probe.fit)
            seconds = time.perf_counter() - start
            yield Outcome(probe.number, task.id, {"fit_time": seconds}, answer=self._readings[probe.number])

    def _run_unit(
        self, unit: Unit, task: Task, probes: dict[int | None, list[Probe]], start: float
    ) -> Iterator[Outcome]:
        groups, graphs = Groups(unit, self._builder, self._shortcuts), unit.graphs
        fold_cache = None
        for place, graph in enumerate(graphs):
            if graph.number in probes:
                before = time.monotonic()
                yield from self._run_probes(probes.pop(graph.number), task)
                start += time.monotonic() - before  # or the unit might give way, and its shared work be done twice
            if (found := self._cache(unit.split, task.fraction, graph)) is not fold_cache:
                fold_cache = found
                found.look_ahead(unit)
            found.make_room(place, graph)
            cell = Cell(self._job, graph, found, groups, self._builder, self._repeats)
            with self._recorder:
                outcome = cell.run(unit.split)
            outcome.warnings = tuple(dict.fromkeys(outcome.warnings + self._recorder.caught))
            outcome.notes, groups.notes = tuple(groups.notes), []
            outcome.verdicts = self._shortcuts.news()
            allowed = self._allowed_seconds(cell, graph, graphs[place + 1]) if place + 1 < len(graphs) else math.inf
            del cell  # frees the model before the next is fitted
            interrupts.check()
            yield outcome
            if time.monotonic() - start > allowed:
                return

    def _allowed_seconds(self, cell: Cell, graph: TrialGraph, following: TrialGraph) -> float:
        """Return how long a task may have run, if it is to go on from one candidate to the next."""
        shared_seconds = cell.part_seconds
        if following.keys == graph.keys:
            if following.orders == graph.orders:  # it needs no fit
                return math.inf
            shared_seconds += cell.model_seconds
        return min(self._turn_seconds(), max(_UNIT_SECONDS, _SHARED_FACTOR * shared_seconds))

    def _turn_seconds(self) -> float:
        """Return how long a fold's turn may last, if all folds are to have several within the time budget."""
        return (self._job.time_budget or math.inf) / (4 * len(self._job.folds))

    def _cache(self, split: int, fraction: float, graph: TrialGraph) -> FoldCache:
        job = self._job
        pairwise = stops = False
        if self._is_square or job.folds.stops:
            with suppress(Exception):  # the fit will say what is wrong
                model = configure(job.estimator, graph.root.params, None)
                pairwise = self._is_square and is_pairwise(model)
                stops = bool(job.folds.stops and stops_early(model, job.data.fit_params, job.folds.shape))
        key = split, job.share_of_rows(fraction), pairwise, stops
        if key not in self._caches:
            self._caches[key] = FoldCache(Fold(job.data, job.folds, *key, memory=cache.MEMORY / 2))
        return self._caches[key]

    def _release_memory(self) -> None:
        # Folds come round in turn, so dropping the newest keeps the most hits.
        while len(self._caches) > _MAX_FOLDS or sum(one.size for one in self._caches.values()) > cache.MEMORY:
            del self._caches[max(reversed(self._caches), key=lambda key: self._caches[key].size)]
