"""What trials predicted for the rows that they weren't fitted on.

The search keeps only some of these predictions. If others are asked for, the trial is fitted on that fold again.
A model's *response*, or finest prediction, is its probabilities, else its decision values, else what `predict` gives.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tuner_core.adapters.adapter import using_adapters
from tuner_core.model.building import configure, is_pairwise
from tuner_core.model.predictions import METHODS, RESPONSE, Array, response_method
from tuner_core.model.rows import Data, Index
from tuner_core.prepare.inputs import read_data
from tuner_core.process.fit_warnings import warn
from tuner_core.process.generators import kept_generators
from tuner_core.process.guard import guarded
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.job import Job
from tuner_core.worker.task import Task, Unit

# These are predictions by a trial's number, a split and a method. The key "classes_" has a fold's classes.
Kept = dict[int, dict[int, Mapping[str, Array]]]


class FoldPredictions(NamedTuple):
    """A trial's predictions for one fold, and the classes that its model knew."""

    values: Array
    classes: Array


class OutOfFold:
    """The out-of-fold predictions of a search's trials. Without a job, as in a pickle, it has only the kept ones.

    Parameters
    ----------
    rows : list of ndarray
        For each split, the positions in the user's X of the rows that it scores.
    positions : ndarray or None
        The positions in the user's X of the job's rows. None if the job has all the rows.
    """

    def __init__(self, kept: Kept, rows: list[Index], job: Job | None = None, positions: Index | None = None) -> None:
        self._kept = kept
        self._rows = rows
        self._job = job
        self._positions = positions
        self._whole_X: Any = None  # This is the user's X, once the job's own copy of it has been let go.

    @classmethod
    def of(cls, job: Job, kept: Kept, positions: Index | None) -> "OutOfFold":
        """Return the out-of-fold predictions of a job."""
        rows = [scored_rows for _, scored_rows in job.folds.splits]
        if positions is not None:
            rows = [positions[scored_rows] for scored_rows in rows]
        return cls(kept, rows, job, positions)

    def to_plain(self) -> dict[str, Any]:
        """Return the arguments for an `OutOfFold` with the same predictions, but without the data."""
        return {"kept": self._kept, "rows": self._rows}

    def keep_only(self, trial: Trial, X: Any) -> None:
        """Let go of the other trials' predictions, and of the job's copy of its rows, which `X` can give again."""
        self._kept = {trial.number: self._kept.get(trial.number, {})}
        if self._job is not None and self._positions is not None:
            data_without_X = replace(self._job.data, X=None)
            self._job = replace(self._job, data=data_without_X)
            self._whole_X = X

    def keep_labels(self, trial: Trial, labels: Mapping[int, Array]) -> None:
        """Replace what a trial's `predict` gave for some splits, which must have kept predictions already."""
        by_split = self._kept[trial.number]
        for split, values in labels.items():
            by_split[split] = {**by_split[split], "predict": values}

    def on_fold(self, trial: Trial, split: int, method: str) -> FoldPredictions:
        """Return one fold's predictions. `method` may be `RESPONSE`."""
        by_split = self._kept.setdefault(trial.number, {})
        if method == RESPONSE:
            method = self.response_method(trial)

        by_method = by_split.get(split, {})
        if method not in by_method:
            made_again = self._predict_again(trial, split, method)
            by_method = {**made_again, **by_method}  # What was kept wins, such as the labels from `keep_labels`.
            by_split[split] = by_method
        return FoldPredictions(by_method[method], by_method["classes_"])

    def response_method(self, trial: Trial) -> str:
        """Return the method that gives a trial's finest predictions. Without a job, it is the finest that was kept."""
        if self._job is not None:
            model = configure(self._job.estimator, trial.params, seed=None)
            return response_method(model)

        kept_methods: set[str] = set()
        for by_method in self._kept[trial.number].values():
            kept_methods.update(by_method)
        return next(method for method in METHODS if method in kept_methods)

    def table(self, trial: Trial, method: str) -> Any:
        """Return a trial's predictions for all folds, as a pandas object."""
        if method not in METHODS:
            raise ValueError(f'method must be "predict", "predict_proba" or "decision_function", not {method!r}.')
        fold_tables = []
        for split, rows in enumerate(self._rows):
            predictions = self.on_fold(trial, split, method)
            fold_tables.append(_as_table(predictions, rows, method))

        table = pd.concat(fold_tables, sort=True)
        table = table.sort_index(kind="stable").rename_axis("row")
        if method == "predict_proba":
            return table.fillna(0.0)  # A fold may lack a class.
        return table

    def _predict_again(self, trial: Trial, split: int, method: str) -> Mapping[str, Array]:
        """Fit a trial on a split in this process, and return its predictions by method."""
        if self._job is None:
            raise ValueError(
                f"The search kept no {method} of its winner, and a pickled result has no data to make it from: "
                "call oof_predictions before you pickle it."
            )
        with using_adapters(self._job.adapters):
            model = configure(self._job.estimator, trial.params, seed=None)
        if not hasattr(model, method):
            model_name = type(self._job.unwrap(model)).__name__
            raise ValueError(f"{model_name} has no {method}: choose another method.")

        data = self._with_X_restored(self._job.data, model)
        job = replace(self._job, data=data, kept_predictions=[method], return_train_score=False)
        outcome = _run_cell(job, trial, split)
        if outcome.predictions is None or method not in outcome.predictions:
            reason = outcome.error if outcome.error else "That method failed."
            raise ValueError(f"Can't make {method} for fold {split + 1}. {reason}")
        _warn_if_score_changed(trial, split, outcome)
        return outcome.predictions

    def _with_X_restored(self, data: Data, model: Any) -> Data:
        """Return the job's data with its rows of the user's X, if `keep_only` has let go of them."""
        if self._whole_X is None or self._positions is None:
            return data
        whole = Data(read_data(self._whole_X, None).X)
        columns = self._positions if is_pairwise(model) else None
        searched = whole.take(self._positions, columns)
        return replace(data, X=searched.X)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open what release 0.2 pickled, which may hold a threshold. The labels at that threshold are kept instead."""
        OutOfFold.__init__(self, state["_kept"], state["_rows"])
        threshold = state.get("threshold")
        if threshold is None:
            return
        for by_split in self._kept.values():
            for split, by_method in by_split.items():
                by_split[split] = {**by_method, "predict": _labels_at(threshold, by_method)}


def _as_table(predictions: FoldPredictions, rows: Index, method: str) -> Any:
    """Return one fold's predictions as a Series or a DataFrame, with `rows` as its index."""
    values, classes = predictions
    if values.ndim == 1:
        return pd.Series(values, index=rows, name=method)
    if values.ndim != 2:
        raise ValueError(f'{method} gives a table for each output, which is too much for one: use "predict".')
    is_by_class = method != "predict" and values.shape[1] == len(classes)
    columns = classes if is_by_class else None
    return pd.DataFrame(values, index=rows, columns=columns)


def _run_cell(job: Job, trial: Trial, split: int) -> Outcome:
    """Fit and score a trial on all of a split's rows, sharing nothing."""
    graph = TrialGraph.whole(trial.number, trial.params)
    unit = Unit(bundle=0, n_done=0, split=split, graphs=(graph,))
    with guarded(), kept_generators(), job.worker() as worker:
        (outcome,) = worker.run(Task(id=0, fraction=1.0, units=(unit,)))
    return outcome


def _warn_if_score_changed(trial: Trial, split: int, outcome: Outcome) -> None:
    before = trial.scores_at(fraction=1.0)[split]
    now = outcome.values[f"test_{trial.metric}"]
    if not math.isnan(before) and not np.isclose(before, now, rtol=1e-4):
        warn(f"Fitted again, fold {split + 1} scores {now:.4g} and not {before:.4g}: X or the model has changed.")


def _labels_at(threshold: float, by_method: Mapping[str, Array]) -> Array:
    """Return the second class for the rows whose response reaches a threshold, and the first for the others."""
    probabilities = by_method.get("predict_proba")
    scores = by_method["decision_function"] if probabilities is None else probabilities[:, 1]
    codes = np.where(scores >= threshold, 1, 0)
    labels: Array = by_method["classes_"][codes]
    return labels
