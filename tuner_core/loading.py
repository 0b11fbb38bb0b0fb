"""Read a stored run back as a result."""

import os

from tuner_core.records import Finding
from tuner_core.result import Result
from tuner_core.result_fields import ModelTrials
from tuner_core.store.reading import read_latest
from tuner_core.trials import tied_for_best


def load(path: str | os.PathLike[str]) -> Result:
    """Return the latest run in a store, finished or not. Parameters that are objects come back as text."""
    record, trials = read_latest(path)
    result = Result(**record, trials=trials)
    result.findings = [Finding(*finding) for finding in result.findings]
    result.models = [ModelTrials(*model) for model in result.models]
    result.test_scores = {name: float(score) for name, score in result.test_scores.items()}
    if result.stopped == "unfinished":
        result.n_stored = sum(
            trial.has(split, fraction)
            for trial in trials
            for fraction in trial.fractions
            for split in range(trial.n_splits)
        )
        result.best_index = next(map(trials.index, tied_for_best(trials)), None)
    return result
