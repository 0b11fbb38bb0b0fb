"""What trials predicted for the rows that they weren't fitted on. What wasn't kept is made again."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tuner_core.adapters.adapter import using_adapters
from tuner_core.model.building import configure, is_pairwise
from tuner_core.model.responses import METHODS, RESPONSE, Array, response_method
from tuner_core.model.rows import Data, Index
from tuner_core.prepare.inputs import read_data
from tuner_core.process.fit_warnings import warn
from tuner_core.process.generators import kept_generators
from tuner_core.process.guard import guarded
from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.trial import Trial
from tuner_core.worker.job import Job
from tuner_core.worker.task import Task, Unit

Kept = dict[int, dict[int, Mapping[str, Array]]]  # by a trial's number, a split and a method


class Predicted(NamedTuple):
    """A trial's predictions for one fold."""

    values: Array
    classes: Array


class OutOfFold:
    """The out-of-fold predictions of a search's trials. Without a job, as in a pickle, it can make none again.

    Parameters
    ----------
    rows : list of ndarray
        Where the rows that each split scores are in the user's X.
    positions : ndarray or None
        Where the rows of the job are in X, unless they are all of it.
    """

    def __init__(self, kept: Kept, rows: list[Index], job: Job | None = None, positions: Index | None = None) -> None:
        self._kept = kept
        self._rows = rows
        self._job = job
        self._positions = positions
        self._whole_X: Any = None

    @classmethod
    def of(cls, job: Job, kept: Kept, positions: Index | None) -> "OutOfFold":
        """Return those of a job."""
        rows = [scored if positions is None else positions[scored] for _, scored in job.folds.splits]
        return cls(kept, rows, job, positions)

    def to_plain(self) -> dict[str, Any]:
        """Return the arguments that make these predictions again, without the data."""
        return {"kept": self._kept, "rows": self._rows}

    def keep_only(self, trial: Trial, X: Any) -> None:
        """Let go of the other trials' predictions, and of the search's copy of the user's X."""
        self._kept = {trial.number: self._kept.get(trial.number, {})}
        if self._job and self._positions is not None:
            self._job, self._whole_X = replace(self._job, data=replace(self._job.data, X=None)), X

    def keep_labels(self, trial: Trial, labels: Mapping[int, Array]) -> None:
        """Replace what a trial's `predict` gave for some splits, whose other predictions are at hand."""
        kept = self._kept[trial.number]
        for split, values in labels.items():
            kept[split] = {**kept[split], "predict": values}

    def on_fold(self, trial: Trial, split: int, method: str) -> Predicted:
        """Return one fold's predictions. `method` may be `RESPONSE`."""
        kept = self._kept.setdefault(trial.number, {})
        if method == RESPONSE:
            method = self.response_method(trial)
        if method not in kept.get(split, {}):
            kept[split] = {**self._made_again(trial, split, method), **kept.get(split, {})}
        return Predicted(kept[split][method], kept[split]["classes_"])

    def response_method(self, trial: Trial) -> str:
        """Return the method that gives a trial's finest predictions."""
        if self._job:
            return response_method(configure(self._job.estimator, trial.params, None))
        return next(name for name in METHODS if any(name in one for one in self._kept[trial.number].values()))

    def table(self, trial: Trial, method: str) -> Any:
        """Return a trial's predictions for all folds, as a pandas object."""
        if method not in METHODS:
            raise ValueError(f'method must be "predict", "predict_proba" or "decision_function", not {method!r}.')
        parts = []
        for split, rows in enumerate(self._rows):
            values, classes = self.on_fold(trial, split, method)
            if values.ndim == 1:
                parts.append(pd.Series(values, rows, name=method))
            elif values.ndim == 2:
                by_class = method != "predict" and values.shape[1] == len(classes)
                parts.append(pd.DataFrame(values, rows, classes if by_class else None))
            else:
                raise ValueError(f'{method} gives a table for each output, which is too much for one: use "predict".')
        table = pd.concat(parts, sort=True).sort_index(kind="stable").rename_axis("row")
        return table.fillna(0.0) if method == "predict_proba" else table  # a fold may lack a class

    def _made_again(self, trial: Trial, split: int, method: str) -> Mapping[str, Array]:
        if self._job is None:
            raise ValueError(
                f"The search kept no {method} of its winner, and a pickled result has no data to make it from: "
                "call oof_predictions before you pickle it."
            )
        with using_adapters(self._job.adapters):
            model = configure(self._job.estimator, trial.params, None)
        if not hasattr(model, method):
            raise ValueError(f"{type(self._job.unwrap(model)).__name__} has no {method}: choose another method.")
        data = self._job.data
        if self._whole_X is not None and self._positions is not None:
            X = Data(read_data(self._whole_X, None).X)
            data = replace(data, X=X.take(self._positions, self._positions if is_pairwise(model) else None).X)
        job = replace(self._job, data=data, keeps=[method], return_train_score=False)
        unit = Unit(0, 0, split, (TrialGraph.whole(trial.number, trial.params),))
        with guarded(), kept_generators(), job.worker() as worker:
            (outcome,) = worker.run(Task(0, 1.0, (unit,)))
        if method not in (outcome.predictions or {}):
            raise ValueError(f"Can't make {method} for fold {split + 1}. {outcome.error or 'That method failed.'}")
        before, now = trial.scores_at(1.0)[split], outcome.values[f"test_{trial.metric}"]
        if not math.isnan(before) and not np.isclose(before, now, rtol=1e-4):
            warn(f"Fitted again, fold {split + 1} scores {now:.4g} and not {before:.4g}: X or the model has changed.")
        return outcome.predictions or {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open what release 0.2 pickled, which had a threshold in place of the labels that it gives."""
        OutOfFold.__init__(self, state["_kept"], state["_rows"])
        if state.get("threshold") is None:
            return
        for by_split in self._kept.values():
            for split, made in by_split.items():
                scores = made["predict_proba"][:, 1] if "predict_proba" in made else made["decision_function"]
                by_split[split] = {**made, "predict": made["classes_"][(scores >= state["threshold"]).astype(int)]}
