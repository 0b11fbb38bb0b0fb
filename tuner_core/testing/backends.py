"""Check a backend."""

import os
import time
from collections import Counter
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
    job = prepare(_Tree(), X, y, Policy(Options({}, cv=3, test_size=None)))[0].job
    tasks = [
        _task(3 * number + split, split, {number: depth})
        for number, depth in enumerate([1, 2, 3, -1])
        for split in range(3)
    ]
    with job.worker() as worker:
        expected = [outcome for task in tasks for outcome in worker.run(task)]
    with must_not_raise("backend"), backend.open(job) as pool:
        _compare(_drain(pool, tasks, timeout), expected)
    if getattr(backend, "survives_crashes", False):
        _check_fault(backend, job, "crash", expected, timeout)
    limited = replace(job, fit_timeout=_FIT_TIMEOUT, wants_processes=True)
    if _accepts(backend, limited):
        _check_fault(backend, limited, "timeout", expected, timeout)


class _Tree(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A tree that crashes or outlasts the time limit, if its depth says so."""

    def __init__(self, depth: int | str = 1, driver: int = os.getpid()) -> None:
        self.depth = depth
        self.driver = driver

    def fit(self, X: Any, y: Any) -> Self:
        if self.depth == "crash" and os.getpid() != self.driver:  # the check itself must live to tell
            os._exit(3)
        if self.depth == "timeout":
            time.sleep(3 * _FIT_TIMEOUT)
        self.tree_ = DecisionTreeClassifier(max_depth=self.depth, random_state=0).fit(X, y)
        self.classes_ = self.tree_.classes_
        return self

    def predict(self, X: Any) -> Any:
        return self.tree_.predict(X)


def _task(number: int, split: int, depths: dict[int, int | str]) -> Task:
    graphs = tuple(TrialGraph.whole(trial, {"depth": depth}) for trial, depth in depths.items())
    return Task(number, 1.0, (Unit(0, 0, split, graphs),))


def _compare(outcomes: Sequence[Outcome], expected: Sequence[Outcome]) -> None:
    counts = Counter((outcome.trial, outcome.split) for outcome in outcomes)
    got = {(one.trial, one.split): (one.values.get("test_accuracy"), one.cause) for one in outcomes}
    for one in expected:
        cell = one.trial, one.split
        require(counts[cell], f"The backend loses a task: trial {one.trial} got no outcome on split {one.split}.")
        require(counts[cell] == 1, f"The backend repeats a task: trial {one.trial} got several on split {one.split}.")
        right = one.values.get("test_accuracy"), one.cause
        require(got[cell] == right, f"The backend changes a score: (score, error) is {got[cell]}, not {right}.")


def _accepts(backend: Backend, job: Job) -> bool:
    try:
        with backend.open(job):
            return True
    except (ValueError, RuntimeError):
        return False


def _check_fault(backend: Backend, job: Job, cause: str, expected: Sequence[Outcome], timeout: float) -> None:
    """Run a sound fit and a faulty one in one task, and then another sound one."""
    with must_not_raise("backend"), backend.open(job) as pool:
        outcomes = _drain(pool, [_task(0, 0, {0: 1, 9: cause})], timeout)
        outcomes += _drain(pool, [_task(1, 0, {1: 2})], timeout)
    causes = [outcome.cause for outcome in outcomes if outcome.trial == 9]
    require(causes == [cause], f"The backend mishandles a {cause}: the fit at fault got the causes {causes}.")
    _compare(outcomes, [one for one in expected if one.split == 0 and one.trial in (0, 1)])


def _drain(pool: Pool, tasks: Sequence[Task], timeout: float) -> list[Outcome]:
    waiting, running, outcomes = list(tasks), set[int](), list[Outcome]()
    heard = time.monotonic()
    while waiting or running:
        while waiting and len(running) < pool.size:
            running.add(waiting[0].id)
            pool.submit(waiting.pop(0))
        for report in pool.collect():
            heard = time.monotonic()
            outcomes += report.outcomes
            if report.done:
                running.discard(report.task)
        require(time.monotonic() - heard < timeout, f"The backend loses a task: there was no news for {timeout} s.")
    return outcomes
