"""Turn a task into outcomes."""

import copy
import itertools
import math
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from tuner_core.model.building import configure, is_pairwise
from tuner_core.model.fitting import fit
from tuner_core.model.rows import fresh, n_columns, n_rows
from tuner_core.model.scoring import Predictions
from tuner_core.model.threads import one_thread
from tuner_core.protocols import Shortcut
from tuner_core.records import Outcome
from tuner_core.sharing.plan import Candidate, Task, Unit
from tuner_core.sharing.steps import Step
from tuner_core.values import ATOMS
from tuner_core.worker import interrupts
from tuner_core.worker.cache import MEMORY, Branch, Fold, Part
from tuner_core.worker.capture import Recorder
from tuner_core.worker.job import Work

_BATCH_SECONDS = 1.0  # no new unit starts after this, which bounds what a kill loses
_GROUP_SECONDS = 2.0  # a group then gives way to its other folds, so that trials complete early...
_PREFIX_FACTOR = 10  # ...unless its prefix is so slow that fitting it again would cost over a tenth
_STAGED_VALUES = 2 * 10**7  # rows times values above which staged predictions would hold too much memory


class Job(Work):
    """The work of a search, as a backend receives it."""

    @contextmanager
    def worker(self) -> Iterator["Worker"]:
        """Return a worker for this process, with native threads pinned while it is open."""
        with self.settings():
            yield Worker(self)


class Worker:
    """Runs tasks, keeping recent folds and their fitted prefixes while they are small."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._recorder = Recorder(work.warning_filters)
        self._branches: dict[tuple[int, float, bool], Branch] = {}
        self._template: tuple[int, Any] = (-1, None)
        self._square = n_columns(work.data.X) == len(work.data)

    def run(self, task: Task) -> Iterator[Outcome]:
        """Yield an outcome for each cell in order, until the task has had its share of time."""
        start = time.monotonic()
        limit = (self._work.time_budget or math.inf) / (4 * len(self._work.folds))
        for unit in task.units:
            try:
                for _, members in itertools.groupby(unit.candidates, lambda candidate: candidate.keys):
                    chain = list(members)
                    branch = self._branch(unit.split, task.fraction, chain[0])
                    yield from self._run_chain(chain, unit, branch)
                    if time.monotonic() - start > min(limit, max(_GROUP_SECONDS, _PREFIX_FACTOR * branch.tip.seconds)):
                        return
            finally:
                self._release_memory()
            if time.monotonic() - start > _BATCH_SECONDS:
                return

    def _branch(self, split: int, fraction: float, candidate: Candidate) -> Branch:
        work = self._work
        pairwise = self._square and is_pairwise(configure(work.estimator, candidate.params, None))
        key = split, fraction, pairwise
        if key not in self._branches:
            self._branches[key] = Branch(Fold(work, *key))
        return self._branches[key]

    def _release_memory(self) -> None:
        # Folds come round in turn, so dropping the newest keeps the most hits.
        while len(self._branches) > 32 or sum(branch.size for branch in self._branches.values()) > MEMORY:
            del self._branches[max(reversed(self._branches), key=lambda key: self._branches[key].size)]

    def _run_chain(self, chain: Sequence[Candidate], unit: Unit, branch: Branch) -> Iterator[Outcome]:
        """Run candidates that differ at most along a shortcut's axis, largest first.

        So the first cell without an outcome is always the one at work, and takes the blame for a crash or a hang.
        """
        source: _Source | None = None
        for place, candidate in enumerate(chain):
            outcome = Outcome(candidate.number, unit.split)
            with self._recorder:
                start = time.perf_counter()
                try:
                    steps = self._steps(candidate)
                    model = source.shrink(candidate.value) if source else None
                    if source and model is not None:
                        outcome.fitted = False
                        seconds = source.seconds * candidate.value / source.values[0]
                    else:
                        source = None  # frees the last model before the next is fitted
                        model, seconds, shortcut = self._fit(candidate, steps, unit, branch, len(chain) > 1)
                        if shortcut:
                            source = _Source(shortcut, model, seconds, [one.value for one in chain[place:]])
                except (Exception, SystemExit) as error:
                    outcome.values["fit_time"] = time.perf_counter() - start
                    self._fail(outcome, "fit", error)
                else:
                    outcome.values["fit_time"] = branch.tip.seconds + seconds
                    self._score(outcome, candidate, _Fitted(model, steps[-1].path, branch, source))
            outcome.warnings += self._recorder.caught
            interrupts.check()
            yield outcome

    def _steps(self, candidate: Candidate) -> list[Step]:
        work = self._work
        return work.steps(candidate.params) if work.share else [Step("", work.estimator, candidate.params)]

    def _fit(
        self, candidate: Candidate, steps: Sequence[Step], unit: Unit, branch: Branch, has_siblings: bool
    ) -> tuple[Any, float, Shortcut | None]:
        *prefix, last = steps
        branch.grow(candidate.keys[:-1], prefix, self._work.seed, unit.candidates[-1].keys)
        model = self._unfitted(candidate.number, last)
        found = self._work.shortcut(last, model) if has_siblings else None
        start = time.perf_counter()
        fit(model, branch.tip.training(model, last_use=candidate is unit.candidates[-1]), last.path)
        return model, time.perf_counter() - start, found[0] if found else None

    def _unfitted(self, number: int, step: Step) -> Any:
        """Build a model. `clone` takes longer than a small fit, so a model of plain values is copied for each fold."""
        if self._template[0] == number:
            return copy.copy(self._template[1])
        model = step.build(self._work.seed)
        if self._work.pinned:
            one_thread(model)
        state = getattr(model, "__dict__", None)
        if state and all(type(value) in ATOMS for value in state.values()):
            self._template = number, copy.copy(model)
        return model

    def _score(self, outcome: Outcome, candidate: Candidate, fitted: "_Fitted") -> None:
        start = time.perf_counter()
        self._score_part(outcome, candidate, fitted, "test")
        outcome.values["score_time"] = time.perf_counter() - start
        if self._work.return_train_score:
            self._score_part(outcome, candidate, fitted, "train")

    def _score_part(self, outcome: Outcome, candidate: Candidate, fitted: "_Fitted", part: Part) -> None:
        work, answers = self._work, None
        for metric in work.metrics:
            selects = metric is work.metrics[0] and part == "test"
            try:
                answers = answers if answers is not None else fitted.answers(work, candidate, part)
                score = fitted.branch.fold.examiner(part).score(metric, answers)
            except (Exception, SystemExit) as error:
                if selects or work.error_score == "raise":
                    self._fail(outcome, "score", error)
                    continue
                score = work.error_score
                message = f"Scoring failed, so the {part} {metric.name} is {score}. {type(error).__name__}: {error}"
                outcome.warnings += (("builtins.UserWarning", message),)
            scores = score if isinstance(score, dict) else {metric.name: score}
            outcome.values.update({f"{part}_{name}": value for name, value in scores.items()})
            chosen = scores.get(metric.name, next(iter(scores.values()), math.nan))
            if selects and not math.isfinite(chosen):
                outcome.cause, outcome.error = "nan", f"The score was {chosen}."

    def _fail(self, outcome: Outcome, cause: str, error: BaseException) -> None:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "tuner_core" not in frame.filename]
        lines = ["Traceback (most recent call last):\n", *traceback.format_list(frames)]
        outcome.cause, outcome.error = cause, "".join(lines + traceback.format_exception_only(error))
        if self._work.error_score == "raise":
            outcome.exception = outcome.exception or error


class _Source:
    """A fit that answers for smaller values too. Whatever its shortcut can't do is done plainly."""

    def __init__(self, shortcut: Shortcut, fitted: Any, seconds: float, values: list[int]) -> None:
        self._shortcut, self._fitted = shortcut, fitted
        self.seconds, self.values = seconds, values
        self._stages: dict[tuple[Part, str], Callable[[int], Any] | None] = {}

    def shrink(self, value: int) -> Any:
        with suppress(Exception):
            return self._shortcut.shrink(self._fitted, value)
        return None

    def predict(self, value: int, part: Part, X: Any, method: str) -> Any:
        with suppress(Exception):
            if (part, method) not in self._stages:
                self._stages[part, method] = None
                if hasattr(self._shortcut, "stages") and len(self.values) * (n_rows(X) or 0) <= _STAGED_VALUES:
                    self._stages[part, method] = self._shortcut.stages(self._fitted, fresh(X), method, self.values)
            if stage := self._stages[part, method]:
                return stage(value)
        return None


@dataclass
class _Fitted:
    """A fitted last step, with what lies before and behind it."""

    model: Any
    path: str
    branch: Branch
    source: _Source | None

    def answers(self, work: Work, candidate: Candidate, part: Part) -> Predictions:
        def whole() -> tuple[Any, Any]:
            skeleton = configure(work.estimator, candidate.params, work.seed)
            return self.branch.assemble(skeleton, self.path, self.model), fresh(self.branch.fold.rows(part))

        def staged(method: str) -> Any:
            return self.source.predict(candidate.value, part, X, method) if self.source else None

        takes_last_step = any(metric.scorer is None or metric.reads_predictions_only for metric in work.metrics)
        X = self.branch.tip.rows(part) if takes_last_step or not self.path else None
        return Predictions(self.model, X, staged, whole if self.path else None)
