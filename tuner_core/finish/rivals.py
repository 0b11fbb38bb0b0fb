"""Score another model on the test rows, where the fits ran, so that the winner can be compared with it."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.finish.samples import Samples, Scores
from tuner_core.finish.tested_model import TestedModel
from tuner_core.finish.winner import leader_of
from tuner_core.model.building import configure, one_thread
from tuner_core.model.fitting import fit_on_split
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting.layout import Dataset
from tuner_core.process.generators import seeded_generators
from tuner_core.space.space import Params
from tuner_core.worker.job import Job
from tuner_core.worker.task import JobFunction

RunErrand = Callable[[JobFunction, float], Any]


class Rival(NamedTuple):
    """A model's scores on a number of samples of the test rows, for `Holdout.compare`."""

    scores: Scores
    n_samples: int


class Workers:
    """The workers of a search whose fits are over.

    Attributes
    ----------
    leader : Trial or None
        The best trial.
    """

    def __init__(self, problem: Problem, result: ResultFields, test: Dataset, call_on_worker: RunErrand) -> None:
        self._errand = partial(_errand, test, result.metric, problem.task)
        self._run_errand = call_on_worker
        self.leader = leader_of(result)

    def fit_rival(self, params: Params, seconds: float) -> Rival | None:
        """Fit the estimator with some parameters on all rows but the test rows, and return it for `Holdout.compare`.

        Return None if it fails. Raise TimeoutError if its worker has stopped it after `seconds`.
        """
        rival: Rival | None = self._run_errand(partial(self._errand, params), seconds)
        return rival


def _errand(test: Dataset, name: str, task: str | None, params: Params, job: Job) -> Iterator[Rival | None]:
    """Yield None once the model has a score, which stops its clock, and then its scores on the samples."""
    with suppress(Exception, SystemExit), seeded_generators(job.seed), warnings.catch_warnings(action="ignore"):
        model = configure(job.estimator, params, job.seed)
        one_thread(model)
        fit_on_split(model, job.data, job.folds, None)
        contestant = TestedModel(job.unwrap(model), replace(test, data=test.data.copy()), job.metrics[0], name, task)
        yield None
        count = contestant.n_samples()
        scores = contestant.score_on(Samples(job, task, test, count))
        yield Rival(scores, count) if math.isfinite(scores.whole) else None
        return
    yield None
