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
            self.reported.update((one.trial, one.split, task.fraction) for one in outcomes)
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
    assert shuffled.to_frame().equals(serial.to_frame())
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


def test_a_task_that_is_always_lost_ends_the_search():
    with pytest.raises(SearchError, match="lost the same task"):
        tune(Fickle(), {"a": [1]}, X, Y, backend=Shuffling(0, losses=1.0))
