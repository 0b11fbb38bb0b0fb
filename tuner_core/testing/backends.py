"""Check a backend."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from tuner_core.engine.backend import Backend, Pool
from tuner_core.options.definitions import Options
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare
from tuner_core.sharing.graph import TrialGraph
from tuner_core.testing.rules import must_not_raise, require, require_instance
from tuner_core.trials.outcomes import Outcome
from tuner_core.worker.job import Job
from tuner_core.worker.task import Task, Unit

_FIT_TIMEOUT = 3.0
_N_SPLITS = 3
_DEPTHS = (1, 2, 3, -1)  # There is a trial for each. The last is invalid, so its fits raise an error.
_FAULTY_TRIAL = 9  # This is the number of the trial that crashes or hangs.


def check_backend(backend: Backend, timeout: float = 30) -> None:
    """Run the tasks of a small search on a backend, and compare its outcomes with those of this process.

    If the backend has `survives_crashes = True`, one fit then kills its process. Unless the backend refuses a job
    that has a `fit_timeout`, another hangs.

    Parameters
    ----------
    backend : Backend
        An instance.
    timeout : float, default=30
        Seconds without news after which a task counts as lost.

    Raises
    ------
    AssertionError
        If it loses or repeats a task, changes a score, mishandles a crash or a hang, or raises.
    """
    require_instance(backend, "backend")
    X, y = load_iris(return_X_y=True)
    options = Options(space={}, cv=_N_SPLITS, test_size=None)
    problem, _ = prepare(_Tree(), X, y, Policy(options))
    job = problem.job

    tasks: list[Task] = []
    for trial, depth in enumerate(_DEPTHS):
        for split in range(_N_SPLITS):
            tasks.append(_make_task(len(tasks), split, {trial: depth}))

    expected: list[Outcome] = []
    with job.worker() as worker:
        for task in tasks:
            expected.extend(worker.run(task))
    with must_not_raise("backend"), backend.open(job) as pool:
        outcomes = _run_tasks(pool, tasks, timeout)
        _compare(outcomes, expected)

    if getattr(backend, "survives_crashes", False):
        _check_fault(backend, job, "crash", expected, timeout)
    job_with_timeout = replace(job, fit_timeout=_FIT_TIMEOUT, wants_processes=True)
    if _accepts(backend, job_with_timeout):
        _check_fault(backend, job_with_timeout, "timeout", expected, timeout)


class _Tree(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A tree whose fit kills its process if `depth` is "crash", and outlasts the time limit if `depth` is "timeout".

    `driver` is the id of the process that runs the check. As a parameter, it travels to the workers with the tree.
    """

    def __init__(self, depth: int | str = 1, driver: int = os.getpid()) -> None:
        self.depth = depth
        self.driver = driver

    def fit(self, X: Any, y: Any) -> Self:
        # The driver's process is spared, because it has to report what the check has found.
        if self.depth == "crash" and os.getpid() != self.driver:
            os._exit(3)
        if self.depth == "timeout":
            time.sleep(3 * _FIT_TIMEOUT)
        self.tree_ = DecisionTreeClassifier(max_depth=self.depth, random_state=0).fit(X, y)
        self.classes_ = self.tree_.classes_
        return self

    def predict(self, X: Any) -> Any:
        return self.tree_.predict(X)


def _make_task(task_id: int, split: int, depth_by_trial: dict[int, int | str]) -> Task:
    """Return a task that fits some trials on all the training rows of one split."""
    graphs = [TrialGraph.whole(trial, {"depth": depth}) for trial, depth in depth_by_trial.items()]
    unit = Unit(bundle=0, n_done=0, split=split, graphs=tuple(graphs))
    return Task(task_id, fraction=1.0, units=(unit,))


def _compare(outcomes: Sequence[Outcome], expected_outcomes: Sequence[Outcome]) -> None:
    """Check that each expected cell has exactly one outcome, with the same score or the same cause of failure."""
    outcomes_by_cell = defaultdict(list)
    for outcome in outcomes:
        outcomes_by_cell[outcome.trial, outcome.split].append(outcome)

    for expected in expected_outcomes:
        trial = expected.trial
        split = expected.split
        matches = outcomes_by_cell[trial, split]
        require(matches, f"The backend loses a task: trial {trial} got no outcome on split {split}.")
        require(len(matches) == 1, f"The backend repeats a task: trial {trial} got several on split {split}.")
        actual = _score_and_cause(matches[0])
        wanted = _score_and_cause(expected)
        require(actual == wanted, f"The backend changes a score: (score, error) is {actual}, not {wanted}.")


def _score_and_cause(outcome: Outcome) -> tuple[float | None, str | None]:
    return outcome.values.get("test_accuracy"), outcome.cause


def _accepts(backend: Backend, job: Job) -> bool:
    """Tell whether a backend opens a pool for a job. It may refuse a `fit_timeout` that it can't enforce."""
    try:
        with backend.open(job):
            return True
    except (ValueError, RuntimeError):
        return False


def _check_fault(backend: Backend, job: Job, cause: str, expected: Sequence[Outcome], timeout: float) -> None:
    """Run a sound fit and a faulty one in one task, and then another sound one. `cause` is "crash" or "timeout"."""
    faulty_task = _make_task(0, split=0, depth_by_trial={0: _DEPTHS[0], _FAULTY_TRIAL: cause})
    later_task = _make_task(1, split=0, depth_by_trial={1: _DEPTHS[1]})
    with must_not_raise("backend"), backend.open(job) as pool:
        outcomes = _run_tasks(pool, [faulty_task], timeout)
        outcomes += _run_tasks(pool, [later_task], timeout)

    causes = [outcome.cause for outcome in outcomes if outcome.trial == _FAULTY_TRIAL]
    require(causes == [cause], f"The backend mishandles a {cause}: the fit at fault got the causes {causes}.")
    expected_of_sound_fits = [outcome for outcome in expected if outcome.split == 0 and outcome.trial in (0, 1)]
    _compare(outcomes, expected_of_sound_fits)


def _run_tasks(pool: Pool, tasks: Sequence[Task], timeout: float) -> list[Outcome]:
    """Keep a pool busy until it has done all the tasks, and return their outcomes."""
    waiting = list(tasks)
    running_ids: set[int] = set()
    outcomes: list[Outcome] = []
    last_report_time = time.monotonic()

    while waiting or running_ids:
        while waiting and len(running_ids) < pool.size:
            task = waiting.pop(0)
            running_ids.add(task.id)
            pool.submit(task)
        for report in pool.collect():
            last_report_time = time.monotonic()
            outcomes += report.outcomes
            if report.done:
                running_ids.discard(report.task)
        seconds_without_news = time.monotonic() - last_report_time
        require(seconds_without_news < timeout, f"The backend loses a task: there was no news for {timeout} s.")
    return outcomes
