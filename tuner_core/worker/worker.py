"""Turn a task into outcomes."""

import logging
import math
import time
from collections.abc import Iterator

from tuner_core.model.building import configure, is_pairwise
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.rows import n_columns
from tuner_core.probes.probe import Probe, Reading
from tuner_core.process import interrupts
from tuner_core.process.fit_warnings import WarningRecorder
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker import cache
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import Fold, FoldCache, FoldKey
from tuner_core.worker.cell import Cell
from tuner_core.worker.groups import Groups
from tuner_core.worker.job_fields import JobFields
from tuner_core.worker.prober import Prober
from tuner_core.worker.repeats import Repeats
from tuner_core.worker.shortcuts import Shortcuts
from tuner_core.worker.task import CALL_NUMBER, Task, Unit

logger = logging.getLogger("tuner_core")

# A task starts no new unit after this long, which bounds what is lost if its process is killed.
_TASK_SECONDS = 1.0
# After this long a unit stops, so that its trials' other folds catch up and some trials are complete early.
_UNIT_SECONDS = 2.0
# But it may run this many times as long as its shared work took, so that doing that again adds at most a tenth.
_SHARED_WORK_FACTOR = 10
# Within a time budget, each fold should get at least this many turns.
_TURNS_PER_FOLD = 4
_MAX_CACHED_FOLDS = 32


class Worker:
    """Runs tasks, one at a time. It keeps recent folds and their fitted parts while they are small."""

    def __init__(self, job: JobFields) -> None:
        self._job = job
        self._warning_recorder = WarningRecorder(job.warning_filters)
        self._builder = PartBuilder(job.estimator, job.seed, job.pinned)
        self._shortcuts = Shortcuts(job)
        self._repeats = Repeats(job)
        self._caches: dict[FoldKey, FoldCache] = {}
        self._prober = Prober(job)
        self._readings: dict[int, Reading] = {}
        self._may_be_kernel = n_columns(job.data.X) == len(job.data)  # A precomputed kernel is square.

    def run(self, task: Task) -> Iterator[Outcome]:
        """Yield an outcome for each cell in order. A long task ends early, and the engine hands the rest out again."""
        if task.errand:  # The driver wants a function called here, and each of its answers sent back.
            for answer in task.errand(self._job):
                yield Outcome(trial=CALL_NUMBER, split=0, answer=answer)

        probes = task.probes_by_trial()
        probes_before_all_cells = probes.pop(None, [])
        yield from self._run_probes(probes_before_all_cells, task)

        has_used_faulty_shortcut = self._shortcuts.begin_task(task)
        if has_used_faulty_shortcut:  # What was kept may have come from that shortcut.
            self._caches = {}
            self._repeats = Repeats(self._job)

        start = time.monotonic()
        for unit in task.units:
            try:
                yield from self._run_unit(unit, task, probes, start)
            finally:
                self._release_memory()
            elapsed = time.monotonic() - start
            if elapsed > min(_TASK_SECONDS, self._turn_seconds()):
                return

    def _run_probes(self, probes: list[Probe], task: Task) -> Iterator[Outcome]:
        """Yield the reading of each probe, which is the figures that the driver compares with its own.

        A probe is fitted once, but its reading is sent each time, as the driver can't tell which worker ran a task.
        """
        for probe in probes:
            start = time.perf_counter()
            if probe.number not in self._readings:
                self._readings[probe.number] = self._prober.read(probe.fit)
            values = {"fit_time": time.perf_counter() - start}
            # A probe has no trial and no split, so its number and the task's id stand in for them.
            yield Outcome(trial=probe.number, split=task.id, values=values, answer=self._readings[probe.number])

    def _run_unit(
        self, unit: Unit, task: Task, probes: dict[int | None, list[Probe]], start: float
    ) -> Iterator[Outcome]:
        """Yield the outcomes of a unit and of its probes, until the task that began at `start` has run too long."""
        groups = Groups(unit, self._builder, self._shortcuts)
        previous_cache = None
        for position, graph in enumerate(unit.graphs):
            if graph.number in probes:
                probes_start = time.monotonic()
                yield from self._run_probes(probes.pop(graph.number), task)
                # Their time doesn't count, or the unit might end early and its shared work be done twice.
                start += time.monotonic() - probes_start

            fold_cache = self._cache_for(graph, unit.split, task.fraction)
            if fold_cache is not previous_cache:
                fold_cache.look_ahead(unit)
                previous_cache = fold_cache
            fold_cache.make_room(position, graph)

            cell = Cell(self._job, graph, fold_cache, groups, self._builder, self._repeats)
            outcome = self._run_cell(cell, unit.split, groups)
            allowed_seconds = self._allowed_seconds(cell, unit, position)
            del cell  # This frees the model before the next is fitted.

            interrupts.check()
            yield outcome
            if time.monotonic() - start > allowed_seconds:
                return

    def _run_cell(self, cell: Cell, split: int, groups: Groups) -> Outcome:
        """Return a cell's outcome, with the warnings, notes and verdicts that have come up during it."""
        with self._warning_recorder:
            outcome = cell.run(split)

        warnings = outcome.warnings + self._warning_recorder.caught
        outcome.warnings = tuple(dict.fromkeys(warnings))
        outcome.notes = tuple(groups.notes)
        groups.notes = []
        outcome.verdicts = self._shortcuts.take_new_verdicts()
        return outcome

    def _allowed_seconds(self, cell: Cell, unit: Unit, position: int) -> float:
        """Return how long a task may have run, if it is to go on from the cell at a position of a unit to the next."""
        if position + 1 == len(unit.graphs):
            return math.inf
        graph = unit.graphs[position]
        next_graph = unit.graphs[position + 1]

        shared_seconds = cell.part_seconds
        if next_graph.keys == graph.keys:  # Each of their nodes is the same, or is fitted by the same shortcut.
            if next_graph.orders == graph.orders:  # Equal orders share one fit, so the next candidate is free.
                return math.inf
            shared_seconds += cell.model_seconds
        unit_seconds = max(_UNIT_SECONDS, _SHARED_WORK_FACTOR * shared_seconds)
        return min(self._turn_seconds(), unit_seconds)

    def _turn_seconds(self) -> float:
        """Return how long a fold's turn may last, if all folds are to have several within the time budget."""
        if not self._job.time_budget:
            return math.inf
        n_turns = _TURNS_PER_FOLD * len(self._job.folds)
        return self._job.time_budget / n_turns

    def _cache_for(self, graph: TrialGraph, split: int, fraction: float) -> FoldCache:
        key = self._fold_key(graph, split, fraction)
        if key not in self._caches:
            fold = Fold(self._job.data, self._job.folds, *key, memory=cache.MEMORY / 2)
            self._caches[key] = FoldCache(fold)
        return self._caches[key]

    def _fold_key(self, graph: TrialGraph, split: int, fraction: float) -> FoldKey:
        """Return which rows a candidate needs. They differ if it takes a precomputed kernel, or stops early."""
        job = self._job
        pairwise = False
        stops = False
        has_rows_to_stop_by = bool(job.folds.stops)
        if self._may_be_kernel or has_rows_to_stop_by:
            try:
                model = configure(job.estimator, graph.root.params, seed=None)
                pairwise = self._may_be_kernel and is_pairwise(model)
                if has_rows_to_stop_by:
                    stops = bool(stops_early(model, job.data.fit_params, job.folds.shape))
            except Exception:  # The user's estimator may raise anything. Its fit will say what is wrong.
                logger.debug("A candidate could not be asked which rows it needs.", exc_info=True)
        return FoldKey(split, job.share_of_rows(fraction), pairwise, stops)

    def _release_memory(self) -> None:
        """Drop the largest caches, until the rest are few and small enough."""
        sizes = {key: fold_cache.size for key, fold_cache in self._caches.items()}
        while len(sizes) > _MAX_CACHED_FOLDS or sum(sizes.values()) > cache.MEMORY:
            # Of equal ones the newest goes. Folds come round in turn, so that keeps the most hits.
            largest = max(reversed(sizes), key=sizes.__getitem__)
            del sizes[largest]
            del self._caches[largest]
