"""Read a stored run back as a result."""

import os
from collections.abc import Sequence
from numbers import Integral

from tuner_core.contracts.records import Finding, Line
from tuner_core.contracts.result_fields import ModelTrials
from tuner_core.result import Result
from tuner_core.store.reading import Run, read_runs
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import Trial


def load(path: str | os.PathLike[str], run: int = -1) -> Result:
    """Return a run in a store, finished or not.

    Parameters
    ----------
    path : str or path
        The file that was given as `store`.
    run : int, default=-1
        Its place, as in a list and in `tuner runs`: 0 is the first, and -1 the latest.

    Returns
    -------
    Result
        It has no `best_estimator`, and parameters that are objects come back as text.
    """
    if not isinstance(run, Integral) or isinstance(run, bool):
        raise ValueError(f"run must be a whole number, such as 0 for the first or -1 for the latest, not {run!r}.")
    [stored_run] = read_runs(path, int(run))
    return as_result(stored_run)


def as_result(run: Run) -> Result:
    """Return a stored run as a result."""
    trials = run.trials
    result = Result(**run.summary, trials=trials)
    result.started = run.started

    # The store keeps only plain values, so these get their types back.
    result.findings = [Finding(*finding) for finding in result.findings]
    result.lines = [Line(*line) for line in result.lines]
    result.models = [ModelTrials(*model) for model in result.models]
    result.test_scores = {name: float(score) for name, score in result.test_scores.items()}

    # The summary of an unfinished run was written before its trials, so it says nothing of them.
    if result.stopped == "unfinished":
        result.n_stored = _count_cells(trials)
        best_trials = tied_for_best(trials)
        result.best_index = trials.index(best_trials[0]) if best_trials else None
    return result


def _count_cells(trials: Sequence[Trial]) -> int:
    """Return how many outcomes the trials have, over all splits and all fractions of the rows."""
    n_cells = 0
    for trial in trials:
        for fraction in trial.fractions:
            for split in range(trial.n_splits):
                if trial.has(split, fraction):
                    n_cells += 1
    return n_cells
