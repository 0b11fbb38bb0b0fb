"""The search loop: a sampler proposes, a scheduler evaluates, until the budget is spent."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuner_core.engine.dispatch import Dispatcher, OutOfTime
from tuner_core.engine.ledger import Ledger
from tuner_core.errors import PluginError, blame
from tuner_core.protocols import Backend, Sampler, Scheduler
from tuner_core.records import Shape, Trial, tied_for_best
from tuner_core.sharing.plan import Sharing
from tuner_core.space.space import Space
from tuner_core.worker.worker import Job

DEFAULT_TRIALS = 60
_WINDOW = 10_000  # a longer batch reaches the scheduler in parts, so that fits start at once
_REPEATS = 1000  # a sampler that proposes this many known points in a row is exhausted...
_ASKS = 100  # ...as is one that proposes nothing new in this many batches
_LEADERS = 3  # time is kept back to finish about this many


@dataclass(frozen=True)
class Strategy:
    """One stage, as objects.

    Attributes
    ----------
    sampler_label, scheduler_label : str
        How errors name them.
    take_free : bool
        Whether each proposal brings along the smaller values that its fit answers for.
    """

    sampler: Sampler
    scheduler: Scheduler
    n_trials: int | None = None
    narrow: bool = False
    take_free: bool = False
    sampler_label: str = "sampler"
    scheduler_label: str = "scheduler"

    def budget(self, space: Space) -> int:
        """Return the number of candidates to try."""
        if self.n_trials is None and hasattr(self.sampler, "count"):
            with blame(self.sampler_label):
                return int(self.sampler.count(space))
        return int(min(self.n_trials or DEFAULT_TRIALS, space.size))


class Engine:
    """Runs the stages of one search."""

    def __init__(self, job: Job, space: Space, ledger: Ledger, seed: int) -> None:
        self._job, self._space, self._ledger, self._seed = job, space, ledger, seed
        self._sharing = Sharing(job, space)
        self._deadline = job.time_budget or math.inf
        self._passing: BaseException | None = None

    def run(self, stages: Sequence[Strategy], backend: Backend, label: str) -> str:
        """Search, and return why it stopped: "finished" or "time"."""
        job = self._job
        with backend.open(job) as pool, job.settings():
            self._dispatcher = Dispatcher(pool, label, self._ledger, self._sharing, job.error_score == "raise")
            try:
                for index, stage in enumerate(stages):
                    self._run_stage(index, stage)
            except OutOfTime:
                self._finish_leaders()
                return "time"
        return "finished"

    def _run_stage(self, index: int, stage: Strategy) -> None:
        ledger, space = self._ledger, self._space
        if stage.narrow and (best := tied_for_best(ledger.trials)):
            space = space.around(best[0].params)
        left = stage.budget(space)
        shape = Shape(left, len(self._job.folds), min(len(train) for train, _ in self._job.folds.splits))
        self._announce(index, stage, shape)
        entered: dict[Trial, None] = {}
        while left > 0:
            rng, before = np.random.default_rng([self._seed, index, len(ledger.trials)]), left
            families = itertools.islice(self._families(stage, space, left, rng, entered), min(left, 2**62))
            while window := self._window(stage, families):
                left -= len(window)
                with self._scheduling(stage):
                    stage.scheduler.screen(list(itertools.chain(*window)), self._evaluate, tuple(ledger.trials), shape)
            if left == before:
                break
        with self._scheduling(stage):
            stage.scheduler.finish(list(entered), self._evaluate, tuple(ledger.trials), shape)

    def _announce(self, index: int, stage: Strategy, shape: Shape) -> None:
        ledger, count = self._ledger, getattr(stage.scheduler, "count", None)
        ledger.n_trials += shape.n_trials
        ledger.planned = ledger.done + (count(shape) if count else shape.n_trials * shape.n_splits)
        ledger.emit("progress" if index else "start")

    def _window(self, stage: Strategy, families: Iterator[list[Trial]]) -> list[list[Trial]]:
        with blame(stage.sampler_label):
            return list(itertools.islice(families, _WINDOW))

    def _families(
        self, stage: Strategy, space: Space, n: int, rng: np.random.Generator, entered: dict[Trial, None]
    ) -> Iterator[list[Trial]]:
        """Enter each proposal of one batch, with its free values. A batch of known points alone is asked for again."""
        ledger, repeats = self._ledger, 0
        history = tuple(trial for trial in ledger.trials if space is self._space or trial.params in space)
        for _ in range(_ASKS):
            found = False
            for params in stage.sampler.propose(space, n, history, rng):
                if params not in space and params not in self._space:
                    raise PluginError(f"The {stage.sampler_label} proposed {params!r}, which is not in the space.")
                known = ledger.by_key.get(key := space.key(params))
                # What an earlier stage dropped gets another chance.
                if known and (known in entered or known.status != "dropped"):
                    repeats += 1
                    if repeats >= _REPEATS + len(ledger.trials):
                        return
                    continue
                found, repeats = True, 0
                family = [known or ledger.enter(dict(params), key)]
                for free in self._sharing.free_with(params, space) if stage.take_free and not known else ():
                    if space.key(free) not in ledger.by_key:
                        family.append(ledger.enter(free, space.key(free), family[0].number))
                entered |= dict.fromkeys(family)
                yield family
            if found or not repeats:
                return

    def _evaluate(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        """Run one round for the scheduler."""
        splits, n_splits = [int(split) for split in splits], len(self._job.folds)
        if not 0 < fraction <= 1 or not all(0 <= split < n_splits for split in splits):
            raise ValueError(f"evaluate takes splits below {n_splits} and a fraction above 0, up to 1.")
        completes = fraction == 1 and len(set(splits)) == n_splits
        try:
            self._run_round(candidates, splits, float(fraction), 0 if completes else self._reserve())
        except Exception as error:
            self._passing = error
            raise
        scores = np.full((len(candidates), n_splits), np.nan)
        for row, trial in zip(scores, candidates, strict=True):
            if sheet := trial.sheets.get(fraction):
                row[:] = sheet.column(f"test_{trial.metric}")
                row[list(sheet.errors)] = np.nan
        return scores[:, splits]

    def _run_round(self, candidates: Sequence[Trial], splits: Sequence[int], fraction: float, reserve: float) -> None:
        trials, splits = list(dict.fromkeys(candidates)), list(dict.fromkeys(splits))
        self._ledger.restore(trials, splits, fraction)
        try:
            self._dispatcher.run(trials, splits, fraction, self._deadline - reserve, self._deadline)
        finally:
            for trial in trials:
                state = trial.fraction, sum(trial.sheet.done)
                if trial.sheets and (not trial.rounds or trial.rounds[-1][:2] != state):
                    trial.rounds.append((*state, trial.mean_score))

    def _reserve(self) -> float:
        """Return the seconds to keep back for finishing the leaders."""
        if self._deadline == math.inf:
            return 0.0
        recent = [trial for trial in self._ledger.trials[-_WINDOW:] if trial.sheets]
        if not recent:
            return 0.4 * self._deadline
        fit = np.mean([(trial.mean("fit_time") + trial.mean("score_time")) / trial.fraction for trial in recent])
        # Good models tend to be slower than the average one.
        needed = 2 * float(fit) * _LEADERS * len(self._job.folds) / self._dispatcher.size
        return min(max(needed, 0.1 * self._deadline), 0.6 * self._deadline)

    def _finish_leaders(self) -> None:
        """Spend what time is left on completing the trials that came furthest."""
        begun = [trial for trial in self._ledger.trials if trial.sheets and trial.status == "dropped"]
        begun.sort(key=lambda trial: (-trial.fraction, -sum(trial.sheet.done), -trial.mean_score))
        try:
            for trial in begun:
                if self._ledger.elapsed < self._deadline:
                    self._run_round([trial], range(len(self._job.folds)), 1.0, 0)
        except OutOfTime:
            pass

    @contextmanager
    def _scheduling(self, stage: Strategy) -> Iterator[None]:
        """Name the scheduler in its own errors, but not in those that only pass through it."""
        try:
            yield
        except Exception as error:
            if error is self._passing:
                raise
            with blame(stage.scheduler_label):
                raise
