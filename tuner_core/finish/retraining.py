"""Fit the final model again on other rows, and keep all that the search has settled about it."""

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from tuner_core.adapters.adapter import ModelAdapter, using_adapters
from tuner_core.adapters.cloning import clone
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import final_step, is_pairwise, nested, within
from tuner_core.model.early_stopping import prepare_refit
from tuner_core.model.fitting import fit
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Data, n_columns, n_rows
from tuner_core.prepare.inputs import read_data
from tuner_core.process.generators import kept_generators, seeded_generators
from tuner_core.trials.trial import MODEL
from tuner_core.worker.job import Job

Member = tuple[Any, dict[str, float]]  # a trial's fitted model, and what its folds learnt by stopping early


@dataclass
class Recipe:
    """How a final model was fitted.

    Attributes
    ----------
    members : list
        The models within it that were fitted on the rows. What lies around them, such as a threshold or the
        weights of an ensemble, was settled out of fold.
    fold_rows : int or None
        The training rows of a fold, for a model whose defaults depend on that.
    fit_params : dict
        The fit parameters that suit any rows.
    needed : list of str
        The names of the others, which must be given again.
    adapters : list of ModelAdapter or None
        None stands for the installed ones.
    """

    members: list[Member] = field(default_factory=list)
    seed: int | None = None
    fold_rows: int | None = None
    fit_params: dict[str, Any] = field(default_factory=dict)
    needed: list[str] = field(default_factory=list)
    adapters: Sequence[ModelAdapter] | None = None

    @classmethod
    def of(cls, job: Job, members: Sequence[Member]) -> "Recipe":
        """Return the recipe of a job's final model."""
        fold_rows = job.folds.shape.n_rows if job.folds.shape else None
        recipe = cls(list(members), job.seed, fold_rows, adapters=job.adapters)
        if job.data.weights is not None:
            recipe.needed.append("sample_weight")
        params = job.data.fit_params
        if job.chooses_model and not routing_enabled():
            params = within(f"{MODEL}__", params)
        for name, value in params.items():
            if n_rows(value) != len(job.data):
                recipe.fit_params[name] = value
            else:
                recipe.needed.append("groups" if name.endswith("__groups") else name)
        return recipe

    def to_plain(self) -> dict[str, Any]:
        """Return the arguments that make it again. Objects such as callbacks and rows to stop by are left out."""
        objects = [name for name, value in self.fit_params.items() if any(True for _ in nested(value))]
        plain = {name: value for name, value in self.fit_params.items() if name not in objects}
        return vars(self) | {"fit_params": plain, "needed": [*self.needed, *objects], "adapters": None}

    def retrain(self, model: Any, X: Any, y: Any, given: Mapping[str, Any]) -> Any:
        """Return a model like the final one, fitted on these rows."""
        if missing := [name for name in self.needed if name not in given]:
            raise ValueError(
                f"The search was given {' and '.join(missing)}, so retrain needs that too: pass {missing[0]}= for "
                f"these rows, or {missing[0]}=None to fit without."
            )
        params = {name: value for name, value in (self.fit_params | dict(given)).items() if value is not None}
        data = read_data(X, y, params.pop("sample_weight", None), params.get("groups"))
        data = replace(data, fit_params=params)
        adapters = Registry().using_adapters() if self.adapters is None else using_adapters(self.adapters)
        with adapters, kept_generators():
            shell, found = _dump_without(model, self.members)
            if not found or len(found) < len(self.members):  # A plugin has made its own model of them.
                return self._fit_again(model, {}, data)
            if self.members[0][0] is not model:
                if not is_pairwise(self.members[0][0]):  # A kernel has a column for each row.
                    _refuse_other_columns(model, data.X)
                _refuse_other_classes(model, data.y)
            members = [self._fit_again(member, learnt, data) for member, learnt in self.members]
        return _load_with(shell, members)

    def _fit_again(self, fitted: Any, learnt: Mapping[str, float], data: Data) -> Any:
        model = clone(fitted)
        data = _with_groups_placed(model, data.copy(), are_needed="groups" in self.needed)
        if self.fold_rows is not None:
            data = prepare_refit(model, data, learnt, self.fold_rows)
        with seeded_generators(self.seed):
            return fit(model, data)


def _with_groups_placed(model: Any, data: Data, are_needed: bool) -> Data:
    """Hand `groups` to a model that took them in the search. Mostly they served only to split the rows."""
    params = dict(data.fit_params)
    groups = params.pop("groups", None)
    if are_needed and groups is not None:
        path = "" if routing_enabled() else final_step(model)[0]
        params[f"{path}groups"] = groups
    return replace(data, fit_params=params)


def _refuse_other_columns(model: Any, X: Any) -> None:
    names = list(getattr(model, "feature_names_in_", ()))
    has_other_names = bool(names) and hasattr(X, "columns") and list(X.columns) != names
    count = n_columns(X)
    has_other_count = count is not None and count != getattr(model, "n_features_in_", count)
    if has_other_names or has_other_count:
        raise ValueError(
            "The threshold or the ensemble was settled for other columns than X has: give the same columns in the "
            "same order, or search again."
        )


def _refuse_other_classes(model: Any, y: Any) -> None:
    if not hasattr(model, "classes_"):
        return
    known = set(np.ravel(model.classes_).tolist())
    present = set(pd.unique(np.ravel(y)).tolist())
    if present != known:
        raise ValueError(
            f"The threshold or the ensemble was settled for other classes than y has. They differ in "
            f"{sorted(present ^ known, key=str)!r:.200}: give rows of the same classes, or search again."
        )


def _dump_without(model: Any, members: Sequence[Member]) -> tuple[bytes, set[int]]:
    """Pickle a model with the number of each member in its place. Return the pickle and the numbers that it holds."""
    numbers = {id(member): number for number, (member, _) in enumerate(members)}
    found: set[int] = set()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            number = numbers.get(id(value))
            if number is not None:
                found.add(number)
            return number

    file = io.BytesIO()
    Pickler(file).dump(model)
    return file.getvalue(), found


def _load_with(shell: bytes, members: Sequence[Any]) -> Any:
    """Unpickle what `_dump_without` has made, with other members."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return members[number]

    return Unpickler(io.BytesIO(shell)).load()
