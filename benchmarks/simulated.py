"""A cluster of any size on one machine. Fits really run, but their time is made up and passes on a simulated clock."""

import heapq
import itertools
import time
import zlib
from contextlib import contextmanager

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from tuner_core import Real, Report

SPACE = {name: Real(0, 1) for name in "abcd"}


class Bowl(RegressorMixin, BaseEstimator):
    """Scores best in the middle of the space. Folds differ in ease, and a little in their favourites."""

    def __init__(self, a=0.0, b=0.0, c=0.0, d=0.0):
        self.a, self.b, self.c, self.d = a, b, c, d

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.zeros(len(X))

    def score(self, X, y):
        point, fold = np.array([self.a, self.b, self.c, self.d]), np.random.default_rng(zlib.crc32(X.tobytes()))
        noise = np.random.default_rng(zlib.crc32(X.tobytes() + point.tobytes())).normal(0, 0.003)
        return fold.normal(0, 0.03) - ((point - fold.normal(0.5, 0.04, 4)) ** 2).sum() + noise


class SimulatedCluster:
    """A backend and its pool. The driver's own time counts, as it passes.

    Attributes
    ----------
    seconds : float
        The clock.
    busy_seconds : float
        The time of all fits, whether or not the result uses them.
    """

    def __init__(self, size, shortest, longest):
        self.size, self._shortest, self._longest = size, shortest, longest
        self.seconds = self.busy_seconds = 0.0
        self._ends, self._order = [], itertools.count()

    def fit_seconds(self, params, split):
        """Return a cell's time, which is drawn evenly from the range and tells nothing of any other cell's."""
        share = zlib.crc32(repr((sorted(params.items()), split)).encode()) / 2**32
        return self._shortest + share * (self._longest - self._shortest)

    def speed_up(self, result):
        used = sum(self.fit_seconds(trial.params, split) for trial in result.trials for split in trial.splits)
        return used / self.seconds

    @contextmanager
    def open(self, job):
        with job.worker() as self._worker:
            self._left = time.perf_counter()
            yield self

    @contextmanager
    def _off_the_drivers_clock(self):
        self.seconds += time.perf_counter() - self._left
        yield
        self._left = time.perf_counter()

    def submit(self, task):
        with self._off_the_drivers_clock():
            params = {graph.number: graph.root.params for unit in task.units for graph in unit.graphs}
            outcomes, seconds = [], 0.0
            for outcome in self._worker.run(task):
                outcomes.append(outcome)
                if outcome.trial < 0:  # a probe, which each of the real workers would run on few rows
                    continue
                outcome.values["fit_time"] = self.fit_seconds(params[outcome.trial], outcome.split)
                seconds += outcome.values["fit_time"]
                if seconds > 1:  # a real worker would hand the rest back
                    break
            self.busy_seconds += seconds
            report = Report(task.id, outcomes, done=True, seconds=seconds)
            heapq.heappush(self._ends, (self.seconds + seconds, next(self._order), report))

    def collect(self):
        with self._off_the_drivers_clock():
            self.seconds = max(self.seconds, self._ends[0][0])
            reports = []
            while self._ends and self._ends[0][0] <= self.seconds:
                reports.append(heapq.heappop(self._ends)[2])
        return reports
