"""The queue and the dispatcher, on a large pool that finishes its tasks in any order."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from models import Fickle, Shift, X, Y
from tuner_core import Int, Real, Report, SearchError, tune
from tuner_core.api.load import load
from tuner_plugins.schedulers.full import Full


class Shuffling:
    """A pool of 100 slots. It runs real tasks, but loses some, cuts some short and reports in a shuffled order."""

    size = 100

    def __init__(self, seed, losses=0.0):
        self.rng, self.losses = np.random.default_rng(seed), losses
        self.tasks, self.reported, self.busiest = [], Counter(), 0

    @contextmanager
    def open(self, job):
        with job.worker() as self.worker:
            yield self

    def submit(self, task):
        in_flight = {(*cell, other.fraction) for other in self.tasks for cell in other.cells()}
        assert in_flight.isdisjoint((*cell, task.fraction) for cell in task.cells())
        self.tasks.append(task)
        assert len(self.tasks) <= self.size
        self.busiest = max(self.busiest, len(self.tasks))

    def collect(self):
        for _ in range(self.rng.integers(len(self.tasks) + 1)):
            task = self.tasks.pop(self.rng.integers(len(self.tasks)))
            outcomes = list(self.worker.run(task))
            if self.rng.random() < self.losses:
                outcomes = outcomes[: self.rng.integers(len(outcomes))]
            self.reported.update((one.trial, one.split, task.fraction) for one in outcomes if one.trial >= 0)
            yield Report(task.id, outcomes, done=True)


PIPELINE = Pipeline([("shift", Shift()), ("model", Fickle())])
SPACE = [
    {"shift__by": [0, 1], "model__a": Real(0, 9), "model__b": Real(0, 1)},
    {"shift__by": [0, 2], "model": [KNeighborsClassifier()], "model__n_neighbors": Int(1, 9)},
]
STRATEGIES = [
    {},
    {"sampler": "lhs", "scheduler": "race", "n_trials": 40},
    {"sampler": "random", "scheduler": {"name": "halving", "min_rows": 12}, "n_trials": 20},
    {"sampler": "bayes", "n_trials": 16},
]


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda one: one.get("sampler", "default"))
@settings(max_examples=3)
@given(seed=st.integers(0, 999), losses=st.sampled_from([0.3, 0.0]))
def test_the_result_is_that_of_one_process_and_each_cell_comes_once(strategy, seed, losses):
    pool, options = Shuffling(seed, losses), {"scoring": None, "refit": False, "random_state": seed, **strategy}
    shuffled, serial = (tune(PIPELINE, SPACE, X, Y, backend=backend, **options) for backend in (pool, "serial"))
    assert shuffled.to_frame(times=False).equals(serial.to_frame(times=False))
    assert [trial.rounds for trial in shuffled.trials] == [trial.rounds for trial in serial.trials]
    assert set(pool.reported.values()) == {1}


def test_candidates_that_all_share_a_step_still_fill_the_pool():
    pool = Shuffling(0)
    tune(PIPELINE, {"model__a": range(50)}, X, Y, backend=pool, refit=False)
    assert pool.busiest == 100


def test_one_fit_that_answers_for_many_is_not_cut_up():
    pool = Shuffling(0)
    result = tune(KNeighborsClassifier(), {"n_neighbors": range(1, 11)}, X, Y, backend=pool, refit=False)
    assert (pool.busiest, result.n_fits) == (5, 5)


class InStep(Shuffling):
    """All its fits take equally long."""

    n_steps = 0

    def collect(self):
        self.n_steps += 1
        tasks, self.tasks = self.tasks, []
        for task in tasks:
            self.reported.update((*cell, task.fraction) for cell in task.cells() if cell[0] >= 0)
            yield Report(task.id, list(self.worker.run(task)), done=True, seconds=1)


def in_steps(pool, **options):
    return tune(Fickle(), {"a": Real(0, 9), "b": Real(0, 1)}, X, Y, scoring=None, refit=False, backend=pool, **options)


def test_idle_workers_work_ahead_and_only_what_was_asked_for_counts(tmp_path):
    pool = InStep(0)
    result, serial = in_steps(pool, store=tmp_path / "run.db"), in_steps("serial")
    assert pool.n_steps <= 5  # the plan has ten rounds
    assert len(pool.reported) > result.n_fits == serial.n_fits == load(tmp_path / "run.db").n_fits


def test_a_laptop_does_no_speculative_work():
    pool = InStep(0)
    pool.size = 8
    assert in_steps(pool).n_fits == len(pool.reported)


@pytest.mark.slow
def test_a_large_budget_needs_no_more_rounds_and_its_batches_overlap():
    small, large = InStep(0), InStep(0)
    in_steps(small, n_trials=100)
    result = in_steps(large, n_trials=500)
    assert large.n_steps < small.n_steps
    assert sum(not trial.is_free for trial in result.trials) == 500
    assert result.to_frame(times=False).equals(in_steps("serial", n_trials=500).to_frame(times=False))


def test_a_time_budget_keeps_the_start_short_however_many_trials_are_allowed():
    sizes = []

    class Watching(Full):
        def screen(self, batch, *rest):
            sizes.append(len(batch))
            assert len(sizes) < 4, "enough"
            super().screen(batch, *rest)

    with pytest.raises(SearchError, match="enough"):
        in_steps("serial", sampler="frugal", scheduler=Watching(), n_trials=10_000, time_budget=99)
    assert max(sizes) < 10


def test_a_speculative_fit_that_raises_is_not_held_against_the_search():
    class Moody(Fickle):
        def fit(self, X, y):
            assert self.a == 3 or np.array_equal(X, first), "a fit that no round asks for"
            return super().fit(X, y)

    first, pool = X[10:], InStep(0)
    splits = [(np.arange(10, 60), np.arange(10)), (np.arange(50), np.arange(50, 60))]
    options = {"scheduler": {"name": "race", "factor": 99}, "error_score": "raise", "test_size": None, "refit": False}
    space = [{"a": [3], "b": [0.4, 0.5]}, {"a": [8, 9]}]
    result = tune(Moody(), space, X, Y, scoring=None, sampler="grid", cv=splits, backend=pool, **options)
    assert [trial.status for trial in result.trials] == ["complete"] * 2 + ["dropped"] * 2
    assert len(pool.reported) == 8


def test_a_task_that_is_always_lost_ends_the_search():
    with pytest.raises(SearchError, match="lost the same task"):
        tune(Fickle(), {"a": [1]}, X, Y, backend=Shuffling(0, losses=1.0))
