"""Fit a trial's model as the user will get it."""

from typing import Any

from tuner_core.model.building import configure
from tuner_core.model.early_stopping import RATE, fix_rounds
from tuner_core.model.fitting import fit, fit_on_split
from tuner_core.process import interrupts
from tuner_core.process.generators import seeded_generators
from tuner_core.trials import ROUNDS, Trial
from tuner_core.worker.job import Job


def fit_final(job: Job, trial: Trial, refit: Any) -> Any:
    """Return a trial's model, fitted in this process as the `refit` option asks."""
    model = configure(job.estimator, trial.params, job.seed)
    if refit == "best-fold":
        with job.settings(), seeded_generators(job.seed):
            fit_on_split(model, job.data, job.folds, best_split(trial))
    else:
        data = job.data.copy()
        if ROUNDS in trial.columns:
            data = fix_rounds(model, data, {name: trial.mean(name) for name in (ROUNDS, RATE) if name in trial.columns})
        with seeded_generators(job.seed):
            fit(model, data)
    interrupts.check()
    return job.unwrap(model)


def best_split(trial: Trial) -> int:
    """Return the split on which a trial scored highest."""
    return max(trial.splits, key=trial.scores.__getitem__)
