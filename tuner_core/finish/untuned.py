"""Score the estimator as it was given, to say whether tuning helped. It runs where the fits do."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tuner_core.finish import findings
from tuner_core.finish.contestant import Contestant
from tuner_core.finish.interval import interval, is_clear
from tuner_core.finish.samples import Samples, Scores
from tuner_core.finish.winner import leader_of
from tuner_core.model.booster_threads import one_thread
from tuner_core.model.building import configure, final_step, is_skipped
from tuner_core.model.fitting import fit_on_split
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting.layout import Rows
from tuner_core.process.generators import seeded_generators
from tuner_core.result_fields import ResultFields
from tuner_core.space.space import Params
from tuner_core.trials import MODEL, Trial
from tuner_core.worker.job import Job
from tuner_core.worker.task import Errand

RunErrand = Callable[[Errand, float], Any]

_LEAST_SECONDS = 3.0
_SLOWEST_FITS = 10  # it may take as long as this many of the search's slowest fits
_TOO_SLOW, _FAILED = "it was too slow to wait for", "it couldn't be fitted and scored"


class Untuned(NamedTuple):
    """The untuned estimator's scores on a number of samples of the test rows."""

    scores: Scores
    n_samples: int


class UntunedRun:
    """The untuned estimator's turn on the workers. Of several models, it is that of the best trial.

    Attributes
    ----------
    outcome : Untuned or None
        None until it has run, and if it has no score.
    """

    def __init__(self, problem: Problem, test: Rows | None) -> None:
        self._problem, self._test = problem, test
        self.outcome: Untuned | None = None

    def run(self, result: ResultFields, run_errand: RunErrand) -> None:
        """Fit and score it, or note in the result why that couldn't be done."""
        problem, job = self._problem, self._problem.job
        if not self._test or not problem.options.refit or is_skipped(final_step(job.estimator)[1]):
            return
        if not (leader := leader_of(result)):
            return
        params = {MODEL: leader.params[MODEL]} if job.chooses_model else {}
        seconds = _patience(job, result.trials)
        try:
            answer = run_errand(partial(_errand, params, self._test, result.metric, problem.task), seconds)
        except TimeoutError:
            answer = _TOO_SLOW
        if isinstance(answer, Untuned):
            self.outcome = answer
        else:
            result.untuned_note = answer or _FAILED


def _patience(job: Job, trials: Sequence[Trial]) -> float:
    scored = (trial for trial in trials[-10_000:] if trial.status != "failed")
    slowest = max(((one.mean("fit_time") + one.mean("score_time")) / one.fraction for one in scored), default=0.0)
    of_budget = max(1.0, 0.1 * (job.time_budget or math.inf))
    return min(max(_LEAST_SECONDS, _SLOWEST_FITS * slowest), job.fit_timeout or math.inf, of_budget)


def _errand(params: Params, test: Rows, name: str, task: str | None, job: Job) -> Iterator[Untuned | None]:
    """Yield None once the estimator has a score, which stops its clock, and then its scores on the samples."""
    with suppress(Exception, SystemExit), seeded_generators(job.seed), warnings.catch_warnings(action="ignore"):
        model = configure(job.estimator, params, job.seed)
        one_thread(model)
        fit_on_split(model, job.data, job.folds, None)
        contestant = Contestant(job.unwrap(model), test.data.copy(), job.metrics[0], name, task)
        yield None
        count = contestant.n_samples()
        scores = contestant.score_on(Samples(job, task, test, count))
        yield Untuned(scores, count) if math.isfinite(scores.whole) else None
        return
    yield None


def compare(result: ResultFields, untuned: Untuned, winner: Scores, samples: Samples) -> None:
    """Add the untuned score and the gain over it, given the winner's scores on the same samples."""
    result.untuned_score = untuned.scores.whole
    result.gain_interval = interval(winner - untuned.scores, samples)
    if not result.limits and is_clear(untuned.scores - winner, samples):  # or it may owe its lead to breaking them
        result.findings.append(findings.UNTUNED_IS_BETTER)
