"""Fit a trial's model as the user will get it."""

from typing import Any, NamedTuple, Self

from tuner_core.model.building import configure
from tuner_core.model.early_stopping import RATE, ROUNDS, fix_rounds
from tuner_core.model.fitting import fit, fit_on_split
from tuner_core.process.generators import seeded_generators
from tuner_core.space.space import Params
from tuner_core.trials import Trial
from tuner_core.worker.job import Job


class FinalFit(NamedTuple):
    """What it takes to fit a trial again, in any process.

    Attributes
    ----------
    split : int or None
        The fold to fit on, or None for all rows.
    stopping : dict
        The mean rounds and rate of a booster that stopped early.
    """

    params: Params
    split: int | None
    stopping: dict[str, float]

    @classmethod
    def of(cls, trial: Trial, refit: Any) -> Self:
        """Return the fit that the `refit` option asks for."""
        split = best_split(trial) if refit == "best-fold" else None
        return cls(trial.params, split, {name: trial.mean(name) for name in (ROUNDS, RATE) if name in trial.columns})

    def run(self, job: Job) -> Any:
        """Return the fitted model."""
        model = configure(job.estimator, self.params, job.seed)
        if self.split is not None:
            with job.settings(), seeded_generators(job.seed):
                fit_on_split(model, job.data, job.folds, self.split)
        else:
            data = job.data.copy()
            if ROUNDS in self.stopping:
                data = fix_rounds(model, data, self.stopping)
            with seeded_generators(job.seed):
                fit(model, data)
        return job.unwrap(model)


def best_split(trial: Trial) -> int:
    """Return the split on which a trial scored highest."""
    return max(trial.splits, key=trial.scores.__getitem__)
