"""Fit and test another model, such as the untuned one, on a worker, so that the winner can be compared with it."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.finish.samples import Samples, SampleScores
from tuner_core.finish.tested_model import TestedModel
from tuner_core.finish.winner import leader_of
from tuner_core.model.building import configure, limit_to_one_thread
from tuner_core.model.fitting import fit_on_split, seeded_and_silent
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting.layout import Dataset
from tuner_core.space.space import Params
from tuner_core.worker.job import Job
from tuner_core.worker.task import JobFunction

logger = logging.getLogger("tuner_core")

# It runs a generator function on a worker, and returns the last value yielded. The float limits the seconds until the
# first value.
CallOnWorker = Callable[[JobFunction, float], Any]


class Workers:
    """The workers of a search whose fits are over.

    Attributes
    ----------
    leader : Trial or None
        The best trial.
    """

    def __init__(self, problem: Problem, result: ResultFields, test: Dataset, call_on_worker: CallOnWorker) -> None:
        self._fit_and_score = partial(_fit_and_score, test, result.metric, problem.task)
        self._call_on_worker = call_on_worker
        self.leader = leader_of(result)

    def fit_rival(self, params: Params, seconds: float) -> SampleScores | None:
        """Fit the estimator with some parameters on all rows but the test rows, and score it for `Holdout.compare`.

        Return None if it fails. Raise TimeoutError if its worker has stopped it after `seconds`.
        """
        function = partial(self._fit_and_score, params)
        scores: SampleScores | None = self._call_on_worker(function, seconds)
        return scores


def _fit_and_score(
    test: Dataset, score_name: str, task: str | None, params: Params, job: Job
) -> Iterator[SampleScores | None]:
    """Fit and score a model on a worker. The last value yielded is its `SampleScores`, or None if it has failed.

    The time limit holds only until the first value is yielded. So None is yielded as soon as the model has a test
    score. To score it again on samples of the test rows, which give the interval, may then take any time.
    """
    try:
        with seeded_and_silent(job.seed):
            model = configure(job.estimator, params, job.seed)
            limit_to_one_thread(model)
            fit_on_split(model, job.data, job.folds, split=None)
            own_test = replace(test, data=test.data.copy())  # The model gets a copy, in case it changes its rows.
            tested = TestedModel(job.unwrap(model), own_test, job.metrics[0], score_name, task)
            yield None

            samples = Samples(job, task, test, tested.n_samples())
            scores = tested.score_on(samples)
            yield scores if math.isfinite(scores.whole) else None
            return
    except (Exception, SystemExit):  # The user's model may raise anything, and the search's result must survive it.
        logger.debug("The model to compare with the winner couldn't be fitted and scored.", exc_info=True)
    yield None
