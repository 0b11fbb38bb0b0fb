"""Fit a trial's model as the user will get it."""

from typing import Any

from tuner_core.model.building import configure
from tuner_core.model.early_stopping import prepare_refit
from tuner_core.model.fitting import fit, fit_on_split
from tuner_core.model.rows import Data
from tuner_core.process import interrupts
from tuner_core.process.generators import seeded_generators
from tuner_core.trials.trial import ROUNDS, TIMES, Trial
from tuner_core.worker.job import Job


def fit_final(job: Job, trial: Trial, refit: Any, data: Data) -> Any:
    """Return a trial's model, fitted in this process. The caller passes a copy of the job's data as `data`.

    With `refit="best-fold"` it is fitted on the training side of the trial's best split, and otherwise on all rows.
    """
    model = configure(job.estimator, trial.params, job.seed)
    if refit == "best-fold":
        with job.settings(), seeded_generators(job.seed):  # The fit has the settings that the cell had.
            fit_on_split(model, data, job.folds, best_split(trial))
    else:
        if job.folds.shape:  # The folds have no shape if early stopping is left to the model.
            learnt = learnt_by(trial, refit)
            data = prepare_refit(model, data, learnt, fold_rows=job.folds.shape.n_rows)
        with seeded_generators(job.seed):
            fit(model, data)
    interrupts.check()
    return job.unwrap(model)


def learnt_by(trial: Trial, refit: Any) -> dict[str, float]:
    """Return what a trial's folds have learnt by stopping early: the columns besides times and scores."""
    if ROUNDS not in trial.columns:
        return {}
    times_and_scores = (*TIMES, "test_", "train_")
    names = [name for name in trial.columns if not name.startswith(times_and_scores)]
    if refit == "best-fold":
        split = best_split(trial)
        return {name: trial.column(name)[split] for name in names}
    return {name: trial.mean(name) for name in names}


def best_split(trial: Trial) -> int:
    """Return the split on which a trial scored highest."""
    scores = trial.scores
    return max(trial.splits, key=lambda split: scores[split])
